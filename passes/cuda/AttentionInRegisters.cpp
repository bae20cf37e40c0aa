// Attention in 16 bits. Each warp has 16 queries, and the block walks the keys a tile at a time. Scores leave the
// tensor cores laid out as those want the rows of the next product, so they become weights without leaving their
// registers.
#include "passes/cuda/AttentionEmitter.h"
#include "passes/cuda/TensorCores.h"
#include "passes/emit/Elementwise.h"

#include <cmath>
#include <numbers>

namespace tj::cuda {
namespace {

using emit::Ptr;
using emit::Val;
using emit::Vals;
using llvm::ArrayRef;
using Sums = llvm::SmallVector<mlir::Value>;

constexpr int kQueries = kBlockThreads / kWarpThreads * kMmaRows, kKeys = 64;
/// Longer ones would not fit in a thread's registers.
constexpr int kLongestHead = 128;
/// Of the results that pass through shared memory at once.
constexpr int kMostStagedColumns = 64;

/// So that each thread has a run of every tile to fetch.
int paddedLength(const Size &length) {
  return std::max<int>(static_cast<int>(llvm::PowerOf2Ceil(length.constant())),
                       kBlockThreads * kAccessBytes / 2 / kKeys);
}

class RegisterAttention : AttentionEmitter {
public:
  RegisterAttention(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                    loops::SweepEmitter &sweeps)
      : AttentionEmitter(b, shape, values, sweeps), cores(b, stored), steps(paddedLength(extent(depth))),
        columns(paddedLength(extent(n))) {}

  Size emit() {
    // With short heads two blocks fit a multiprocessor, and one computes while the other waits.
    if (std::max(steps, columns) <= kLongestHead / 2)
      tellAssembler(b, "minctasm", 2);
    return forEachBlock(kQueries, columns, [&](const Corner &corner) { emitBlock(corner); });
  }

private:
  /// For each of a thread's two queries. The total is of the thread's own keys only.
  struct Running {
    Val highest, total;
  };

  Val warpRow() const { return threadIndex(b) / kWarpThreads * kMmaRows; }
  Val ownRow(int lower) const { return warpRow() + cores.lane() / 4 + lower * kMmaRows / 2; }
  Val ownColumn() const { return cores.lane() % 4 * 2; }
  Sums zeros(int length) const { return Sums(length / 2, b.constant(dtype, 0).parts()[0]); }

  /// The sums of one of the thread's rows, in its even or its odd columns.
  Val pick(ArrayRef<mlir::Value> sums, int lower, int odd) const {
    Sums picked;
    for (std::size_t i = 2 * lower + odd; i < sums.size(); i += 4)
      picked.push_back(sums[i]);
    return {b, dtype, picked};
  }
  static void put(Sums &sums, int lower, int odd, const Val &picked) {
    for (auto [piece, part] : llvm::enumerate(picked.parts()))
      sums[4 * piece + std::size_t{2} * lower + odd] = part;
  }
  static Val acrossRow(const Val &own, emit::Combiner combine) {
    const Val pair = combine(own, shuffleXor(own, 1));
    return combine(pair, shuffleXor(pair, 2));
  }

  /// The hardware's own is good to 22 bits, of which a weight keeps 11.
  Val roughExp(const Val &x) const {
    return b.map(dtype, {x * std::numbers::log2e}, [&](mlir::Type type, ArrayRef<mlir::Value> operands) {
      return callIntrinsic(b, "ex2.approx.ftz", type, operands);
    });
  }

  void multiply(Sums &sums, const Fragments &rows, const SharedTile &tile, int k) const {
    for (int piece = 0; piece < std::ssize(sums) / 4; piece += 2) {
      const Fragments pair = cores.load(tile, b.index(std::int64_t{piece} * kMmaColumns), k);
      for (int half = 0; half < 2; ++half)
        cores.accumulate(llvm::MutableArrayRef(sums).slice(std::size_t{4} * (piece + half), 4), rows, pair, half);
    }
  }

  /// Turns one row's scores into weights, and scales down its sums so far if the highest logit rises.
  Running weigh(const Corner &corner, const Val &firstKey, int lower, const Running &before, Sums &weights,
                Sums &sums) {
    auto larger = [&](const Val &x, const Val &y) { return emit::emitPointwise(b, Op::Max, {x, y}, dtype); };
    const Val row = min(corner.row + ownRow(lower), length(m) - 1);
    Vals logits;
    for (int odd = 0; odd < 2; ++odd) {
      const Val first = firstKey + ownColumn() + odd;
      const emit::Count count =
          exactDiv(extent(key), kKeys) ? emit::Count() : ceilDiv(max(length(key) - first, 0), kMmaColumns);
      logits.push_back(logitsOf({corner.batch, row, first, pick(weights, lower, odd), count, 1, kMmaColumns}));
    }
    const Val highest = larger(before.highest, acrossRow(reduceParts(join(logits), larger), larger));
    const Val shift = select(highest == -INFINITY, 0, highest), factor = roughExp(before.highest - shift);
    Val total = before.total * factor;
    for (int odd = 0; odd < 2; ++odd) {
      const Val powers = roughExp(logits[odd] - shift);
      total = total + reduceParts(powers, std::plus<>());
      put(weights, lower, odd, powers);
      put(sums, lower, odd, pick(sums, lower, odd) * factor);
    }
    return {highest, total};
  }

