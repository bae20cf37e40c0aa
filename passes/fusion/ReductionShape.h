// When a reduction is too long for one task, and how it is then cut. Fusion and the pass that splits reductions both
// ask.
#pragma once

namespace tj {

/// With less work than this, in elements, a kernel runs on one core anyway.
constexpr double kSmallKernel = 1 << 14;
/// Fewer tasks than this leave cores idle or unevenly loaded.
constexpr double kEnoughTasks = 8;

/// A reduction as [outer, reduced, inner] in memory order, by estimated counts of elements.
struct ReductionShape {
  bool isOnGpu = false;
  double outer = 1, reduced = 1, inner = 1;

  bool wantsChunks() const;
  /// An axis that is cut should be at least this long.
  double enoughChunks() const;
  /// How much of `reduced` a chunk should take.
  double chunkLength() const;
};

} // namespace tj
