// The running value of one reduction.
#pragma once

#include "ops/Evaluate.h"
#include "passes/loops/Team.h"
#include "passes/loops/ValueEmitter.h"

namespace tj::loops {

/// Knuth's two-sum: exactly what `a + c` loses to rounding, or NaN if that sum is infinite.
emit::Val roundingErrorOfSum(const emit::Val &a, const emit::Val &c);

/// Its state is a few `Val`s that the loops carry. A long float sum adds short blocks plainly, and the blocks with
/// compensation, which is about as accurate as pairwise summation and costs a few instructions for each block.
class Accumulator {
public:
  /// The most steps that a float sum takes in one plain chain.
  static constexpr std::int64_t kBlockSteps = 32;

  /// With `acrossLanes`, the lanes run over a reduced index and are combined at the end; so are a `team`'s threads.
  /// `chains` running values take the steps in turn, so that a step need not wait for the one before it.
  Accumulator(emit::Builder &b, plan::ReduceOp op, emit::Width width, bool acrossLanes, bool isLong, const Team *team,
              int chains);

  plan::ReduceOp op() const { return reduce; }
  bool isBlocked() const { return blocked; }
  /// What must be computed for a step: the operand, or its factors.
  llvm::SmallVector<mlir::Value, 2> inputs() const;

  /// Appends the first state, and remembers where it is.
  void start(emit::Vals &state);
  void step(emit::Vals &state, ValueEmitter &values) const;
  void endBlock(emit::Vals &state) const;
  /// The combined value, even if the op gives its place.
  emit::Val result(emit::Vals state) const;
  /// `lanes` are those of the last index.
  emit::Val placeOf(const emit::Val &extreme, const emit::Vals &state, const Lanes &lanes, ValueEmitter &values) const;

private:
  emit::Val combine(const emit::Val &a, const emit::Val &c) const;
  emit::Val combineChains(const emit::Vals &state) const;
  emit::Val combineLanes(const emit::Val &value, emit::Combiner combineTwo) const;
  emit::Val beats(const emit::Val &challenger, const emit::Val &best) const;

  emit::Builder &b;
  mutable plan::ReduceOp reduce;
  Op combiner;
  emit::Width width;
  bool acrossLanes, blocked;
  const Team *team;
  int chains;
  std::size_t slot = 0;
};

} // namespace tj::loops
