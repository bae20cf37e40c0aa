// The innermost loop of a contraction: a tile of sums that stays in registers.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::cpu {

/// Step k adds `rows[i][k * rowStep] * columns[j][k * columnStep]` to sum (i, j), where a row gives a scalar and a
/// column pointer a whole vector. Both are cast to the dtype of the sums.
struct RegisterTile {
  llvm::SmallVector<emit::Ptr> rows, columns;
  emit::Val rowStep, columnStep;
  /// A power of two.
  int unroll = 1;
  /// Memory that later tiles will need. Each unrolled group of steps prefetches `first + k * step` of each.
  struct Stream {
    emit::Ptr first;
    emit::Val step;
  };
  llvm::SmallVector<Stream> upcoming;
};

/// Adds `depth` steps to `sums`, which has one value for each row, with one part for each column pointer.
/// `isDepthAligned` promises a multiple of `tile.unroll`.
emit::Vals accumulateTile(const RegisterTile &tile, const emit::Val &depth, bool isDepthAligned,
                          llvm::ArrayRef<emit::Val> sums);

} // namespace tj::cpu
