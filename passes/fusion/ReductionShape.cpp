#include "passes/fusion/ReductionShape.h"

#include <algorithm>
#include <cmath>

namespace tj {

/// A GPU's block takes up to this many columns, or a quarter of them where that leaves too few blocks.
constexpr double kColumnsPerBlock = 32;
constexpr double kBlocksToFillGpu = 200;

bool ReductionShape::wantsChunks() const {
  if (isOnGpu)
    return outer * std::ceil(inner / (kColumnsPerBlock / 2)) < kBlocksToFillGpu &&
           reduced * std::min(inner, kColumnsPerBlock / 4) > (inner > 1 ? 2 : 1) * kSmallKernel;
  // Walking down the columns of a slab pays only while the slab stays in the second-level cache.
  constexpr double kCachedSlab = 1 << 16, kColumnsPerTask = 64, kShortestChunked = 256;
  if (outer * reduced * inner < 2 * kSmallKernel || reduced < kShortestChunked)
    return false;
  return outer * std::ceil(inner / kColumnsPerTask) < kEnoughTasks || (inner > 1 && reduced * inner > kCachedSlab);
}

double ReductionShape::enoughChunks() const { return isOnGpu ? kBlocksToFillGpu / outer : 2 * kEnoughTasks; }

double ReductionShape::chunkLength() const {
  if (isOnGpu) {
    constexpr double kBlocksWanted = 1024, kLeastPerBlock = 2048;
    return std::clamp(outer * reduced * inner / kBlocksWanted, kLeastPerBlock, 2 * kSmallKernel) /
           std::min(inner, kColumnsPerBlock);
  }
  // Enough rows that a chunk's partial results are a small part of what it reads.
  constexpr double kFewestRows = 32;
  return std::max(kSmallKernel / 2 / inner, inner > 1 ? kFewestRows : 1);
}

} // namespace tj
