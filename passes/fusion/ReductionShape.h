// When a reduction is too long for one task. Fusion and the pass that splits reductions both ask.
#pragma once

#include <cmath>

namespace tj {

/// With less work than this, in elements, a kernel runs on one core anyway.
constexpr double kSmallKernel = 1 << 14;
/// Fewer tasks than this leave cores idle or unevenly loaded.
constexpr double kEnoughTasks = 8;

/// A reduction as [outer, reduced, inner] in memory order, by estimated counts of elements.
struct ReductionShape {
  double outer = 1, reduced = 1, inner = 1;

  bool wantsChunks() const {
    // Walking down the columns of a slab pays only while the slab stays in the second-level cache.
    constexpr double kCachedSlab = 1 << 16, kColumnsPerTask = 64, kShortestChunked = 256;
    if (outer * reduced * inner < 2 * kSmallKernel || reduced < kShortestChunked)
      return false;
    return outer * std::ceil(inner / kColumnsPerTask) < kEnoughTasks || (inner > 1 && reduced * inner > kCachedSlab);
  }
};

} // namespace tj
