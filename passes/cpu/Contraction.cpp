// Brings a contraction into its best form, and picks the kernel for it.
#include "passes/cpu/ContractionKernels.h"

#include "ops/Error.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace tj::cpu {

using namespace emit;

namespace {

bool hasFewElements(const Extent &extent) { return extent.size.isConstant() && extent.size.constant() <= kMaxDotRows; }

/// Shorter sums do not pay for adding up a vector, or for an epilogue on scalars.
bool isDeep(const Contraction &product, const Target &target) {
  return product.k.estimate() >= 2 * std::int64_t{target.lanes(workingTypeOf(product.a.first.dtype))};
}

/// True if all matrices along the last batch axis meet the same `b`, and their rows are evenly spaced.
bool rowsContinueAcrossBatch(const Contraction &product) {
  return !product.batch.empty() && product.b.batchStrides.back() == 0 &&
         (product.m.size == 1 || product.a.batchStrides.back() == product.m.size * product.a.rowStride);
}

/// Makes the last batch axis part of the rows, so that `b` is read or packed once.
ContractionLaunch emitWithLongerRows(Builder &b, Contraction product, SizeEmitter emitSize, Epilogue epilogue) {
  Val rows = emitSize(product.m.size);
  if (product.m.size == 1)
    product.a.rowStride = product.a.batchStrides.back();
  constexpr std::int64_t kLargeEnough = 1 << 20;
  Extent axis = product.batch.back();
  product.m = {axis.size * product.m.size,
               std::min(axis.estimate(), kLargeEnough) * std::min(product.m.estimate(), kLargeEnough)};
  product.batch.pop_back();
  product.a.batchStrides.pop_back();
  product.b.batchStrides.pop_back();
  return emitContraction(b, product, emitSize, [&](const ResultRun &run) {
    Vals batch(run.batch);
    batch.push_back(run.row / rows);
    epilogue({batch, run.row % rows, run.column, run.sums, run.count});
  });
}

/// Computes the transpose of the result, so that a few columns become a few rows.
ContractionLaunch emitTransposed(Builder &b, Contraction product, SizeEmitter emitSize, Epilogue epilogue) {
  std::swap(product.m, product.n);
  std::swap(product.a, product.b);
  std::swap(product.a.rowStride, product.a.columnStride);
  std::swap(product.b.rowStride, product.b.columnStride);
  return emitContraction(b, product, emitSize, [&](const ResultRun &run) {
    Ptr sums = spill(run.sums);
    int total = run.sums.width().total();
    b.forLoop(0, run.count ? min(*run.count, total) : b.index(total), 1,
              [&](const Val &i) { epilogue({run.batch, run.column + i, run.row, load(sums + i), {}}); });
  });
}

ContractionValues emitValues(const Contraction &product, SizeEmitter emitSize) {
  auto side = [&](const Matrices &matrices) {
    return ContractionValues::Side{matrices.first, llvm::map_to_vector<4>(matrices.batchStrides, emitSize),
                                   emitSize(matrices.rowStride), emitSize(matrices.columnStride)};
  };
  Vals batch = llvm::map_to_vector<4>(product.batch, [&](const Extent &axis) { return emitSize(axis.size); });
  return {batch,           emitSize(product.m.size), emitSize(product.n.size), emitSize(product.k.size),
          side(product.a), side(product.b)};
}

} // namespace

Ptr ContractionValues::Side::matrixAt(llvm::ArrayRef<Val> batchIndices) const {
  Ptr matrix = first;
  for (auto [index, stride] : llvm::zip_equal(batchIndices, batchStrides))
    matrix = matrix + index * stride;
  return matrix;
}

Vals ContractionValues::batchIndices(Val place) const {
  Vals indices(batch.size());
  for (std::size_t axis = batch.size(); axis-- > 1;) {
    indices[axis] = place % batch[axis];
    place = place / batch[axis];
  }
  if (!indices.empty())
    indices[0] = place;
  return indices;
}

Size batchCount(const Contraction &product) {
  Size count = 1;
  for (const Extent &axis : product.batch)
    count = count * axis.size;
  return count;
}

ContractionLaunch emitContraction(Builder &b, const Contraction &product, SizeEmitter emitSize, Epilogue epilogue) {
  if (product.a.first.dtype != product.b.first.dtype && !product.isBPacked)
    throw Error(ErrorKind::Value, "narrow weights must be packed; run tj-prepare-weights first");
  if (batchCount(product) * product.m.size * product.n.size == 0)
    return {0, 0, 1, 0};
  auto valueOf = [&](const Size &size) { return size.isConstant() ? b.index(size.constant()) : emitSize(size); };
  if (product.windows && product.windows->winogradSide)
    return emitWinogradContraction(b, product, emitValues(product, valueOf), valueOf, epilogue);
  if (product.windows)
    return emitTiledContraction(b, product, emitValues(product, valueOf), epilogue);
  if (rowsContinueAcrossBatch(product))
    return emitWithLongerRows(b, product, valueOf, epilogue);

  bool isLiveAndDeep = !product.isBPacked && isDeep(product, b.target());
  bool isTall = !hasFewElements(product.m) || product.m.estimate() > product.n.estimate();
  if (isLiveAndDeep && hasFewElements(product.n) && isTall)
    return emitTransposed(b, product, valueOf, epilogue);

  // With one column there is nothing for a vector to run along but k, whatever its stride.
  bool usesDots = isLiveAndDeep && hasFewElements(product.m) && (product.b.rowStride == 1 || product.n.size == 1);
  return (usesDots ? emitDotContraction : emitTiledContraction)(b, product, emitValues(product, valueOf), epilogue);
}

} // namespace tj::cpu
