// How threads share out a kernel's vector index. The schedule and the emitter must agree on this.
#pragma once

#include "passes/cuda/Threads.h"
#include "passes/loops/KernelShape.h"

namespace tj::cuda {

struct Sharing {
  Sharing() = default;
  Sharing(const loops::KernelShape &shape, int index);

  bool isBlockWide() const { return columns > 1 || team > kWarpThreads; }
  int blockThreads() const { return isBlockWide() ? team * columns : kBlockThreads; }

  /// The threads that work on each point of the grid: 1 if the index is of the grid.
  int team = 1;
  /// If rows lie across memory, a block has this many neighbouring points of `columnIndex`, and their teams interleave.
  int columns = 1, columnIndex = 0;
  /// What a thread takes in one step. It loads them all before it uses any, which hides the memory's latency.
  int elements = 1;
  /// One step takes a whole row, which can then stay in registers.
  bool isOneStep = false;
};

/// The widest value, in bytes, that varies with the index.
int widestAlong(const KernelBody &body, int index);

} // namespace tj::cuda
