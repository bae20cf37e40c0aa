// The multiply-add loop of a register tile.
#include "passes/cpu/RegisterTile.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;

namespace {

/// `steps` consecutive steps from `k`.
Vals emitSteps(const RegisterTile &tile, const Val &k, int steps, ArrayRef<Val> before) {
  DType dtype = before[0].dtype();
  Val rowOffset = k * tile.rowStep, columnOffset = k * tile.columnStep;
  auto rows = llvm::map_to_vector(tile.rows, [&](const Ptr &row) { return row + rowOffset; });
  auto columns = llvm::map_to_vector(tile.columns, [&](const Ptr &column) { return column + columnOffset; });
  Vals sums(before);
  for (int step = 0; step < steps; ++step) {
    Vals vectors;
    for (const Ptr &column : columns)
      vectors.push_back(cast(load(column + step * tile.columnStep, {sums[0].lanes()}), dtype));
    Val right = join(vectors);
    for (auto [row, sum] : llvm::zip_equal(rows, sums))
      sum = fma(cast(load(row + step * tile.rowStep), dtype), right, sum);
  }
  return sums;
}

} // namespace

Vals accumulateTile(const RegisterTile &tile, const Val &depth, bool isDepthAligned, ArrayRef<Val> sums) {
  Builder &b = depth.builder();
  Val whole = isDepthAligned ? depth : depth & -tile.unroll;
  Vals results = b.forLoop(0, whole, tile.unroll, sums, [&](const Val &k, ArrayRef<Val> before) {
    for (const RegisterTile::Stream &stream : tile.upcoming)
      prefetch(stream.first + k * stream.step, 2);
    return emitSteps(tile, k, tile.unroll, before);
  });
  if (isDepthAligned || tile.unroll == 1)
    return results;
  return b.forLoop(whole, depth, 1, results,
                   [&](const Val &k, ArrayRef<Val> before) { return emitSteps(tile, k, 1, before); });
}

} // namespace tj::cpu
