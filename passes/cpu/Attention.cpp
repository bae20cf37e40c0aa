// A task is a band of queries of one head. Their scores stay in scratch memory, where they become logits and then
// weights; the sums of the weighted values are divided at the end. A call packs the keys and values of a head once.
// Keys that a mask hides from the whole band are left out, where that changes no result.
#include "passes/cpu/Attention.h"

#include "passes/cpu/HiddenKeys.h"
#include "passes/cpu/Packing.h"
#include "passes/cpu/RegisterTile.h"
#include "passes/emit/Math.h"
#include "passes/loops/Attention.h"

#include <cmath>

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;
using loops::ValueEmitter;

namespace {

constexpr int kQueryTileRows = 6, kRowPitch = 8;
/// Enough that keys and values from L3 keep the tiles fed.
constexpr int kBandStrips = 4, kQueryBandRows = kBandStrips * kQueryTileRows;
/// So many values are summed in one chain, and stay in L1 or L2 for the whole band.
constexpr std::int64_t kKeysPerBlock = 256;
/// The softmax takes this many vectors of keys at a time, and no tile takes more.
constexpr int kRunParts = 4;
constexpr std::int64_t kFewestKeysToSearch = 128;
/// Of every place in scratch memory, in elements.
constexpr std::int64_t kAlignment = 16;

class AttentionEmitter : loops::Attention {
public:
  AttentionEmitter(Builder &b, const loops::KernelShape &shape, ValueEmitter &values, loops::SweepEmitter &sweeps);
  loops::Geometry emit();

private:
  /// The second operand of a product, in panels as wide as its tiles.
  struct Packed {
    Ptr first;
    int vectors = 0, columns = 0;
    Size paddedCount, panelStride;
  };

  struct Band {
    ArrayRef<Val> batch;
    Val firstRow, rows;
  };

  Ptr allocate(const Size &elements);
  Packed allocatePanels(int across, int along);
  void pack(const Matrix &from, const Packed &to);
  Vals multiply(RegisterTile tile, const Packed &right, const Val &column, const Val &firstStep, const Val &steps,
                bool isAligned);
  Val areValuesFinite();
  void emitBand(const Band &band, const Val &mayLeaveOut);
  void emitScores(const Band &band, const KeyRange &range);
  Val emitLogits(const Band &band, const KeyRange &range);
  SeenKeys searchKeys(const Band &band, const Val &isWanted);
  KeyRange emitSeenLogits(const Band &band, const Val &mayLeaveOut);
  Val emitWeights(const Ptr &line, const KeyRange &range, const Val &highest);
  void emitSums(const Val &rows, const KeyRange &range);
  /// Calls `step` for a range of `index`, with a count for the last run. Only `index`'s extent may cut a run.
  Vals forRuns(int index, const KeyRange &range, int parts, ArrayRef<Val> initial,
               llvm::function_ref<Vals(const Val &, Width, const Count &, ArrayRef<Val>)> step);
  KeyRange allOf(int index) { return {b.index(0), length(index)}; }

