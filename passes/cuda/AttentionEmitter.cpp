#include "passes/cuda/AttentionEmitter.h"

namespace tj::cuda {

using emit::Ptr;
using emit::Val;
using emit::Vals;
using format::ProductPhase;

AttentionEmitter::AttentionEmitter(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                                   loops::SweepEmitter &sweeps)
    : Attention(b, shape, values, sweeps), stored(ir::dtypeOf(weighted.getRhs())), phase(b.appendArgument()),
      results(b, body, values) {}

Size AttentionEmitter::forEachBlock(int rows, int columns, llvm::function_ref<void(const Corner &)> emitBlock) {
  const Size across = ceilDiv(extent(n), columns), down = ceilDiv(extent(m), rows), blocks = numHeads() * down * across;
  b.forLoop(blockIndex(b), values.evaluate(blocks), blockCount(b), [&](const Val &number) {
    const Val strip = number / values.evaluate(across);
    emitBlock({batchOf(strip / values.evaluate(down)), strip % values.evaluate(down) * rows,
               number % values.evaluate(across) * columns});
  });
  return blocks;
}

OperandMatrix AttentionEmitter::operandOf(mlir::Value operand, llvm::ArrayRef<Val> batch, int across, int along) {
  auto [first, stride, depthStride, count, steps] = matrixOf(operand, batch, across, along);
  return {first, count, steps, stride, depthStride, stride.constantInt() != 1};
}

void AttentionEmitter::finish(const Corner &corner, int rows, int columns, const Ptr &sums, int lineLength,
                              const Ptr &divisors) {
  Val head = b.index(0);
  for (auto [axis, position] : llvm::enumerate(corner.batch))
    head = head * length(static_cast<int>(axis)) + position;
  auto finishRun = [&](const Val &line, const Val &column, emit::Width width) {
    const Val divisor = load(divisors + line), row = corner.row + line;
    Val result = load(aligned(sums + (line * lineLength + column)), width) * (1 / divisor);
    if (weighted.getDropsNan())
      result = select(divisor > 0, result, 0);
    const Val offset = (head * length(m) + row) * length(n) + corner.column + column;
    result = b.ifElse(
        isPhase(ProductPhase::EpilogueOnly),
        [&] { return Vals{cast(load(aligned(b.scratch(stored) + offset), width), dtype)}; },
        [&] { return Vals{result}; })[0];
    b.ifThen(
        isPhase(ProductPhase::SumsOnly), [&] { store(result, aligned(b.scratch(dtype) + offset)); },
        [&] {
          loops::emitEpilogue(body, values, sweeps,
                              {corner.batch, row, corner.column + column, result, {}, width.parts});
        });
  };
  results.forEachRun(min(length(m) - corner.row, rows), columns, length(n) - corner.column, finishRun);
  barrier(b);
}

} // namespace tj::cuda
