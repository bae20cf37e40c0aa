// Emits what each thread of a map or a reduction kernel does.
//
// Neighbouring threads take neighbouring runs of the vector index, so that their accesses coalesce. If that index is
// of the grid, a thread has its points to itself. Otherwise a team has each point, and shares out its rows.
// Where other accesses run along a second index, as in a transpose, a block takes a tile of the two. A warp then uses
// whole sectors of memory on both sides, with no need for shared memory.
#pragma once

#include "passes/cuda/Teams.h"
#include "passes/loops/SweepEmitter.h"

namespace tj::cuda {

class GridEmitter : public loops::SweepEmitter {
public:
  /// A thread takes `runLength` elements at once. More than one must be aligned, and divide the extent.
  GridEmitter(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values, int runLength = 1,
              const ThreadTeam *team = nullptr);

  /// Gives the number of blocks that leaves each team one point. Fewer will do.
  Size emitGrid();

private:
  emit::Vals forIndex(int index, const emit::Val &begin, const emit::Val &end, emit::Vals state, Body body,
                      Body endBlock) override;
  /// A point's number has these digits, the slowest first. Each counts `scale` steps of its index.
  struct Digit {
    int index;
    Size radix;
    int scale = 1;
  };

  std::optional<int> crossingIndex(int along) const;
  void tile(int along, int across);
  void emitPoint(const emit::Val &point);
  void emitAt(llvm::ArrayRef<int> order, llvm::ArrayRef<emit::Val> positions);
  Size stepsOf(int index) const;
  loops::Lanes lanesOf(int index) const;

  const ThreadTeam *sharers;
  std::vector<Digit> digits;
  Size points = 1;
};

} // namespace tj::cuda
