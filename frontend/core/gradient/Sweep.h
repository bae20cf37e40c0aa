// One pass backwards over nodes of a tape, which records their gradients in the open trace.
//
// The gradient of a complex value is kept conjugated, so that a holomorphic op has the rule of the real one.
#pragma once

#include "frontend/core/Dependence.h"
#include "frontend/core/gradient/Expr.h"
#include "frontend/core/gradient/Recomputation.h"

namespace tj::frontend {

/// By node. They are in cells, which outlast a split.
using Gradients = std::unordered_map<ValueId, Ref<Cell>>;

/// `sum` may be null.
void accumulate(Recorder &recorder, Ref<Cell> &sum, Expr more);

/// What all sweeps of one backward pass share.
struct Differentiation {
  const Activity &activity;
  /// Their gradients stay when they have been passed on.
  std::span<const TapeValue> leaves;
};

/// Its methods name values as the tape's part does.
class Sweep {
public:
  /// `first` is where the loop or the arm begins that it is inside, if any.
  Sweep(const Differentiation &whole, int part, const Replica &values, Gradients &gradients, ValueId first = 0)
      : values(values), whole(whole), part(part), gradients(gradients), first(first) {}
  /// For the inside of a loop or an arm.
  Sweep inside(const Replica &copies, Gradients &own, ValueId begin) const { return {whole, part, copies, own, begin}; }

  /// From before `end` down to `begin`. Gives where it stopped, which is early if a composite's rule split the graph.
  ValueId run(ValueId begin, ValueId end);

  Trace &trace() const { return values.recorder.trace(); }
  /// The reference dies with the next node.
  const Node &node(ValueId id) const { return values.part.trace->graph.nodes()[id]; }
  bool isActive(ValueId id) const { return whole.activity.has({part, id}); }
  /// Whether a rule may pass a gradient straight to this node's operands, if it is such an op.
  bool seesThrough(ValueId id, Op op) const { return id >= first && node(id).op == op; }
  Expr primal(ValueId id) const { return {&trace(), values.valueOf(id)}; }
  /// The same, for a rule that would otherwise be the one to keep it.
  Expr recalled(ValueId id) const { return {&trace(), recall(values, id, first)}; }

  bool hasGradient(ValueId id) const { return gradients.contains(id); }
  /// The sum so far; zeros if there is none.
  Expr gradientOf(ValueId id) const { return heldAs(id, node(id).type.dtype); }
  /// The same, to add more to: half precision is summed in float32.
  Expr sumOf(ValueId id) const { return heldAs(id, workingTypeOf(node(id).type.dtype)); }
  /// This and `add` take either type.
  void set(ValueId id, Expr gradient);
  /// Nothing is recorded for a value that no leaf affects.
  void add(ValueId id, const std::function<Expr()> &gradient);

  const Replica &values;

private:
  Expr heldAs(ValueId id, DType dtype) const;
  void applyOwnRule(const OwnRule &rule);

  const Differentiation &whole;
  int part;
  Gradients &gradients;
  ValueId first;
};

/// Passes the gradient of one node on to its operands.
void differentiatePrimitive(Sweep &sweep, ValueId id);
void differentiateLoop(Sweep &sweep, const Block &loop);
void differentiateBranch(Sweep &sweep, const Block &branch);

} // namespace tj::frontend
