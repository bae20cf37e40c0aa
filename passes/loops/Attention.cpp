#include "passes/loops/Attention.h"

#include <cmath>

namespace tj::loops {

using emit::Val;
using emit::Vals;

Attention::Attention(emit::Builder &b, const KernelShape &shape, ValueEmitter &values, SweepEmitter &sweeps)
    : b(b), body(shape.body()), values(values), sweeps(sweeps), weighted(body.contraction()),
      scores(*body.block().getOps<plan::ContractOp>().begin()), m(body.rowIndex()), n(m + 1), key(m + 2), depth(m + 3),
      dtype(ir::dtypeOf(weighted)) {
  if (scores == weighted)
    scores = nullptr;
}

Vals Attention::batchOf(Val head) {
  Vals batch(m);
  for (int axis = m; axis-- > 0; head = head / length(axis))
    batch[axis] = head % length(axis);
  return batch;
}

/// The address need not be linear in the batch: heads may share their keys.
Attention::Matrix Attention::matrixOf(mlir::Value operand, llvm::ArrayRef<Val> batch, int across, int along) {
  auto strideOf = [&](int index) { return values.evaluate(strideOfOperand(body, operand, index)); };
  const Val stride = strideOf(across), depthStride = strideOf(along);
  auto load = operand.getDefiningOp<plan::LoadOp>();
  ValueEmitter::Scope head(values, llvm::to_vector(llvm::seq(m)), batch);
  ValueEmitter::Scope origin(values, {across, along}, {b.index(0), b.index(0)});
  return {b.buffer(static_cast<int>(load.getBuffer()), ir::dtypeOf(load)) + values.evaluate(load.getAddress()), stride,
          depthStride, length(across), length(along)};
}

Val Attention::logitsOf(const ResultRun &run) {
  const emit::Width width = run.sums.width();
  RunScope scope(values, run.batch, run.row, run.column, {key, width, run.count, run.run, run.spacing});
  if (scores)
    values.define(scores, run.sums);
  const Val logits = broadcast(cast(sweeps.compute(weighted.getLhs()), dtype), width);
  return run.count ? select(b.firstLanes(*run.count, width, dtype), logits, -INFINITY) : logits;
}

} // namespace tj::loops
