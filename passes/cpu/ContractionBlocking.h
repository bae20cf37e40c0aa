// The tile and block sizes of a tiled contraction.
#pragma once

#include "passes/cpu/Contraction.h"
#include "passes/cpu/RegisterTile.h"

namespace tj::cpu {

/// Depths are multiples of this many steps, unless they are all of k.
constexpr int kMaxUnroll = 4;

/// From the inside out: a register tile; a strip, which is one tile high and one block wide; a block of `b`, which
/// stays in L2 while the strips of a band of rows pass it; and a run of blocks, which shares the packed band of `a`.
struct Blocking {
  /// As `b` is stored, and as the tiles get it. They differ only if `widensB`.
  Terms storedTerms, terms;
  /// Narrow weights serve so many rows that each block is first turned into floats, with its scales.
  bool widensB;
  int lanes;
  int tileRows, tileVectors, unroll;
  /// Of smaller tiles for the last rows and the last columns; 0 if there are none.
  int shortTileRows, narrowTileVectors;
  /// Upper bounds. `blockColumns` and `bandRows` are whole tiles, and `runColumns` is whole blocks.
  std::int64_t depth, blockColumns, runColumns, bandRows;
  bool packsA;
  /// Each strip of `a` is copied, row by row and as `stripType`: a convolution's windows, or what a step cannot read in
  /// place.
  bool copiesStrips;
  DType stripType;
  /// A live `b` serves so few strips that fetching it takes as long as they do. Its blocks are then shallow, and the
  /// tiles prefetch the rows of the next.
  bool prefetchesLiveB;

  /// A live `b` with contiguous rows is read in place if it is compact, or if `a` has at most `streamingRows`.
  /// In the second case it passes only a few times, so it is walked along its rows, in shallow and wide runs.
  bool isBCompact;
  std::int64_t streamingRows, streamingDepth, streamingRunColumns;

  int tileColumns() const { return lanes * tileVectors; }
};

Blocking chooseBlocking(const Contraction &product, const Target &target);

} // namespace tj::cpu
