// A contraction with a few rows, as dot products: each column of the right-hand matrix is read once, in place.
#include "passes/cpu/ContractionKernels.h"

#include <bit>

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;

namespace {

/// Two multiply-add units with a latency of 4 need this many independent sums.
constexpr unsigned kAccumulators = 8;
/// More streams than this gain nothing, and take registers for their addresses.
constexpr int kMaxColumns = 4;
/// An accumulator is added to its total after this many terms, which bounds the rounding error.
constexpr int kTermsPerBlock = 256;

/// The dot product of each row with each column, row by row, as scalars.
Vals emitDots(Builder &b, const ContractionValues &in, ArrayRef<Ptr> rows, ArrayRef<Ptr> columns) {
  DType dtype = workingTypeOf(rows[0].dtype);
  auto pairs = static_cast<unsigned>(rows.size() * columns.size());
  Width width{b.target().lanes(dtype), static_cast<int>(std::bit_floor(std::clamp(kAccumulators / pairs, 1U, 4U)))};
  auto add = [](const Val &x, const Val &y) { return x + y; };

  auto accumulate = [&](const Val &k, ArrayRef<Val> sums, const Count &count) {
    auto read = [&](const Ptr &start, const Val &stride) {
      return cast(loadStrided(start + k * stride, stride, sums[0].width(), count), dtype);
    };
    Vals right, next;
    for (const Ptr &column : columns)
      right.push_back(read(column, in.b.rowStride));
    for (const Ptr &row : rows) {
      Val left = read(row, in.a.columnStride);
      for (const Val &factor : right)
        next.push_back(fma(left, factor, sums[next.size()]));
    }
    return next;
  };

  Val whole = in.k & -width.total();
  int blockDepth = kTermsPerBlock * width.total();
  Vals totals(pairs, b.constant(dtype, 0, {width.lanes}));
  totals = b.forLoop(0, whole, blockDepth, totals, [&](const Val &first, ArrayRef<Val> before) {
    Vals sums =
        b.forLoop(first, min(first + blockDepth, whole), width.total(), Vals(pairs, b.constant(dtype, 0, width)),
                  [&](const Val &k, ArrayRef<Val> partial) { return accumulate(k, partial, {}); });
    for (auto [sum, total] : llvm::zip_equal(sums, before))
      sum = total + reduceParts(sum, add);
    return sums;
  });
  totals = b.forLoop(whole, in.k, width.lanes, totals,
                     [&](const Val &k, ArrayRef<Val> partial) { return accumulate(k, partial, in.k - k); });
  for (Val &total : totals)
    total = reduce(total, add);
  return totals;
}

} // namespace

ContractionLaunch emitDotContraction(Builder &b, const Contraction &product, const ContractionValues &in,
                                     Epilogue epilogue) {
  DType dtype = workingTypeOf(in.a.first.dtype);
  int rows = static_cast<int>(product.m.size.constant());
  // A task is one vector of columns, done in groups that share their loads of the rows.
  int lanes = product.n.size == 1 ? 1 : b.target().lanes(dtype);
  int group = std::min({lanes, kMaxColumns, static_cast<int>(std::bit_floor(kAccumulators / rows))});
  Val tasksPerMatrix = ceilDiv(in.n, lanes);
  Ptr results = spill(b.constant(dtype, 0, {lanes, rows}));

  b.forLoop(b.begin(), b.end(), 1, [&](const Val &task) {
    Vals batch = in.batchIndices(task / tasksPerMatrix);
    Val firstColumn = task % tasksPerMatrix * lanes;
    Val count = exactDiv(product.n.size, lanes) ? b.index(lanes) : min(in.n - firstColumn, lanes);
    Ptr left = in.a.matrixAt(batch), right = in.b.matrixAt(batch);
    b.forLoop(0, count, group, [&](const Val &offset) {
      llvm::SmallVector<Ptr> rowStarts, columnStarts;
      for (int row = 0; row < rows; ++row)
        rowStarts.push_back(left + row * in.a.rowStride);
      for (int column = 0; column < group; ++column)
        columnStarts.push_back(right + min(firstColumn + offset + column, in.n - 1) * in.b.columnStride);
      Vals dots = emitDots(b, in, rowStarts, columnStarts);
      for (int i = 0; i < rows * group; ++i)
        store(dots[i], results + offset + (i / group * lanes + i % group));
    });
    b.forLoop(0, rows, 1, [&](const Val &row) {
      epilogue({batch, row, firstColumn, load(results + row * lanes, {lanes}),
                count.constantInt() == lanes ? Count() : count});
    });
  });

  Size matrices = batchCount(product);
  Size vectorsPerColumn = ceilDiv(product.k.size, b.target().lanes(dtype));
  return {matrices * ceilDiv(product.n.size, lanes), matrices * product.n.size * (vectorsPerColumn + 4) * (rows + 1), 1,
          0};
}

} // namespace tj::cpu
