// A part of one operand of a contraction on its way from global memory, through registers, to shared memory.
#pragma once

#include "passes/cuda/Threads.h"
#include "passes/loops/Contraction.h"

namespace tj::cuda {

/// One matrix of an operand, in I64 values. Its axes are k and the other one, m or n, which is called outer.
struct OperandMatrix {
  emit::Ptr first;
  emit::Val outerExtent, depthExtent, outerStride, depthStride;
  /// Whether neighbours in memory are taken to be neighbours in k.
  bool runsAlongDepth;
  /// If set, these have the elements, for this place in the batch.
  const loops::Windows *windows = nullptr;
  emit::Vals batch = {};
};

class SharedTile {
public:
  /// A line of the tile holds one value of the outer index if `linesRunAlongDepth`, and otherwise one of k.
  SharedTile(OperandMatrix matrix, int outer, int depth, bool linesRunAlongDepth);

  /// In shared memory: a multiple of 16.
  std::int64_t bytes() const;
  void placeAt(const emit::Ptr &shared) { memory = shared.as(matrix.first.dtype); }
  bool hasLinesAlongDepth() const { return linesRunAlongDepth; }
  /// Aligned for runs of up to 16 bytes.
  emit::Ptr at(const emit::Operand &outer, const emit::Operand &depth) const;

  /// This thread's share of the tile that starts here, with zeros beyond the matrix.
  emit::Val fetch(const emit::Val &firstOuter, const emit::Val &firstDepth) const;
  void keep(const emit::Val &share) const;

private:
  struct Place {
    emit::Val outer, depth;
  };
  int runLength() const;
  int lineLength() const;
  /// Where one of this thread's runs starts in the tile.
  Place placeOf(int run) const;
  emit::Val loadWindows(const Place &place, const emit::Val &count) const;
  emit::Val fetchRun(const Place &place) const;

  OperandMatrix matrix;
  int outerSize, depthSize;
  bool linesRunAlongDepth;
  /// What registers hold: narrower elements share 32 bits.
  DType word;
  emit::Ptr memory;
};

} // namespace tj::cuda
