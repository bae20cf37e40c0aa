// The flat graph: what the recorder appends to and the compiler reads.
#pragma once

#include "ops/Hash.h"
#include "ops/Primitive.h"

#include <limits>

namespace tj {

/// A node's place in its graph. Each node defines one value.
using ValueId = std::int32_t;
/// A place in `Graph::locations()`.
using LocationId = std::int32_t;
constexpr LocationId kNoLocation = -1;

struct Location {
  std::string file;
  int line = 0;
  /// The composite that the user called there, such as "softmax"; empty for a plain op.
  std::string composite = {};
  /// No code of the user's lies between the op and the call of the traced function, so this is the line of that call.
  /// The next call may come from another, so neither the graph's hash nor its compiled code has it.
  bool isCaller = false;

  /// "model.py:12".
  std::string str() const { return file + ":" + std::to_string(line); }
};

struct SymbolInfo {
  std::string name = {}; ///< The user's, for messages; may be empty.
  std::int64_t min = 0;  ///< For a `Symbol::Kind::Integer`, 0 means no bound.
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
  /// What kernels are tuned for. They are right for every value.
  std::int64_t typical = 1024;
};

struct Node {
  Op op;
  LocationId location;
  std::vector<ValueId> operands;
  Attrs attrs;
  TensorType type;
};

struct InputInfo {
  std::string name = {};
  /// In elements; empty for dense row-major. A size or stride that is a bare symbol, not yet bound, takes its value
  /// from the argument. Any other is checked against the argument.
  std::vector<Size> strides = {};
  /// A dense input of static shape that seldom or never changes. It is bound once and not passed on each call, and
  /// what depends only on such inputs (packing too) is computed when they are bound.
  bool isWeight = false;
};

struct Input {
  ValueId value;
  InputInfo info;
};

struct Output {
  ValueId value;
  std::string name = {};
  /// If set, a place in `Graph::inputs()`: the value is written over that input, of the same type, and is not among
  /// the call's results. No other argument may overlap that input. Every other output is fresh and dense.
  std::optional<int> writesInput = {};
  /// For a write: it is done before this node, which is in no loop or branch, and not at the end. If the call fails,
  /// the input holds the last value that was written before the node that failed.
  std::optional<ValueId> before = {};
};

/// Nodes in the order of execution, hashed as they are added.
///
/// A loop is a run of nodes: `WhileBegin`; one `Carry(initial)` for each carried value; the condition's nodes;
/// `WhileTest(bool[])`; the body's nodes; `WhileEnd(next...)`. Inside the loop a `Carry` is the current value, and
/// after it the final one. Its other values cannot be used after it. A loop may read any earlier value, and an
/// `Input` may be added anywhere. A counted loop has no test: its `WhileBegin` has two `sizes`, a new symbol that
/// counts from 0, and the number of rounds. A `Carry` without an operand starts empty, and may come later in its loop.
///
/// A branch is `IfBegin(bool[])`; the first arm's nodes; `IfElse(its results...)`; the second arm's nodes;
/// `IfEnd(its results...)`; and one `IfResult` for each result. An arm's values cannot be used outside it.
///
/// A `Carry` or an `IfResult` declares its `type`. On its `axes` the sizes are new symbols, which follow the value that
/// it is given; all other sizes must match that value's.
///
/// A `CustomCall(inputs...)` has the `Attrs` of CustomCall.h, and a `CallResult(call)` is its result number `axes[0]`.
class Graph {
public:
  Symbol addSymbol(Symbol::Kind kind, SymbolInfo info = {});
  LocationId addLocation(Location location);
  ValueId addInput(TensorType type, InputInfo info = {});
  /// Applies the shape rule. If that throws, the graph is unchanged.
  ValueId append(Op op, std::vector<ValueId> operands, Attrs attrs = {}, LocationId location = kNoLocation);
  void addOutput(Output output);
  void reserve(std::size_t numNodes) { nodeList.reserve(numNodes); }

  const std::vector<Node> &nodes() const { return nodeList; }
  const TensorType &typeOf(ValueId value) const { return nodeList[value].type; }
  const std::vector<Input> &inputs() const { return inputList; }
  const std::vector<Output> &outputs() const { return outputList; }
  const std::vector<SymbolInfo> &symbols() const { return symbolList; }
  const std::vector<Location> &locations() const { return locationList; }

  /// Covers all that was added, names and locations too, but for a caller's line.
  Hash hash() const { return runningHash; }

private:
  TensorType inferStructure(Op op, const std::vector<ValueId> &operands, const Attrs &attrs);

  std::vector<Node> nodeList;
  std::vector<Input> inputList;
  std::vector<Output> outputList;
  std::vector<SymbolInfo> symbolList;
  std::vector<Location> locationList;
  /// For each loop or branch that has not ended: its `Carry` nodes, or the results of its first arm.
  std::vector<std::vector<ValueId>> openRegions;
  Hash runningHash;
};

} // namespace tj