  void emitBlock(const Corner &corner) {
    auto tileOf = [&](mlir::Value operand, int across, int along, int outer, int deep) {
      const OperandMatrix matrix = operandOf(operand, corner.batch, across, along);
      return SharedTile(matrix, outer, deep, matrix.runsAlongDepth);
    };
    SharedTile queries = tileOf(scores.getLhs(), m, depth, kQueries, steps),
               keys = tileOf(scores.getRhs(), key, depth, kKeys, steps),
               rows = tileOf(weighted.getRhs(), n, key, columns, kKeys);
    const int staged = std::min(columns, kMostStagedColumns), lineLength = staged + 8;
    const Ptr shared = sharedArray(b, DType::U8,
                                   std::max({queries.bytes(), keys.bytes() + rows.bytes(),
                                             std::int64_t{kQueries} * lineLength * byteWidth(dtype)}));
    queries.placeAt(shared);
    keys.placeAt(shared);
    rows.placeAt(shared + keys.bytes());

    auto fetch = [&](const Val &firstKey) {
      return Vals{keys.fetch(firstKey, b.index(0)), rows.fetch(b.index(0), firstKey)};
    };
    const Val ownQueries = queries.fetch(corner.row, b.index(0));
    Vals state = fetch(b.index(0));
    queries.keep(ownQueries);
    barrier(b);
    std::vector<Fragments> asked;
    for (int k = 0; k < steps; k += cores.step())
      asked.push_back(cores.load(queries, warpRow(), k));
    barrier(b);

    // The next two tiles, the sums, and then what is `Running` for each query.
    state.append({Val(b, dtype, zeros(columns)), b.constant(dtype, -INFINITY, {1, 2}), b.constant(dtype, 0, {1, 2})});
    state = b.forLoop(0, keysToWalk(), kKeys, state, [&](const Val &firstKey, ArrayRef<Val> carried) {
      keys.keep(carried[0]);
      rows.keep(carried[1]);
      barrier(b);
      Vals next = fetch(firstKey + kKeys);
      Sums weights = zeros(kKeys), sums(carried[2].parts());
      for (auto [number, fragments] : llvm::enumerate(asked))
        multiply(weights, fragments, keys, static_cast<int>(number) * cores.step());
      auto advance = [&](int lower) {
        return weigh(corner, firstKey, lower, {carried[3].part(lower), carried[4].part(lower)}, weights, sums);
      };
      const Running upper = advance(0), lower = advance(1);
      for (int k = 0; k < kKeys; k += cores.step())
        multiply(sums, cores.asRows({b, dtype, ArrayRef(weights).slice(k / 2, cores.step() / 2)}), rows, k);
      barrier(b);
      next.append(
          {Val(b, dtype, sums), emit::join({upper.highest, lower.highest}), emit::join({upper.total, lower.total})});
      return next;
    });

    const Ptr divisors = sharedArray(b, dtype, kQueries);
    for (int lower = 0; lower < 2; ++lower) {
      const Val total = acrossRow(state[4].part(lower), std::plus<>());
      b.ifThen(ownColumn() == 0, [&] { store(divisorFor(total), divisors + ownRow(lower)); });
    }
    for (int first = 0; first < columns; first += staged) {
      for (int column = 0; column < staged; column += kMmaColumns)
        for (int lower = 0; lower < 2; ++lower)
          store(Val(b, dtype, state[2].parts().slice((first + column) / 2 + 2 * lower, 2)),
                aligned(shared.as(dtype) + (ownRow(lower) * lineLength + ownColumn()) + column));
      barrier(b);
      finish({corner.batch, corner.row, b.index(first)}, kQueries, staged, shared.as(dtype), lineLength, divisors);
    }
  }

  const TensorCores cores;
  /// The depth and the length of the values, padded with zeros.
  const int steps, columns;
};

} // namespace

bool fitsRegisters(const KernelBody &body) {
  plan::ContractOp weighted = body.contraction(), scores = *body.block().getOps<plan::ContractOp>().begin();
  auto isShort = [&](int index) {
    const Size &length = body.extents()[index];
    return length.isConstant() && length.constant() > 0 && length.constant() <= kLongestHead;
  };
  const DType stored = ir::dtypeOf(weighted.getRhs());
  return scores != weighted && isHalf(stored) && ir::dtypeOf(scores.getLhs()) == stored &&
         isShort(body.rowIndex() + 1) && isShort(body.rowIndex() + 3);
}

Size attendInRegisters(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                       loops::SweepEmitter &sweeps) {
  return RegisterAttention(b, shape, values, sweeps).emit();
}

} // namespace tj::cuda
