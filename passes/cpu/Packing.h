// Copies a block of a matrix into the panels that a register tile reads.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::cpu {

/// Element (i, k) lies at `first + i * stride + k * depthStride`. `i` counts rows of a left-hand matrix and columns of
/// a right-hand one.
struct MatrixBlock {
  emit::Ptr first;
  emit::Val stride, depthStride;
  emit::Val count, depth;
};

/// Element (i, k) goes to `first + i / width * panelStride + k * pitch + i % width`, cast to the dtype of `first`.
struct Panels {
  emit::Ptr first;
  int width = 0;
  /// A power of two. What fills the rest of it, and of the last panel, is zeros or other elements of the block.
  int pitch = 0;
  emit::Val panelStride;
};

/// Reads only elements of the block.
void emitPacking(const MatrixBlock &from, const Panels &to);

} // namespace tj::cpu
