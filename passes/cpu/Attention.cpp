// A task is a band of queries of one head. Their scores stay in scratch memory, where they become logits and then
// weights; the sums of the weighted values are divided at the end. A call packs the keys and values of a head once.
#include "passes/cpu/Attention.h"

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

  Ptr allocate(const Size &elements);
  Packed allocatePanels(int across, int along);
  void pack(const Matrix &from, const Packed &to);
  Vals multiply(RegisterTile tile, const Packed &right, const Val &column, const Val &firstStep, const Val &steps,
                bool isAligned);
  void emitBand(ArrayRef<Val> batch, const Val &firstRow, const Val &rows);
  void emitScores(ArrayRef<Val> batch, const Val &firstRow, const Val &rows);
  Val emitLogits(ArrayRef<Val> batch, const Val &row, const Ptr &line);
  Val emitWeights(const Ptr &line, const Val &highest);
  void emitSums(const Val &rows);
  /// Calls `step` for the columns up to `index`'s extent, with a count for the last.
  Vals forRuns(int index, int parts, ArrayRef<Val> initial,
               llvm::function_ref<Vals(const Val &, Width, const Count &, ArrayRef<Val>)> step);

  const int lanes;
  Size scratchElements;
  Packed keys, rowsOfValues;
  Ptr queries, weights, sums, scales;
  Val weightsPitch, sumsPitch;
};

AttentionEmitter::AttentionEmitter(Builder &b, const loops::KernelShape &shape, ValueEmitter &values,
                                   loops::SweepEmitter &sweeps)
    : Attention(b, shape, values, sweeps), lanes(b.target().lanes(dtype)) {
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

Vals AttentionEmitter::forRuns(int index, int parts, ArrayRef<Val> initial,
                               llvm::function_ref<Vals(const Val &, Width, const Count &, ArrayRef<Val>)> step) {
  const Width width{lanes, parts};
  const Val end = length(index), whole = end & -width.total();
  Vals state(initial);
  if (whole.constantInt() != 0)
    state = b.forLoop(0, whole, width.total(), initial,
                      [&](const Val &first, ArrayRef<Val> carried) { return step(first, width, {}, carried); });
  if (exactDiv(extent(index), width.total()))
    return state;
  if (extent(index).isConstant()) {
    const auto left = static_cast<int>(extent(index).constant() % width.total());
    return step(whole, {lanes, llvm::divideCeilSigned(left, lanes)}, left % lanes == 0 ? Count() : b.index(left),
                state);
  }
  return b.forLoop(whole, end, lanes, state, [&](const Val &first, ArrayRef<Val> carried) {
    return step(first, {lanes}, exactDiv(extent(index), lanes) ? Count() : end - first, carried);
  });
}

void AttentionEmitter::emitScores(ArrayRef<Val> batch, const Val &firstRow, const Val &rows) {
  const Matrix all = matrixOf(scores.getLhs(), batch, m, depth);
  const Val stripStride = length(depth) * kRowPitch;
  emitPacking({all.first + firstRow * all.stride, all.stride, all.depthStride, rows, all.depth},
              {queries, kQueryTileRows, kRowPitch, stripStride});
  b.forLoop(0, length(key), keys.columns, [&](const Val &column) {
    b.forLoop(0, ceilDiv(rows, kQueryTileRows), 1, [&](const Val &strip) {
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

/// Gives the highest. It may miss a NaN, which reaches the weights' total anyway.
Val AttentionEmitter::emitLogits(ArrayRef<Val> batch, const Val &row, const Ptr &line) {
  auto larger = [](const Val &x, const Val &y) { return max(x, y); };
  auto toLogits = [&](const Val &first, Width width, const Count &count, ArrayRef<Val> carried) {
    const Val logits = logitsOf({batch, row, first, load(line + first, width), count});
    store(logits, line + first);
    return Vals{max(carried[0], reduceParts(logits, larger))};
  };
  return reduce(forRuns(key, 4, b.constant(dtype, -INFINITY, {lanes}), toLogits)[0], larger);
}

/// Gives the factor that makes them sum to 1.
Val AttentionEmitter::emitWeights(const Ptr &line, const Val &highest) {
  auto add = [](const Val &x, const Val &y) { return x + y; };
  auto toWeights = [&](const Val &first, Width width, const Count &, ArrayRef<Val> carried) {
    const Val powers = math::expOfNonPositive(load(line + first, width) - highest);
    store(powers, line + first);
    return Vals{carried[0] + reduceParts(powers, add)};
  };
  Val total = reduce(forRuns(key, 4, b.constant(dtype, 0, {lanes}), toWeights)[0], add);
  if (weighted.getDropsNan()) {
    b.ifThen(b.unlikely(isNan(total)), [&] {
      b.forLoop(0, length(key), lanes, [&](const Val &first) { store(b.constant(dtype, 0, {lanes}), line + first); });
    });
    total = select(isNan(total), 1, total);
  }
  return 1 / max(1, total); // It is less than 1 only if there are no keys.
}

void AttentionEmitter::emitSums(const Val &rows) {
  const Width width{lanes, rowsOfValues.vectors};
  // With no keys, one empty block still gives the zeros.
  b.forLoop(0, max(length(key), 1), kKeysPerBlock, [&](const Val &firstKey) {
    b.forLoop(0, length(n), rowsOfValues.columns, [&](const Val &column) {
      b.forLoop(0, rows, kQueryTileRows, [&](const Val &top) {
        RegisterTile tile;
        tile.rowStep = b.index(1);
        for (int row = 0; row < kQueryTileRows; ++row)
          tile.rows.push_back(weights + (min(top + row, rows - 1) * weightsPitch + firstKey));
        const Vals block = multiply(tile, rowsOfValues, column, firstKey, min(length(key) - firstKey, kKeysPerBlock),
                                    exactDiv(extent(key), 2).has_value());
        for (auto [row, run] : llvm::enumerate(block)) {
          const Ptr to = sums + (top * sumsPitch + column) + row * sumsPitch;
          store(select(firstKey == 0, run, run + load(to, width)), to);
        }
      });
    });
  });
}

void AttentionEmitter::emitBand(ArrayRef<Val> batch, const Val &firstRow, const Val &rows) {
  if (scores)
    emitScores(batch, firstRow, rows);
  // In loops of their own, the work on one short row overlaps that on the next.
  b.forLoop(0, rows, 1, [&](const Val &row) {
    store(emitLogits(batch, firstRow + row, weights + row * weightsPitch), scales + row);
  });
  b.forLoop(0, rows, 1, [&](const Val &row) {
    store(emitWeights(weights + row * weightsPitch, load(scales + row)), scales + row);
  });
  emitSums(rows);
  b.forLoop(0, rows, 1, [&](const Val &row) {
    const Val scale = load(scales + row);
    forRuns(n, 2, {}, [&](const Val &column, Width width, const Count &count, ArrayRef<Val>) {
      const Val results = load(sums + (row * sumsPitch + column), width) * scale;
      loops::emitEpilogue(body, values, sweeps, {batch, firstRow + row, column, results, count});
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
    b.forLoop(max(b.begin() - head * bands, 0), min(b.end() - head * bands, bands), 1, [&](const Val &band) {
      emitBand(batch, band * kQueryBandRows, min(length(m) - band * kQueryBandRows, kQueryBandRows));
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
