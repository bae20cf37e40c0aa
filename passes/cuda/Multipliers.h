// The ways in which a block multiplies two tiles in shared memory: by fused multiply-adds, or on tensor cores.
#pragma once

#include "passes/cuda/SharedTile.h"

#include <memory>

namespace tj::cuda {

/// A block sums a square of `side` rows and columns, `depth` steps of k at a time.
class Multiplier {
public:
  /// For operands of `dtype`. `side` is at most the wanted one, unless that is too small.
  static std::unique_ptr<Multiplier> create(emit::Builder &b, DType dtype, int wantedSide);
  virtual ~Multiplier() = default;

  virtual SharedTile tileFor(const OperandMatrix &matrix) const = 0;
  /// `sums` has a part for each element that this thread owns.
  virtual emit::Val accumulate(const SharedTile &lhs, const SharedTile &rhs, const emit::Val &sums) const = 0;
  /// Writes those of its sums that lie in the rows from `band * bandRows`, to lines of `lineLength` elements.
  virtual void storeBand(int band, const emit::Val &sums, const emit::Ptr &to, int lineLength) const = 0;
  /// For each sum that this thread owns, the element of `perRow` for its row.
  virtual emit::Val loadForOwnRows(const emit::Ptr &perRow) const = 0;

  const int side, depth, bandRows;

protected:
  Multiplier(int side, int depth, int bandRows) : side(side), depth(depth), bandRows(bandRows) {}
};

} // namespace tj::cuda
