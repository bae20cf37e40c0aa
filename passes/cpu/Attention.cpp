// A task is a band of queries of one head. Their scores stay in scratch memory, where they become logits and then
// weights; the sums of the weighted values are divided at the end. A call packs the keys and values of a head once.
#include "passes/cpu/Attention.h"

#include "passes/cpu/Packing.h"
#include "passes/cpu/RegisterTile.h"
#include "passes/emit/Elementwise.h"

#include <bit>
#include <cmath>

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;
using loops::RunScope;
using loops::ValueEmitter;

namespace {

constexpr int kTileRows = 6, kRowPitch = 8;
/// Enough that keys and values from L3 keep the tiles fed.
constexpr int kBandStrips = 4;
/// So many values are summed in one chain, and stay in L1 or L2 for the whole band.
constexpr std::int64_t kKeysPerBlock = 256;
/// Of every place in scratch memory, in elements.
constexpr std::int64_t kAlignment = 16;

class AttentionEmitter {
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

  const Size &extent(int index) const { return body.extents()[index]; }
  Val length(int index) { return values.evaluate(extent(index)); }
  Ptr allocate(const Size &elements);
  Packed allocatePanels(int across, int along);
  MatrixBlock matrixOf(mlir::Value operand, int across, int along);
  void pack(const MatrixBlock &from, const Packed &to);
  Vals multiply(RegisterTile tile, const Packed &right, const Val &column, const Val &firstStep, const Val &steps,
                bool isAligned);
  void emitBand(ArrayRef<Val> batch, const Val &firstRow, const Val &rows);
  void emitScores(const Val &firstRow, const Val &rows);
  Val emitWeights(ArrayRef<Val> batch, const Val &row, const Ptr &line);
  void emitSums(const Val &rows);
  /// Calls `step` for the columns up to `index`'s extent, with a count for the last.
  Vals forRuns(int index, int parts, ArrayRef<Val> initial,
               llvm::function_ref<Vals(const Val &, Width, const Count &, ArrayRef<Val>)> step);

