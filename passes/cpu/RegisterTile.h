// The innermost loop of a contraction: a tile of sums that stays in registers.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::cpu {

/// Step k adds `rows[i][k * rowStep] * columns[j][k * columnStep]` to sum (i, j), where a row gives a scalar and a
/// column pointer a whole vector. Both are cast to the dtype of the sums.
struct RegisterTile {
  llvm::SmallVector<emit::Ptr> rows, columns;
  emit::Val rowStep, columnStep;
  /// Runs in each step, to prefetch.
  std::function<void(const emit::Val &k)> lookAhead = {};
};

/// Adds `depth` steps to `sums`, which has one value for each row, with one part for each column pointer.
emit::Vals accumulateTile(const RegisterTile &tile, const emit::Val &depth, llvm::ArrayRef<emit::Val> sums);

} // namespace tj::cpu
