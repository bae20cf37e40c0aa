// A kernel whose `plan.contract` has a softmax, as each device's emitter takes it.
#pragma once

#include "passes/loops/Kernels.h"

namespace tj::loops {

class Attention {
protected:
  Attention(emit::Builder &b, const KernelShape &shape, ValueEmitter &values, SweepEmitter &sweeps);

  /// Element (i, k) lies at `first + i * stride + k * depthStride`.
  struct Matrix {
    emit::Ptr first;
    emit::Val stride, depthStride, count, depth;
  };

  const Size &extent(int index) const { return body.extents()[index]; }
  emit::Val length(int index) { return values.evaluate(extent(index)); }
  /// All batch axes together.
  Size numHeads() const { return elementCount(body.extents().take_front(m)); }
  emit::Vals batchOf(emit::Val head);
  Matrix matrixOf(mlir::Value operand, llvm::ArrayRef<emit::Val> batch, int across, int along);
  /// Of the keys in a run whose sums are their scores. Those past its count are -infinity.
  emit::Val logitsOf(const ResultRun &run);

  emit::Builder &b;
  const KernelBody &body;
  ValueEmitter &values;
  SweepEmitter &sweeps;
  /// `scores` is null if the logits read their product from memory.
  plan::ContractOp weighted, scores;
  const int m, n, key, depth;
  /// Of the sums.
  const DType dtype;
};

} // namespace tj::loops
