// The loops of a cache-blocked contraction. ContractionBlocking.h names their levels.
//
// A task is one tile's columns of one band of rows, and a call merges consecutive tasks into runs. The order of an
// element's sum depends only on the depth of the blocks, so merging changes no result. Sums gather in scratch memory,
// from where the epilogue takes each strip while it is still in L1.
#include "passes/cpu/ContractionBlocking.h"
#include "passes/cpu/ContractionKernels.h"
#include "passes/cpu/Packing.h"
#include "passes/cpu/RegisterTile.h"

#include <bit>
#include <numeric>

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;

namespace {

constexpr int kLineBytes = 64;
/// The epilogue may be long, and is emitted once for each part.
constexpr int kMaxEpilogueParts = 4;

/// The most steps that one sum in a register takes. Twice as many are no faster, and can double a transformer's error.
constexpr int kChainSteps = 192;

/// Strips are copied in units of at least this many elements, and blocks are whole units deep.
constexpr int kLeastCopyUnit = 32;

/// A range of rows, columns or k.
struct Span {
  Val first, size;
};

/// Where the loops around a tile stand.
struct Place {
  Vals batch;
  Ptr a, b;
  Span band, depths, block;
  Val isLastDepth;
  /// Of the block's first row.
  Ptr sums;
};

class TiledEmitter {
public:
  TiledEmitter(Builder &b, const Contraction &product, const ContractionValues &in, Epilogue epilogue);
  ContractionLaunch emit();

private:
  Ptr allocate(std::int64_t elements);
  Panels allocatePanels(std::int64_t count, int width);
  void emitRun(Place place, const Span &run);
  void packB(const Place &place);
  void widenB(const Place &place);
  llvm::SmallVector<Ptr> weightsOf(const Place &place, const Val &column) const;
  llvm::SmallVector<Ptr> scalesOf(const Place &place, const Val &column) const;
  void copyStrip(const Place &place, const Span &rows);
  void emitStrip(const Place &place, const Val &tileRow);
  void emitTile(const Place &place, const Val &tileRow, int rows, const Val &tileColumn, int vectors, const Ptr &sums);
  void sumInGroups(const RegisterTile &tile, const Place &place, const Val &tileColumn, const Ptr &sums);
  llvm::SmallVector<Ptr> panelsOf(const Ptr &matrix, const Val &rows, const Val &firstRow, const Val &column) const;
  void aimAtA(RegisterTile &tile, const Place &place, const Val &tileRow, int rows) const;
  void aimAtB(RegisterTile &tile, const Place &place, const Val &tileColumn) const;
  void prefetchPackedB(RegisterTile &tile, const Place &place, const Val &tileRow) const;
  void prefetchLiveB(RegisterTile &tile, const Place &place, const Val &tileRow, const Val &tileColumn) const;
  void emitEpilogue(const Place &place, const Span &rows, const Ptr &sums);
  bool columnsAreMultipleOf(int unit) const { return exactDiv(product.n.size, unit).has_value(); }

  Builder &b;
  const Contraction &product;
  const ContractionValues &in;
  Epilogue epilogue;
  DType dtype;
  Blocking blocking;
  int tileRows, tileColumns, termsInStep, copyUnit;
  /// Along all of k.
  Val steps;

