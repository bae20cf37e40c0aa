// The running value of one reduction.
#pragma once

#include "passes/cpu/ValueEmitter.h"

namespace tj::cpu {

/// Its state is a few `Val`s that the loops carry. A long float sum adds short blocks plainly, and the blocks with
/// compensation, which is about as accurate as pairwise summation and costs a few instructions for each block.
class Accumulator {
public:
  /// The most steps that a float sum takes in one plain chain.
  static constexpr std::int64_t kBlockSteps = 32;

  /// With `acrossLanes`, the lanes run over a reduced index and are combined at the end.
  Accumulator(emit::Builder &b, plan::ReduceOp op, emit::Width width, bool acrossLanes, bool isLong);

  plan::ReduceOp op() const { return reduce; }
  bool isBlocked() const { return blocked; }
  /// What must be computed for a step: the operand, or its factors.
  llvm::SmallVector<mlir::Value, 2> inputs() const;

  /// Appends the first state, and remembers where it is.
  void start(emit::Vals &state);
  void step(emit::Vals &state, const ValueEmitter &values) const;
  void endBlock(emit::Vals &state) const;
  emit::Val result(emit::Vals state) const;

private:
  emit::Val combine(const emit::Val &a, const emit::Val &c) const;

  emit::Builder &b;
  mutable plan::ReduceOp reduce;
  Op combiner;
  emit::Width width;
  bool acrossLanes, blocked;
  std::size_t slot = 0;
};

} // namespace tj::cpu
