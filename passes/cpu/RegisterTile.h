// The innermost loop of a contraction: a tile of sums that stays in registers.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::cpu {

/// How a step multiplies. In all but the first, each lane of a column holds several consecutive terms.
enum class Terms : std::uint8_t {
  Single,     ///< Both sides are cast to the dtype of the sums.
  Nibbles,    ///< Two, in an I8.
  Bfloats,    ///< Two, in an I32.
  BfloatDots, ///< The same, with the row's two side by side in bfloat16.
  Bytes,      ///< Four, in an I32; the row's four lie side by side as I16. It takes two registers for each of sums.
  ByteDots,   ///< The same, with the row's as U8.
  SmallBytes, ///< The same, where pairs of products cannot saturate 16 bits.
};

constexpr int termsPerStep(Terms terms) { return terms == Terms::Single ? 1 : terms < Terms::Bytes ? 2 : 4; }

/// One of the terms in each lane of a column, for the first three kinds.
emit::Val termOf(const emit::Val &loaded, Terms terms, int term, DType dtype);

/// Step k adds `rows[i][k * rowStep] * columns[j][k * columnStep]` to sum (i, j), where a row gives a scalar and a
/// column pointer a whole vector. With several terms in a step, `rowStep` leads from one term to the next.
struct RegisterTile {
  llvm::SmallVector<emit::Ptr> rows, columns;
  emit::Val rowStep, columnStep;
  /// A power of two.
  int unroll = 1;
  /// Memory that later tiles will need. Each unrolled group of steps prefetches `first + k * step` of each.
  struct Stream {
    emit::Ptr first;
    emit::Val step;
  };
  llvm::SmallVector<Stream> upcoming;

  /// The same tile, without the steps before this one.
  RegisterTile from(const emit::Val &step) const;
  Terms terms = Terms::Single;
};

/// Adds `depth` steps to `sums`, which has one value for each row, with one part for each column pointer.
/// `isDepthAligned` promises a multiple of `tile.unroll`.
emit::Vals accumulateTile(const RegisterTile &tile, const emit::Val &depth, bool isDepthAligned,
                          llvm::ArrayRef<emit::Val> sums);

} // namespace tj::cpu