  Val isStreaming, readsBInPlace, depthBlocks, blockDepth;
  std::int64_t scratchElements = 0;
  Panels packedA, packedB;
  Ptr allSums;
  Ptr strip;
  std::int64_t stripPitch = 0;
};

TiledEmitter::TiledEmitter(Builder &b, const Contraction &product, const ContractionValues &in, Epilogue epilogue)
    : b(b), product(product), in(in), epilogue(epilogue), dtype(product.sumType()),
      blocking(chooseBlocking(product, b.target())), tileRows(blocking.tileRows), tileColumns(blocking.tileColumns()),
      termsInStep(termsPerStep(blocking.terms)),
      copyUnit(std::max(kLeastCopyUnit, b.target().lanes(blocking.stripType))), steps(ceilDiv(in.k, termsInStep)) {
  isStreaming = blocking.streamingRows > 0 ? in.m <= blocking.streamingRows : b.constant(DType::Bool, 0);
  readsBInPlace = isStreaming | blocking.isBCompact;
  // With k = 0 one empty block still gives the zeros.
  depthBlocks = max(ceilDiv(in.k, select(isStreaming, b.index(blocking.streamingDepth), blocking.depth)), 1);
  const int depthUnit =
      blocking.copiesStrips ? copyUnit : std::max(kMaxUnroll * termsPerStep(blocking.storedTerms), product.groupRows);
  blockDepth = min(ceilDiv(ceilDiv(in.k, depthBlocks), depthUnit) * depthUnit, in.k);

  if (blocking.copiesStrips) {
    stripPitch = static_cast<std::int64_t>(llvm::alignTo(blocking.depth, copyUnit)) + 2 * std::int64_t{copyUnit};
    strip = allocate(tileRows * stripPitch * byteWidth(blocking.stripType) / byteWidth(dtype)).as(blocking.stripType);
  }
  if (blocking.packsA)
    packedA = allocatePanels(blocking.bandRows, tileRows);
  if (!product.isBPacked || blocking.widensB)
    packedB = allocatePanels(blocking.blockColumns, tileColumns);
  std::int64_t streamingSums = (blocking.streamingRows + tileRows) * blocking.streamingRunColumns;
  allSums = allocate(depthBlocks.constantInt() == 1 ? tileRows * blocking.blockColumns
                                                    : std::max(blocking.bandRows * blocking.runColumns, streamingSums));
}

Ptr TiledEmitter::allocate(std::int64_t elements) {
  Ptr first = b.scratch(dtype) + scratchElements;
  scratchElements += static_cast<std::int64_t>(llvm::alignTo(elements, kLineBytes / byteWidth(dtype)));
  return first;
}

Panels TiledEmitter::allocatePanels(std::int64_t count, int width) {
  int pitch = static_cast<int>(std::bit_ceil(static_cast<unsigned>(width)));
  // One line more keeps the panels out of each other's cache sets.
  std::int64_t panelStride = blocking.depth * pitch + kLineBytes / byteWidth(dtype);
  return {allocate(count / width * panelStride), width, pitch, b.index(panelStride)};
}

ContractionLaunch TiledEmitter::emit() {
  Val tilesAcross = ceilDiv(in.n, tileColumns), tilesDown = ceilDiv(in.m, tileRows);
  Val bands = ceilDiv(in.m, blocking.bandRows);
  Val runTiles =
      select(isStreaming, b.index(blocking.streamingRunColumns / tileColumns), blocking.runColumns / tileColumns);
  auto hasTasks = [&](ArrayRef<Val> next) { return next[0] < b.end(); };
  b.whileLoop(b.begin(), hasTasks, [&](ArrayRef<Val> next) {
    const Val &task = next[0];
    Val firstTile = task % tilesAcross, band = task / tilesAcross % bands;
    Val tiles = min(min(b.end() - task, tilesAcross - firstTile), runTiles);

    Place place;
    place.batch = in.batchIndices(task / tilesAcross / bands);
    place.a = in.a.matrixAt(place.batch);
    place.b = in.b.matrixAt(place.batch);
    auto startOf = [&](const Val &index) { return min(index * tilesDown / bands * tileRows, in.m); };
    place.band = {startOf(band), startOf(band + 1) - startOf(band)};
    Val firstColumn = firstTile * tileColumns;
    emitRun(place, {firstColumn, min(tiles * tileColumns, in.n - firstColumn)});
    return Vals{task + tiles};
  });

  Size matrices = batchCount(product), columnTiles = ceilDiv(product.n.size, tileColumns);
  // Two multiply-adds a cycle, with about 8 steps' worth for storing a sum and 4 rows' worth for fetching `b`.
  const Size depth = blocking.terms == Terms::ByteDots ? ceilDiv(product.k.size, 4) : product.k.size;
  Size work = matrices * columnTiles * (product.m.size + 4) * (depth + 8) * ((blocking.tileVectors + 1) / 2);
  bool streams = isStreaming.constantInt() == 1;
  return {matrices * ceilDiv(product.m.size, blocking.bandRows) * columnTiles, work,
          (streams ? blocking.streamingRunColumns : blocking.runColumns) / tileColumns,
          scratchElements * byteWidth(dtype)};
}

void TiledEmitter::emitRun(Place place, const Span &run) {
  Val tilesDown = ceilDiv(place.band.size, tileRows);
  b.forLoop(0, depthBlocks, 1, [&](const Val &depthBlock) {
    Val firstK = depthBlock * blockDepth;
    bool isEven = (depthBlocks * blockDepth == in.k).constantInt() == 1;
    place.depths = {firstK, isEven ? blockDepth : min(blockDepth, in.k - firstK)};
    place.isLastDepth = depthBlock == depthBlocks - 1;
    if (blocking.packsA)
      emitPacking({place.a + (place.band.first * in.a.rowStride + firstK * in.a.columnStride), in.a.rowStride,
                   in.a.columnStride, place.band.size, place.depths.size},
                  packedA);

    bool isOneBlock = blocking.runColumns == blocking.blockColumns && isStreaming.constantInt() == 0;
    b.forLoop(0, isOneBlock ? b.index(1) : run.size, blocking.blockColumns, [&](const Val &offset) {
      place.block = {run.first + offset, min(run.size - offset, blocking.blockColumns)};
      place.sums = allSums + offset * tilesDown * tileRows;
      if (!product.isBPacked)
        packB(place);
      if (blocking.widensB)
        widenB(place);
      b.forLoop(0, tilesDown, 1, [&](const Val &tileRow) { emitStrip(place, tileRow); });
    });
  });
}

void TiledEmitter::packB(const Place &place) {
  if (readsBInPlace.constantInt() == 1 && columnsAreMultipleOf(tileColumns))
    return;
  // Even if the rest is read in place, a partial tile is packed, so that no load passes the end of a row.
  Val skipped = select(readsBInPlace, place.block.size & -tileColumns, 0);
  Panels panels = packedB;
  panels.first = panels.first + skipped / tileColumns * panels.panelStride;
  emitPacking({place.b + ((place.block.first + skipped) * in.b.columnStride + place.depths.first * in.b.rowStride),
               in.b.columnStride, in.b.rowStride, place.block.size - skipped, place.depths.size},
              panels);
}

void TiledEmitter::widenB(const Place &place) {
  const int terms = termsPerStep(blocking.storedTerms);
  b.forLoop(0, ceilDiv(place.block.size, tileColumns), 1, [&](const Val &tile) {
    const Val column = place.block.first + tile * tileColumns;
    auto loadRow = [&](ArrayRef<Ptr> panels, const Val &row) {
      return join(llvm::map_to_vector(
          panels, [&](const Ptr &panel) { return load(panel + row * kPanelColumns, {blocking.lanes}); }));
    };
    const auto weights = weightsOf(place, column);
    const auto scales = product.groupRows != 0 ? scalesOf(place, column) : llvm::SmallVector<Ptr>();
    const Val groupRows = scales.empty() ? place.depths.size : b.index(product.groupRows);
    b.forLoop(0, scales.empty() ? b.index(1) : place.depths.size / groupRows, 1, [&](const Val &group) {
      const Val factors = scales.empty() ? Val() : loadRow(scales, group);
      b.forLoop(group * groupRows / terms, (group + 1) * groupRows / terms, 1, [&](const Val &step) {
        const Val stored = loadRow(weights, step);
        for (int term = 0; term < terms; ++term) {
          const Val wide = termOf(stored, blocking.storedTerms, term, dtype);
          store(scales.empty() ? wide : wide * factors,
                packedB.first + (tile * packedB.panelStride + (step * terms + term) * tileColumns));
        }
      });
    });
  });
}

llvm::SmallVector<Ptr> TiledEmitter::weightsOf(const Place &place, const Val &column) const {
  const int terms = termsPerStep(blocking.storedTerms);
  const Ptr matrix = terms > 1 && !product.hasNibbles ? place.b.as(DType::I32) : place.b;
  return panelsOf(matrix, ceilDiv(in.k, terms), place.depths.first / terms, column);
}

llvm::SmallVector<Ptr> TiledEmitter::scalesOf(const Place &place, const Val &column) const {
  return panelsOf(product.scales, in.k / product.groupRows, place.depths.first / product.groupRows, column);
}

/// A store may pass the end of its run, where the next run or the row's padding lies.
void TiledEmitter::copyStrip(const Place &place, const Span &rows) {
  auto loadRow = [&](const loops::WindowRun &run) {
    const Ptr first = place.a + (run.row * in.a.rowStride + run.offset * in.a.columnStride);
    return loadStrided(first, in.a.columnStride, run.width, run.count);
  };
  const auto windows = product.windows ? *product.windows : loops::Windows{product.k.size.constant(), loadRow};
  const std::int64_t run = windows.run, taps = product.k.size.constant() / run;
  const bool isWhole = depthBlocks.constantInt() == 1;
  const int lanes = std::clamp<int>(std::bit_ceil<unsigned>(std::min<std::int64_t>(run, copyUnit)), blocking.lanes,
                                    b.target().lanes(blocking.stripType));
  const std::int64_t step = run < copyUnit ? run : std::max<std::int64_t>(std::gcd(run, copyUnit), lanes);
  const Width width{lanes, static_cast<int>(llvm::divideCeil(step, lanes))};
  const bool isExact = run % width.total() == 0 && (isWhole || copyUnit % width.total() == 0);
  const Val end = place.depths.first + place.depths.size;
  b.forLoop(0, rows.size, 1, [&](const Val &row) {
    b.forLoop(place.depths.first / run, isWhole ? b.index(taps) : ceilDiv(end, run), 1, [&](const Val &tap) {
      const Val from = isWhole ? b.index(0) : max(place.depths.first - tap * run, 0);
      const Val to = isWhole ? b.index(run) : min(end - tap * run, run);
      b.forLoop(from, to, width.total(), [&](const Val &offset) {
        const Val elements =
            windows.load({place.batch, rows.first + row, tap, offset, width, isExact ? Count() : to - offset});
        store(cast(elements, strip.dtype), strip + (row * stripPitch - place.depths.first + tap * run + offset));
      });
    });
  });
}

void TiledEmitter::emitStrip(const Place &place, const Val &tileRow) {
  Val firstRow = place.band.first + tileRow * tileRows;
  Span rows{firstRow, min(in.m - firstRow, tileRows)};
  if (blocking.copiesStrips)
    copyStrip(place, rows);
  // Sums that are finished at once need not outlive the strip.
  Ptr sums = select(depthBlocks == 1, allSums, place.sums + tileRow * (tileRows * blocking.blockColumns));
  auto emitTiles = [&](int height) {
    bool hasNarrowTile = blocking.narrowTileVectors != 0;
    Val wideTiles = hasNarrowTile ? place.block.size / tileColumns : ceilDiv(place.block.size, tileColumns);
    auto emitOne = [&](const Val &tileColumn, int vectors) {
      emitTile(place, tileRow, height, tileColumn, vectors, sums + tileColumn * tileColumns);
    };
    if (!hasNarrowTile || product.n.estimate() > tileColumns)
      b.forLoop(0, wideTiles, 1, [&](const Val &tileColumn) { emitOne(tileColumn, blocking.tileVectors); });
    if (hasNarrowTile)
      b.ifThen(wideTiles * tileColumns < place.block.size, [&] { emitOne(wideTiles, blocking.narrowTileVectors); });
  };
  if (blocking.shortTileRows == 0)
    emitTiles(tileRows);
  else
    b.ifThen(
        rows.size > blocking.shortTileRows, [&] { emitTiles(tileRows); }, [&] { emitTiles(blocking.shortTileRows); });
  b.ifThen(place.isLastDepth, [&] { emitEpilogue(place, rows, sums); });
}

void TiledEmitter::emitTile(const Place &place, const Val &tileRow, int rows, const Val &tileColumn, int vectors,
                            const Ptr &sums) {
  RegisterTile tile;
  tile.terms = blocking.terms;
  aimAtA(tile, place, tileRow, rows);
  aimAtB(tile, place, tileColumn);
  tile.columns.truncate(vectors);
  // Tiles at the edges of a large product run too seldom to repay the compile time.
  // With weights, a symbolic height is often that of a short sequence.
  bool isLow = in.m.constantInt().value_or(product.isBPacked ? 0 : INT64_MAX) < 4 * std::int64_t{tileRows};
  const bool isHot = vectors == blocking.tileVectors && (rows == tileRows || isLow);
  if (isHot)
    tile.unroll = blocking.unroll;
  if (product.isBPacked && !blocking.widensB && isHot && in.m.constantInt() != tileRows)
    prefetchPackedB(tile, place, tileRow);
  if (blocking.prefetchesLiveB && tile.unroll > 1)
    prefetchLiveB(tile, place, tileRow, tileColumn);
  if (product.groupRows != 0 && !blocking.widensB)
    return sumInGroups(tile, place, tileColumn, sums);
  Width width{blocking.lanes, vectors};
  // Each chain starts from zero, which keeps the rounding error near that of pairwise summation.
  const Val allSteps = ceilDiv(place.depths.size, termsInStep);
  const bool isOneChain = !isFloat(dtype) || blocking.depth <= kChainSteps * termsInStep;
  b.forLoop(0, isOneChain ? b.index(1) : max(allSteps, 1), kChainSteps, [&](const Val &firstStep) {
    Vals results = accumulateTile(tile.from(firstStep), isOneChain ? allSteps : min(allSteps - firstStep, kChainSteps),
                                  exactDiv(ceilDiv(product.k.size, termsInStep), tile.unroll).has_value(),
                                  Vals(rows, b.constant(dtype, 0, width)));
    // Were it stored on every path, LLVM would keep a second tile of sums across this loop, and spill it.
    auto keep = [&](bool isFirst) {
      for (int row = 0; row < rows; ++row) {
        const Ptr total = sums + row * blocking.blockColumns;
        store(isFirst ? results[row] : results[row] + load(total, width), total);
      }
    };
    b.ifThen(place.depths.first + firstStep == 0, [&] { keep(true); }, [&] { keep(false); });
  });
}

/// Scaling a group's sums costs less than scaling each of its weights.
void TiledEmitter::sumInGroups(const RegisterTile &tile, const Place &place, const Val &tileColumn, const Ptr &sums) {
  const Width width{blocking.lanes, static_cast<int>(tile.columns.size())};
  const Vals zeros(tile.rows.size(), b.constant(dtype, 0, width));
  auto sumsOf = [&](std::size_t row) { return sums + row * blocking.blockColumns; };
  b.ifThen(place.depths.first == 0, [&] {
    for (auto [row, zero] : llvm::enumerate(zeros))
      store(zero, sumsOf(row));
  });
  const int groupSteps = product.groupRows / termsInStep;
  const auto scales = scalesOf(place, place.block.first + tileColumn * tileColumns);
  b.forLoop(0, place.depths.size / product.groupRows, 1, [&](const Val &group) {
    const Vals results =
        accumulateTile(tile.from(group * groupSteps), b.index(groupSteps), /*isDepthAligned=*/true, zeros);
    for (int part = 0; part < width.parts; ++part) {
      const Val factors = load(scales[part] + group * kPanelColumns, {width.lanes});
      for (auto [row, result] : llvm::enumerate(results)) {
        const Ptr total = sumsOf(row) + part * width.lanes;
        store(fma(result.part(part), factors, load(total, {width.lanes})), total);
      }
    }
  });
}

/// Where each vector of a tile starts, in a packed matrix.
llvm::SmallVector<Ptr> TiledEmitter::panelsOf(const Ptr &matrix, const Val &rows, const Val &firstRow,
                                              const Val &column) const {
  llvm::SmallVector<Ptr> starts;
  for (int offset = 0; offset < tileColumns; offset += kPanelColumns) {
    // Panels past the end repeat the last one.
    Val panel = (column & -kPanelColumns) + offset;
    if (offset > 0 && !columnsAreMultipleOf(tileColumns))
      panel = min(panel, (in.n - 1) & -kPanelColumns);
    Val inPanel = tileColumns < kPanelColumns ? column & (kPanelColumns - 1) : b.index(0);
    Ptr first = matrix + (panel * rows + firstRow * kPanelColumns + inPanel);
    for (int lane = 0; lane < std::min(tileColumns, kPanelColumns); lane += blocking.lanes)
      starts.push_back(first + lane);
  }
  return starts;
}

void TiledEmitter::aimAtA(RegisterTile &tile, const Place &place, const Val &tileRow, int rows) const {
  if (blocking.copiesStrips) {
    tile.rowStep = b.index(1);
    // Rows past a symbolic end repeat the last one.
    const Val last = in.m - 1 - place.band.first - tileRow * tileRows;
    for (int row = 0; row < rows; ++row)
      tile.rows.push_back(strip + (in.m.constant() ? b.index(row) : min(last, row)) * stripPitch);
    return;
  }
  if (blocking.packsA) {
    tile.rowStep = b.index(packedA.pitch);
    for (int row = 0; row < rows; ++row)
      tile.rows.push_back(packedA.first + tileRow * packedA.panelStride + row);
    return;
  }
  tile.rowStep = in.a.columnStride;
  Val firstRow = place.band.first + tileRow * tileRows;
  Ptr first = place.a + (firstRow * in.a.rowStride + place.depths.first * in.a.columnStride);
  // Rows past a symbolic end repeat the last one.
  for (int row = 0; row < rows; ++row)
    tile.rows.push_back(first + (in.m.constant() ? b.index(row) : min(in.m - 1 - firstRow, row)) * in.a.rowStride);
}

void TiledEmitter::aimAtB(RegisterTile &tile, const Place &place, const Val &tileColumn) const {
  Val column = place.block.first + tileColumn * tileColumns;
  if (product.isBPacked && !blocking.widensB) {
    tile.columnStep = b.index(kPanelColumns);
    tile.columns = weightsOf(place, column);
  } else {
    Val inPlace = columnsAreMultipleOf(tileColumns) ? readsBInPlace : readsBInPlace & (column + tileColumns <= in.n);
    tile.columnStep = select(inPlace, in.b.rowStride, tileColumns);
    Ptr first = select(inPlace, place.b + (place.depths.first * in.b.rowStride + column),
                       packedB.first + tileColumn * packedB.panelStride);
    for (int lane = 0; lane < tileColumns; lane += blocking.lanes)
      tile.columns.push_back(first + lane);
  }
}

/// Weights come from far away, and only a block's first strip would wait for them. So each strip brings a share of the
/// next block into L2, which gains a third for 16 rows and a tenth for 128.
void TiledEmitter::prefetchPackedB(RegisterTile &tile, const Place &place, const Val &tileRow) const {
  const Val blockSteps = blockDepth / termsInStep;
  Val toNext =
      select(place.isLastDepth, blocking.blockColumns * steps - place.depths.first / termsInStep * kPanelColumns,
             blockSteps * kPanelColumns);
  int linePerGroup = kLineBytes / byteWidth(tile.columns[0].dtype) / tile.unroll;
  Val step = min(ceilDiv(kPanelColumns, ceilDiv(min(in.m, blocking.bandRows), tileRows)), linePerGroup);
  Val toShare = toNext + min(tileRow, kPanelColumns - 1) * step * blockSteps;
  for (int vector = 0; vector < blocking.tileVectors; vector += kPanelColumns / blocking.lanes)
    tile.upcoming.push_back({tile.columns[vector] + toShare, step});
}

/// Of the rows that an unrolled group of steps will need in the next block, each strip brings one or two.
void TiledEmitter::prefetchLiveB(RegisterTile &tile, const Place &place, const Val &tileRow,
                                 const Val &tileColumn) const {
  Ptr next =
      place.b + ((place.depths.first + blockDepth) * in.b.rowStride + place.block.first + tileColumn * tileColumns);
  Vals rows{min(tileRow, tile.unroll - 1)};
  if (product.m.estimate() < std::int64_t{tile.unroll} * tileRows)
    rows.push_back(tile.unroll - 1 - rows[0]);
  for (const Val &row : rows)
    for (int column = 0; column < tileColumns; column += kLineBytes / byteWidth(dtype))
      tile.upcoming.push_back({next + (row * in.b.rowStride + column), in.b.rowStride});
}

void TiledEmitter::emitEpilogue(const Place &place, const Span &rows, const Ptr &sums) {
  Width width{blocking.lanes, std::min(blocking.tileVectors, kMaxEpilogueParts)};
  Val whole = place.block.size & -width.total();
  b.forLoop(0, rows.size, 1, [&](const Val &row) {
    auto finish = [&](const Val &offset, Width of, const Count &count) {
      Val values = load(sums + (row * blocking.blockColumns + offset), of);
      epilogue({place.batch, rows.first + row, place.block.first + offset, values, count});
    };
    if (in.n.constantInt().value_or(width.total()) >= width.total())
      b.forLoop(0, whole, width.total(), [&](const Val &offset) { finish(offset, width, {}); });
    int knownRest = static_cast<int>(in.n.constantInt().value_or(0) % width.total());
    if (knownRest > 0 && knownRest < width.lanes)
      b.ifThen(whole < place.block.size, [&] {
        int lanes = static_cast<int>(llvm::PowerOf2Ceil(knownRest));
        finish(whole, {lanes}, lanes == knownRest ? Count() : b.index(knownRest));
      });
    else if (!columnsAreMultipleOf(width.total()))
      b.forLoop(whole, place.block.size, width.lanes, [&](const Val &offset) {
        finish(offset, {width.lanes}, columnsAreMultipleOf(width.lanes) ? Count() : place.block.size - offset);
      });
  });
}

} // namespace

ContractionLaunch emitTiledContraction(Builder &b, const Contraction &product, const ContractionValues &in,
                                       Epilogue epilogue) {
  return TiledEmitter(b, product, in, epilogue).emit();
}

} // namespace tj::cpu
