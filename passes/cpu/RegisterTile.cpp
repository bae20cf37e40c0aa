// The multiply-add loop of a register tile.
#include "passes/cpu/RegisterTile.h"

#include "passes/emit/Dots.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;

namespace {

void emitStep(const RegisterTile &tile, ArrayRef<Ptr> rows, ArrayRef<Ptr> columns, Vals &sums) {
  const int lanes = sums[0].lanes();
  const Val right = join(llvm::map_to_vector(columns, [&](const Ptr &column) {
    return tile.terms == Terms::Bytes ? asShorts(load(column.as(DType::I8), {2 * lanes, 2})) : load(column, {lanes});
  }));
  auto forEachRow = [&](auto add) {
    for (auto [row, sum] : llvm::zip_equal(rows, sums))
      sum = add(row, sum);
  };
  switch (tile.terms) {
  case Terms::Bytes:
    return forEachRow([&](const Ptr &row, const Val &sum) {
      return sum + shortDots(repeatPair(load(row.as(DType::I64)), lanes), right);
    });
  case Terms::ByteDots:
    return forEachRow(
        [&](const Ptr &row, const Val &sum) { return addByteDots(sum, load(row.as(DType::I32)), right); });
  case Terms::SmallBytes:
    return forEachRow(
        [&](const Ptr &row, const Val &sum) { return sum + smallByteDots(load(row.as(DType::I32)), right); });
  case Terms::BfloatDots:
    return forEachRow(
        [&](const Ptr &row, const Val &sum) { return addBfloatDots(sum, load(row.as(DType::I32)), right); });
  default:
    for (int term = 0; term < termsPerStep(tile.terms); ++term) {
      const Val factors = termOf(right, tile.terms, term, sums[0].dtype());
      forEachRow([&](const Ptr &row, const Val &sum) {
        return fma(cast(load(row + term * tile.rowStep), sum.dtype()), factors, sum);
      });
    }
  }
}

/// `steps` consecutive steps from `k`.
Vals emitSteps(const RegisterTile &tile, const Val &k, int steps, ArrayRef<Val> before) {
  auto advanced = [](ArrayRef<Ptr> pointers, const Val &offset) {
    return llvm::map_to_vector(pointers, [&](const Ptr &pointer) { return pointer + offset; });
  };
  const Val rowStep = tile.rowStep * termsPerStep(tile.terms);
  const auto rows = advanced(tile.rows, k * rowStep), columns = advanced(tile.columns, k * tile.columnStep);
  Vals sums(before);
  for (int step = 0; step < steps; ++step)
    emitStep(tile, advanced(rows, step * rowStep), advanced(columns, step * tile.columnStep), sums);
  return sums;
}

Vals emitLoops(const RegisterTile &tile, const Val &depth, bool isDepthAligned, ArrayRef<Val> sums) {
  Builder &b = depth.builder();
  Val whole = isDepthAligned ? depth : depth & -tile.unroll;
  Vals results = b.forLoop(0, whole, tile.unroll, sums, [&](const Val &k, ArrayRef<Val> before) {
    for (const RegisterTile::Stream &stream : tile.upcoming)
      prefetch(stream.first + k * stream.step, 2);
    return emitSteps(tile, k, tile.unroll, before);
  });
  if (isDepthAligned || tile.unroll == 1)
    return results;
  return b.forLoop(whole, depth, 1, results,
                   [&](const Val &k, ArrayRef<Val> before) { return emitSteps(tile, k, 1, before); });
}

/// Each column has had two lanes, of two registers.
Val addNeighbours(const Val &halves) {
  auto lanesFrom = [&](int first) {
    return llvm::map_to_vector(llvm::seq(halves.lanes()), [&](int lane) { return std::int64_t{2} * lane + first; });
  };
  Vals parts;
  for (int part = 0; part < halves.numParts(); part += 2) {
    const Val low = halves.part(part), high = halves.part(part + 1);
    parts.push_back(pickLanes(low, high, lanesFrom(0)) + pickLanes(low, high, lanesFrom(1)));
  }
  return join(parts);
}

} // namespace

RegisterTile RegisterTile::from(const Val &step) const {
  RegisterTile later = *this;
  for (Ptr &row : later.rows)
    row = row + step * termsPerStep(terms) * rowStep;
  for (Ptr &column : later.columns)
    column = column + step * columnStep;
  for (Stream &stream : later.upcoming)
    stream.first = stream.first + step * stream.step;
  return later;
}

Val termOf(const Val &loaded, Terms terms, int term, DType dtype) {
  if (terms == Terms::Bfloats)
    return bfloatIn(loaded, term == 1);
  if (terms == Terms::Nibbles)
    return cast(term == 1 ? cast(loaded, DType::I32) >> 4 : cast(loaded, DType::I32) << 28 >> 28, dtype);
  return cast(loaded, dtype);
}

Vals accumulateTile(const RegisterTile &tile, const Val &depth, bool isDepthAligned, ArrayRef<Val> sums) {
  if (tile.terms != Terms::Bytes)
    return emitLoops(tile, depth, isDepthAligned, sums);
  const Val zero = depth.builder().constant(DType::I32, 0, {sums[0].lanes(), 2 * sums[0].numParts()});
  Vals results = emitLoops(tile, depth, isDepthAligned, Vals(sums.size(), zero));
  for (auto [result, sum] : llvm::zip_equal(results, sums))
    result = sum + addNeighbours(result);
  return results;
}

} // namespace tj::cpu
