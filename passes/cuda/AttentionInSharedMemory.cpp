// Attention in any dtype and of any depth. A block has one square of the result, and walks the keys a square at a time.
// Their scores pass through shared memory to a few threads for each query, which keep its highest logit and its total
// weight so far. Whenever the highest rises, the sums so far are scaled down to match.
#include "passes/cuda/AttentionEmitter.h"
#include "passes/cuda/Multipliers.h"
#include "passes/emit/Math.h"

#include <cmath>

namespace tj::cuda {
namespace {

using emit::Ptr;
using emit::Val;
using emit::Vals;
using llvm::ArrayRef;

class SharedAttention : AttentionEmitter {
public:
  SharedAttention(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                  loops::SweepEmitter &sweeps)
      : AttentionEmitter(b, shape, values, sweeps),
        // More would not fit in 48 KB of shared memory.
        multiplier(Multiplier::create(b, stored, dtype == DType::F64 ? 32 : 64)), side(multiplier->side),
        lineLength(side + 4), team(kBlockThreads / side),
        square(sharedArray(b, dtype, std::int64_t{side} * lineLength)), factors(sharedArray(b, dtype, side)) {}

  Size emit() {
    return forEachBlock(side, side, [&](const Corner &corner) { emitSquare(corner); });
  }

private:
  SharedTile tileOf(mlir::Value operand, ArrayRef<Val> batch, int across, int along) {
    return multiplier->tileFor(operandOf(operand, batch, across, along));
  }

  Val zeros() const { return b.constant(dtype, 0, {1, side * side / kBlockThreads}); }

  void storeSquare(const Val &sums) const {
    for (int band = 0; band < side / multiplier->bandRows; ++band)
      multiplier->storeBand(band, sums, square + band * multiplier->bandRows * lineLength, lineLength);
    barrier(b);
  }

  Val acrossTeam(Val value, emit::Combiner combine) const {
    value = reduceParts(value, combine);
    for (int distance = 1; distance < team; distance *= 2)
      value = combine(value, shuffleXor(value, distance));
    return value;
  }

  void emitScores(ArrayRef<Val> batch, const Val &firstRow, const Val &firstKey, const Ptr &memory) {
    SharedTile queries = tileOf(scores.getLhs(), batch, m, depth), keys = tileOf(scores.getRhs(), batch, key, depth);
    queries.placeAt(memory);
    keys.placeAt(memory + queries.bytes());
    auto step = [&](const Val &k, ArrayRef<Val> carried) {
      const Val left = queries.fetch(firstRow, k), right = keys.fetch(firstKey, k);
      queries.keep(left);
      keys.keep(right);
      barrier(b);
      const Val sums = multiplier->accumulate(queries, keys, carried[0]);
      barrier(b);
      return Vals{sums};
    };
    storeSquare(b.forLoop(0, length(depth), multiplier->depth, zeros(), step)[0]);
  }

  /// Fills `weights` and `factors`. Takes and gives the highest logit and the total weight of this thread's query.
  Vals emitWeights(ArrayRef<Val> batch, const Val &firstRow, const Val &firstKey, const SharedTile &weights,
                   const Val &highest, const Val &total) {
    const emit::Width width{1, side / team};
    const Val row = threadIndex(b) / team, column = threadIndex(b) % team * width.parts;
    const Ptr own = aligned(square + (row * lineLength + column));
    const emit::Count count = exactDiv(extent(key), side) ? emit::Count() : length(key) - firstKey - column;
    const Val logits = b.ifElse(
        count ? *count > 0 : b.constant(DType::Bool, 1),
        [&] {
          return Vals{
              logitsOf({batch, min(firstRow + row, length(m) - 1), firstKey + column, load(own, width), count})};
        },
        [&] { return Vals{b.constant(dtype, -INFINITY, width)}; })[0];
    // The maximum may miss a NaN, which reaches the total anyway.
    const Val next = max(highest, acrossTeam(logits, [](const Val &x, const Val &y) { return max(x, y); }));
    const Val shift = select(next == -INFINITY, 0, next);
    const Val powers = emit::math::expOfNonPositive(logits - shift),
              factor = emit::math::expOfNonPositive(highest - shift);
    if (weights.hasLinesAlongDepth())
      store(cast(powers, stored), weights.at(row, column));
    else
      for (int i = 0; i < width.parts; ++i)
        store(cast(powers.part(i), stored), weights.at(row, column + i));
    b.ifThen(column == 0, [&] { store(factor, factors + row); });
    return {next, fma(total, factor, acrossTeam(powers, [](const Val &x, const Val &y) { return x + y; }))};
  }

  void emitSquare(const Corner &corner) {
    const auto &[batch, firstRow, firstColumn] = corner;
    SharedTile rows = tileOf(weighted.getRhs(), batch, n, key);
    const OperandMatrix ofWeights{b.scratch(stored), {}, {}, {}, {}, /*runsAlongDepth=*/true};
    SharedTile weights(ofWeights, side, side, multiplier->tileFor(ofWeights).hasLinesAlongDepth());
    // A tile's padding is largest when its lines are short.
    const std::int64_t tileBytes = std::max(multiplier->tileFor(ofWeights).bytes(), rows.bytes());
    const Ptr tiles = sharedArray(b, DType::U8, 2 * tileBytes);
    rows.placeAt(tiles);
    weights.placeAt(sharedArray(b, DType::U8, weights.bytes()));

    auto step = [&](const Val &firstKey, ArrayRef<Val> carried) {
      if (scores)
        emitScores(batch, firstRow, firstKey, tiles);
      Vals next = emitWeights(batch, firstRow, firstKey, weights, carried[0], carried[1]);
      barrier(b);
      const Val scaled = carried[2] * multiplier->loadForOwnRows(factors);
      next.push_back(b.forLoop(0, side, multiplier->depth, scaled, [&](const Val &k, ArrayRef<Val> before) {
        SharedTile part = weights;
        part.placeAt(weights.at(0, k));
        rows.keep(rows.fetch(firstColumn, firstKey + k));
        barrier(b);
        const Val sums = multiplier->accumulate(part, rows, before[0]);
        barrier(b);
        return Vals{sums};
      })[0]);
      return next;
    };
    const Vals last =
        b.forLoop(0, keysToWalk(), side, {b.constant(dtype, -INFINITY), b.constant(dtype, 0), zeros()}, step);
    b.ifThen(threadIndex(b) % team == 0, [&] { store(divisorFor(last[1]), factors + threadIndex(b) / team); });
    storeSquare(last[2]);
    finish(corner, side, side, square, lineLength, factors);
  }

  const std::unique_ptr<Multiplier> multiplier;
  /// `team` threads share a query.
  const int side, lineLength, team;
  /// Scores or results; and for each query, a scale.
  const Ptr square, factors;
};

} // namespace

Size attendInSharedMemory(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                          loops::SweepEmitter &sweeps) {
  return SharedAttention(b, shape, values, sweeps).emit();
}

} // namespace tj::cuda
