// The multiply-add loop of a register tile.
#include "passes/cpu/RegisterTile.h"

namespace tj::cpu {

using namespace emit;

Vals accumulateTile(const RegisterTile &tile, const Val &depth, llvm::ArrayRef<Val> sums) {
  DType dtype = sums[0].dtype();
  int lanes = sums[0].lanes();
  // One step is long enough to hide the loop's own instructions, so unrolling would only add compile time.
  return depth.builder().forLoop(0, depth, 1, sums, [&](const Val &k, llvm::ArrayRef<Val> before) {
    if (tile.lookAhead)
      tile.lookAhead(k);
    Val rowOffset = k * tile.rowStep, columnOffset = k * tile.columnStep;
    Vals vectors, after;
    for (const Ptr &column : tile.columns)
      vectors.push_back(cast(load(column + columnOffset, {lanes}), dtype));
    Val right = join(vectors);
    for (auto [row, sum] : llvm::zip_equal(tile.rows, before))
      after.push_back(fma(cast(load(row + rowOffset), dtype), right, sum));
    return after;
  });
}

} // namespace tj::cpu