  Builder &b;
  const KernelBody &body;
  ValueEmitter &values;
  loops::SweepEmitter &sweeps;
  plan::ContractOp weighted, scores;
  const int m, n, key, depth;
  const DType dtype;
  const int lanes;
  Size scratchElements;
  Packed keys, rowsOfValues;
  Ptr queries, weights, sums, scales;
  Val weightsPitch, sumsPitch;
};

AttentionEmitter::AttentionEmitter(Builder &b, const loops::KernelShape &shape, ValueEmitter &values,
                                   loops::SweepEmitter &sweeps)
    : b(b), body(shape.body()), values(values), sweeps(sweeps), weighted(body.contraction()),
      scores(*body.block().getOps<plan::ContractOp>().begin()), m(body.rowIndex()), n(m + 1), key(m + 2), depth(m + 3),
      dtype(ir::dtypeOf(weighted)), lanes(b.target().lanes(dtype)) {
  constexpr int kBandRows = kBandStrips * kTileRows;
  if (scores == weighted)
    scores = nullptr;
  keys = allocatePanels(key, depth);
  rowsOfValues = allocatePanels(n, key);
  queries = allocate(extent(depth) * (std::int64_t{kBandStrips} * kRowPitch));
  // One line more keeps the rows out of each other's cache sets.
  const Size line = ceilDiv(keys.paddedCount, 2 * kAlignment) * (2 * kAlignment) + kAlignment;
  weights = allocate(line * kBandRows);
  sums = allocate(rowsOfValues.paddedCount * kBandRows);
  scales = allocate(kBandRows);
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

/// For the current batch, in which the address need not be linear: heads may share their keys.
MatrixBlock AttentionEmitter::matrixOf(mlir::Value operand, int across, int along) {
  auto strideOf = [&](int index) { return values.evaluate(loops::strideOfOperand(body, operand, index)); };
  const Val stride = strideOf(across), depthStride = strideOf(along);
  auto load = operand.getDefiningOp<plan::LoadOp>();
  ValueEmitter::Scope origin(values, {across, along}, {b.index(0), b.index(0)});
  return {b.buffer(static_cast<int>(load.getBuffer()), ir::dtypeOf(load)) + values.evaluate(load.getAddress()), stride,
          depthStride, length(across), length(along)};
}

void AttentionEmitter::pack(const MatrixBlock &from, const Packed &to) {
  emitPacking(from, {to.first, to.columns, to.columns, values.evaluate(to.panelStride)});
}

Vals AttentionEmitter::multiply(RegisterTile tile, const Packed &right, const Val &column, const Val &firstStep,
                                const Val &steps, bool isAligned) {
  const Ptr panel =
      right.first + (column / right.columns * values.evaluate(right.panelStride) + firstStep * right.columns);
  for (int vector = 0; vector < right.vectors; ++vector)
    tile.columns.push_back(panel + vector * lanes);
  tile.columnStep = b.index(right.columns);
  tile.unroll = 2;
  return accumulateTile(tile, steps, isAligned, Vals(kTileRows, b.constant(dtype, 0, {lanes, right.vectors})));
}

Vals AttentionEmitter::forRuns(int index, int parts, ArrayRef<Val> initial,
                               llvm::function_ref<Vals(const Val &, Width, const Count &, ArrayRef<Val>)> step) {
  while (parts > 1 && (parts * lanes - 1 - extent(index)).isKnownNonNegative())
    parts /= 2;
  const Width width{lanes, parts};
  const Val end = length(index), whole = end & -width.total();
  Vals state = b.forLoop(0, whole, width.total(), initial,
                         [&](const Val &first, ArrayRef<Val> carried) { return step(first, width, {}, carried); });
  if (exactDiv(extent(index), width.total()))
    return state;
  return b.forLoop(whole, end, lanes, state, [&](const Val &first, ArrayRef<Val> carried) {
    return step(first, {lanes}, exactDiv(extent(index), lanes) ? Count() : end - first, carried);
  });
}

void AttentionEmitter::emitScores(const Val &firstRow, const Val &rows) {
  MatrixBlock band = matrixOf(scores.getLhs(), m, depth);
  band.first = band.first + firstRow * band.stride;
  band.count = rows;
  const Val stripStride = length(depth) * kRowPitch;
  emitPacking(band, {queries, kTileRows, kRowPitch, stripStride});
  b.forLoop(0, length(key), keys.columns, [&](const Val &column) {
    b.forLoop(0, ceilDiv(rows, kTileRows), 1, [&](const Val &strip) {
      RegisterTile tile;
tile.rowStep = b.index(kRowPitch);
      for (int row = 0; row < kTileRows; ++row)
        tile.rows.push_back(queries + strip * stripStride + row);
      const Vals tileOfScores =
          multiply(tile, keys, column, b.index(0), length(depth), exactDiv(extent(depth), 2).has_value());
      for (auto [row, run] : llvm::enumerate(tileOfScores))
        store(run, weights + (strip * kTileRows * weightsPitch + column) + row * weightsPitch);
    });
  });
}

/// Gives the factor that makes them sum to 1. The maximum may miss a NaN, which reaches that factor anyway.
Val AttentionEmitter::emitWeights(ArrayRef<Val> batch, const Val &row, const Ptr &line) {
  auto larger = [](const Val &x, const Val &y) { return max(x, y); };
  auto add = [](const Val &x, const Val &y) { return x + y; };
  auto toLogits = [&](const Val &first, Width width, const Count &count, ArrayRef<Val> carried) {
    RunScope scope(values, batch, row, first, {key, width, count});
    if (scores)
      values.define(scores, load(line + first, width));
    Val logits = broadcast(cast(sweeps.compute(weighted.getLhs()), dtype), width);
    if (count)
      logits = select(b.firstLanes(*count, width, dtype), logits, -INFINITY);
    store(logits, line + first);
    return Vals{max(carried[0], reduceParts(logits, larger))};
  };
  const Val highest = reduce(forRuns(key, 4, b.constant(dtype, -INFINITY, {lanes}), toLogits)[0], larger);
  auto toWeights = [&](const Val &first, Width width, const Count &, ArrayRef<Val> carried) {
    const Val powers = emitPointwise(b, Op::Exp, load(line + first, width) - highest, dtype);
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
      b.forLoop(0, rows, kTileRows, [&](const Val &top) {
        RegisterTile tile;
tile.rowStep = b.index(1);
        for (int row = 0; row < kTileRows; ++row)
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
    emitScores(firstRow, rows);
  b.forLoop(0, rows, 1, [&](const Val &row) {
    store(emitWeights(batch, firstRow + row, weights + row * weightsPitch), scales + row);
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
  constexpr int kBandRows = kBandStrips * kTileRows;
  const Size numHeads = elementCount(body.extents().take_front(m)), numBands = ceilDiv(extent(m), kBandRows);
  const Val bands = max(values.evaluate(numBands), 1);
  b.forLoop(b.begin() / bands, ceilDiv(b.end(), bands), 1, [&](const Val &head) {
    Vals batch(m);
    Val rest = head;
    for (int axis = m; axis-- > 0; rest = rest / length(axis))
      batch[axis] = rest % length(axis);
    ValueEmitter::Scope scope(values, llvm::to_vector(llvm::seq(m)), batch);
    if (scores)
      pack(matrixOf(scores.getRhs(), key, depth), keys);
    pack(matrixOf(weighted.getRhs(), n, key), rowsOfValues);
    b.forLoop(max(b.begin() - head * bands, 0), min(b.end() - head * bands, bands), 1, [&](const Val &band) {
      emitBand(batch, band * kBandRows, min(length(m) - band * kBandRows, kBandRows));
    });
  });
  // The softmax costs about as much as this many more columns. Packing costs about a third of a band.
  constexpr std::int64_t kSoftmaxColumns = 48, kBandsPerPacking = 8;
  const Size products =
      numHeads * (extent(m) + kRowPitch) * extent(key) * (extent(depth) + extent(n) + kSoftmaxColumns);
  return {numHeads * numBands, floorDiv(products, 2 * std::int64_t{lanes}), min(numBands, kBandsPerPacking),
          scratchElements * byteWidth(dtype)};
}

} // namespace

loops::Geometry emitAttention(Builder &b, const loops::KernelShape &shape, ValueEmitter &values,
                              loops::SweepEmitter &sweeps) {
  return AttentionEmitter(b, shape, values, sweeps).emit();
}

} // namespace tj::cpu
