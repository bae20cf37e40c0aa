// The threads that share a row: a part of a warp, a warp or a block.
#pragma once

#include "passes/cuda/Threads.h"
#include "passes/loops/KernelShape.h"
#include "passes/loops/Team.h"

namespace tj::cuda {

/// How many threads work on each point of the grid if neighbours step along `index`: 1 for an index of the grid.
int teamSizeFor(const loops::KernelShape &shape, int index);

class ThreadTeam final : public loops::Team {
public:
  /// A power of two up to a warp, or a block.
  ThreadTeam(emit::Builder &b, int threads) : b(b), threads(threads) {}

  int size() const override { return threads; }
  emit::Val rank() const override { return threadIndex(b) & (threads - 1); }
  emit::Val combine(const emit::Val &value, emit::Combiner combiner) const override;
  /// Only within a warp.
  emit::Val valueOf(const emit::Val &value, const emit::Val &rank) const override;

private:
  emit::Builder &b;
  int threads;
};

} // namespace tj::cuda