  const int lanes;
  Masking masking = Masking::None;
  Size scratchElements;
  Packed keys, rowsOfValues;
  Ptr queries, weights, sums, scales;
  Val weightsPitch, sumsPitch;
};

AttentionEmitter::AttentionEmitter(Builder &b, const loops::KernelShape &shape, ValueEmitter &values,
                                   loops::SweepEmitter &sweeps)
    : Attention(b, shape, values, sweeps), lanes(b.target().lanes(dtype)) {
  if (scores && (!extent(key).isConstant() || extent(key).constant() >= kFewestKeysToSearch))
    masking = maskingOf(body, scores, key);
  keys = allocatePanels(key, depth);
  rowsOfValues = allocatePanels(n, key);
  queries = allocate(extent(depth) * (std::int64_t{kBandStrips} * kRowPitch));
  // One line more keeps the rows out of each other's cache sets.
  const Size line = ceilDiv(keys.paddedCount, 2 * kAlignment) * (2 * kAlignment) + kAlignment;
  weights = allocate(line * kQueryBandRows);
  sums = allocate(rowsOfValues.paddedCount * kQueryBandRows);
  scales = allocate(kQueryBandRows);
  weightsPitch = values.evaluate(line);
  sumsPitch = values.evaluate(rowsOfValues.paddedCount);
}

Ptr AttentionEmitter::allocate(const Size &elements) {
  Ptr first = b.scratch(dtype) + values.evaluate(scratchElements);
  scratchElements = scratchElements + ceilDiv(elements, kAlignment) * kAlignment;
  return first;
}

AttentionEmitter::Packed AttentionEmitter::allocatePanels(int across, int along) {
  Packed packed;
  packed.vectors = b.target().vectorRegisters / 8;
  while (packed.vectors > 1 && (packed.vectors / 2 * lanes - extent(across)).isKnownNonNegative())
    packed.vectors /= 2;
  packed.columns = packed.vectors * lanes;
  const Size panels = ceilDiv(extent(across), packed.columns);
  packed.paddedCount = panels * packed.columns;
  packed.panelStride = extent(along) * packed.columns;
  packed.first = allocate(panels * packed.panelStride);
  return packed;
}

void AttentionEmitter::pack(const Matrix &from, const Packed &to) {
  emitPacking({from.first, from.stride, from.depthStride, from.count, from.depth},
              {to.first, to.columns, to.columns, values.evaluate(to.panelStride)});
}

Vals AttentionEmitter::multiply(RegisterTile tile, const Packed &right, const Val &column, const Val &firstStep,
                                const Val &steps, bool isAligned) {
  const Ptr panel =
      right.first + (column / right.columns * values.evaluate(right.panelStride) + firstStep * right.columns);
  for (int vector = 0; vector < right.vectors; ++vector)
    tile.columns.push_back(panel + vector * lanes);
  tile.columnStep = b.index(right.columns);
  tile.unroll = 2;
  return accumulateTile(tile, steps, isAligned, Vals(kQueryTileRows, b.constant(dtype, 0, {lanes, right.vectors})));
}

Vals AttentionEmitter::forRuns(int index, const KeyRange &range, int parts, ArrayRef<Val> initial,
                               llvm::function_ref<Vals(const Val &, Width, const Count &, ArrayRef<Val>)> step) {
  const Width width{lanes, parts};
  const Val whole = range.end & -width.total();
  Vals state(initial);
  if (whole.constantInt() != 0)
    state = b.forLoop(range.begin, whole, width.total(), initial,
                      [&](const Val &first, ArrayRef<Val> carried) { return step(first, width, {}, carried); });
  if (exactDiv(extent(index), width.total()))
    return state;
  if (extent(index).isConstant()) {
    const auto left = static_cast<int>(extent(index).constant() % width.total());
    auto stepLast = [&] {
      return step(length(index) - left, {lanes, llvm::divideCeilSigned(left, lanes)},
                  left % lanes == 0 ? Count() : b.index(left), state);
    };
    return b.ifElse(whole < range.end, stepLast, [&] { return state; });
  }
  return b.forLoop(whole, range.end, lanes, state, [&](const Val &first, ArrayRef<Val> carried) {
    return step(first, {lanes}, exactDiv(extent(index), lanes) ? Count() : range.end - first, carried);
  });
}

/// A weight of 0 does not hide an infinity or a NaN.
Val AttentionEmitter::areValuesFinite() {
  const Width width{lanes, rowsOfValues.vectors};
  const Val zeros = b.constant(dtype, 0, width), end = values.evaluate(rowsOfValues.paddedCount * extent(key));
  const Vals total = b.forLoop(0, end, width.total(), zeros, [&](const Val &first, ArrayRef<Val> carried) {
    return Vals{fma(load(rowsOfValues.first + first, width), zeros, carried[0])};
  });
  return ~any(isNan(total[0]));
}

void AttentionEmitter::emitScores(const Band &band, const KeyRange &range) {
  const Matrix all = matrixOf(scores.getLhs(), band.batch, m, depth);
  const Val stripStride = length(depth) * kRowPitch;
  emitPacking({all.first + band.firstRow * all.stride, all.stride, all.depthStride, band.rows, all.depth},
              {queries, kQueryTileRows, kRowPitch, stripStride});
  b.forLoop(range.begin, range.end, keys.columns, [&](const Val &column) {
    b.forLoop(0, ceilDiv(band.rows, kQueryTileRows), 1, [&](const Val &strip) {
      RegisterTile tile;
      tile.rowStep = b.index(kRowPitch);
      for (int row = 0; row < kQueryTileRows; ++row)
        tile.rows.push_back(queries + strip * stripStride + row);
      const Vals tileOfScores =
          multiply(tile, keys, column, b.index(0), length(depth), exactDiv(extent(depth), 2).has_value());
      for (auto [row, run] : llvm::enumerate(tileOfScores))
        store(run, weights + (strip * kQueryTileRows * weightsPitch + column) + row * weightsPitch);
    });
  });
}

/// Leaves each row's highest in `scales`, and gives the least of those. They may miss a NaN, which reaches the weights'
/// total anyway.
Val AttentionEmitter::emitLogits(const Band &band, const KeyRange &range) {
  auto larger = [](const Val &x, const Val &y) { return max(x, y); };
  return b.forLoop(0, band.rows, 1, b.constant(dtype, INFINITY), [&](const Val &row, ArrayRef<Val> least) {
    const Ptr line = weights + row * weightsPitch;
    auto toLogits = [&](const Val &first, Width width, const Count &count, ArrayRef<Val> carried) {
      const Val logits = logitsOf({band.batch, band.firstRow + row, first, load(line + first, width), count});
      store(logits, line + first);
      return Vals{max(carried[0], reduceParts(logits, larger))};
    };
    const Val highest =
        reduce(forRuns(key, range, kRunParts, b.constant(dtype, -INFINITY, {lanes}), toLogits)[0], larger);
    store(highest, scales + row);
    return Vals{min(highest, least[0])};
  })[0];
}

SeenKeys AttentionEmitter::searchKeys(const Band &band, const Val &isWanted) {
  const Val searched = select(isWanted, length(key), 0);
  SeenKeys seen = findSeenKeys(band.rows, searched, kRunParts * lanes, dtype, [&](const Val &row, const Val &first) {
    const Val given = masking == Masking::Selected ? b.constant(dtype, NAN, {lanes})
                                                   : load(weights + (row * weightsPitch + first), {lanes});
    return logitsOf(
        {band.batch, band.firstRow + row, first, given, exactDiv(extent(key), lanes) ? Count() : length(key) - first});
  });
  seen.range.end = select(isWanted, seen.range.end, length(key));
  return seen;
}

/// Gives the keys that have them. If a row's logits turn out too low to outweigh the others, a second round takes all.
KeyRange AttentionEmitter::emitSeenLogits(const Band &band, const Val &mayLeaveOut) {
  KeyRange all = allOf(key);
  if (masking == Masking::None) {
    if (scores)
      emitScores(band, all);
    emitLogits(band, all);
    return all;
  }
  const Vals last = b.whileLoop(
      {b.constant(DType::Bool, 0), mayLeaveOut, all.begin, all.end}, [](ArrayRef<Val> round) { return ~round[0]; },
      [&](ArrayRef<Val> round) {
        if (masking == Masking::Added)
          emitScores(band, all);
        const SeenKeys seen = searchKeys(band, round[1]);
        if (masking == Masking::Selected)
          emitScores(band, seen.range);
        const Val isDone =
            weighsNothingElse(seen, emitLogits(band, seen.range)) | (seen.range.end - seen.range.begin == all.end);
        return Vals{isDone, b.constant(DType::Bool, 0), seen.range.begin, seen.range.end};
      });
  return {last[2], last[3]};
}

/// Gives the factor that makes them sum to 1.
Val AttentionEmitter::emitWeights(const Ptr &line, const KeyRange &range, const Val &highest) {
  auto add = [](const Val &x, const Val &y) { return x + y; };
  auto toWeights = [&](const Val &first, Width width, const Count &, ArrayRef<Val> carried) {
    const Val powers = math::expOfNonPositive(load(line + first, width) - highest);
    store(powers, line + first);
    return Vals{carried[0] + reduceParts(powers, add)};
  };
  Val total = reduce(forRuns(key, range, kRunParts, b.constant(dtype, 0, {lanes}), toWeights)[0], add);
  if (weighted.getDropsNan()) {
    b.ifThen(b.unlikely(isNan(total)), [&] {
      b.forLoop(0, length(key), lanes, [&](const Val &first) { store(b.constant(dtype, 0, {lanes}), line + first); });
    });
    total = select(isNan(total), 1, total);
  }
  return 1 / max(1, total); // It is less than 1 only if there are no keys.
}

void AttentionEmitter::emitSums(const Val &rows, const KeyRange &range) {
  const Width width{lanes, rowsOfValues.vectors};
  // With no keys, one empty block still gives the zeros.
  b.forLoop(range.begin, max(range.end, 1), kKeysPerBlock, [&](const Val &firstKey) {
    b.forLoop(0, length(n), rowsOfValues.columns, [&](const Val &column) {
      b.forLoop(0, rows, kQueryTileRows, [&](const Val &top) {
        RegisterTile tile;
        tile.rowStep = b.index(1);
        for (int row = 0; row < kQueryTileRows; ++row)
          tile.rows.push_back(weights + (min(top + row, rows - 1) * weightsPitch + firstKey));
        const Vals block = multiply(tile, rowsOfValues, column, firstKey, min(range.end - firstKey, kKeysPerBlock),
                                    exactDiv(extent(key), 2).has_value());
        for (auto [row, run] : llvm::enumerate(block)) {
          const Ptr to = sums + (top * sumsPitch + column) + row * sumsPitch;
          store(select(firstKey == range.begin, run, run + load(to, width)), to);
        }
      });
    });
  });
}

void AttentionEmitter::emitBand(const Band &band, const Val &mayLeaveOut) {
  // In loops of their own, the work on one short row overlaps that on the next.
  const KeyRange range = emitSeenLogits(band, mayLeaveOut);
  b.forLoop(0, band.rows, 1, [&](const Val &row) {
    store(emitWeights(weights + row * weightsPitch, range, load(scales + row)), scales + row);
  });
  emitSums(band.rows, range);
  b.forLoop(0, band.rows, 1, [&](const Val &row) {
    const Val scale = load(scales + row);
    forRuns(n, allOf(n), 2, {}, [&](const Val &column, Width width, const Count &count, ArrayRef<Val>) {
      const Val results = load(sums + (row * sumsPitch + column), width) * scale;
      loops::emitEpilogue(body, values, sweeps, {band.batch, band.firstRow + row, column, results, count});
      return Vals{};
    });
  });
}

loops::Geometry AttentionEmitter::emit() {
  const Size numBands = ceilDiv(extent(m), kQueryBandRows);
  const Val bands = max(values.evaluate(numBands), 1);
  b.forLoop(b.begin() / bands, ceilDiv(b.end(), bands), 1, [&](const Val &head) {
    const Vals batch = batchOf(head);
    if (scores)
      pack(matrixOf(scores.getRhs(), batch, key, depth), keys);
    pack(matrixOf(weighted.getRhs(), batch, n, key), rowsOfValues);
    const Val mayLeaveOut = masking == Masking::None ? Val() : areValuesFinite();
    b.forLoop(max(b.begin() - head * bands, 0), min(b.end() - head * bands, bands), 1, [&](const Val &band) {
      emitBand({batch, band * kQueryBandRows, min(length(m) - band * kQueryBandRows, kQueryBandRows)}, mayLeaveOut);
    });
  });
  // The softmax costs about as much as this many more columns. Packing costs about a third of a band.
  constexpr std::int64_t kSoftmaxColumns = 48, kBandsPerPacking = 8;
  const Size products =
      numHeads() * (extent(m) + kRowPitch) * extent(key) * (extent(depth) + extent(n) + kSoftmaxColumns);
  return {numHeads() * numBands, floorDiv(products, 2 * std::int64_t{lanes}), min(numBands, kBandsPerPacking),
          scratchElements * byteWidth(dtype)};
}

} // namespace

loops::Geometry emitAttention(Builder &b, const loops::KernelShape &shape, ValueEmitter &values,
                              loops::SweepEmitter &sweeps) {
  return AttentionEmitter(b, shape, values, sweeps).emit();
}

} // namespace tj::cpu
