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
  /// Runs of more than one element must be aligned, and divide the extent.
  GridEmitter(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
              const Sharing &sharing = {}, int run = 1, ThreadTeam *team = nullptr);

  /// Gives the number of blocks that leaves each team one point. Fewer will do.
  Size emitGrid();

private:
  /// A point's number has these digits, the slowest first. Each counts `scale` steps of its index.
  struct Digit {
    int index;
    Size radix;
    int scale = 1;
  };

  emit::Vals forIndex(int index, const emit::Val &begin, const emit::Val &end, emit::Vals state, Body body,
                      Body endBlock, int turn) override;
  loops::Lanes lanesOf(int index) const override;
  loops::Lanes lanesAt(int index, const emit::Val &position, const emit::Val &end) const;
  bool unrolls(int index, std::int64_t steps) const;

  void layOutMap(int along);
  std::optional<int> crossingIndex(int along) const;
  std::optional<int> indexToWalk(int along) const;
  void emitPoint(const emit::Val &point);
  void emitAt(llvm::ArrayRef<int> order, llvm::ArrayRef<emit::Val> positions);
  void emitWalk(int index, const emit::Val &first);
  Size lengthOf(int index) const { return upperBoundOf(body.extents()[index]); }

  Sharing sharing;
  ThreadTeam *sharers;
  int run;
  /// The threads that take neighbouring runs.
  int neighbours;
  /// A thread takes `walkSteps` values of this index in a loop, to reuse what does not depend on it.
  std::optional<int> walked;
  int walkSteps = 1;
  std::vector<Digit> digits;
  Size points = 1;
};

} // namespace tj::cuda
