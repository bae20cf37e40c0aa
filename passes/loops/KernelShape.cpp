#include "passes/loops/KernelShape.h"

#include "passes/emit/Memory.h"

using namespace mlir;

namespace tj::loops {

KernelShape::KernelShape(plan::KernelOp kernel, const Target &target) : analysis(*kernel.getBody()) {
  for (auto [index, typical] : llvm::enumerate(kernel.getTypical()))
    estimates.set({Symbol::Kind::Extent, static_cast<std::int32_t>(index)}, typical);
  for (int index = 0; index < static_cast<int>(analysis.extents().size()); ++index)
    laneCounts.push_back(chooseLanes(index, target));
}

double KernelShape::count(const IndexSet &indices) const {
  double product = 1;
  for (int index : indices)
    product *= extent(index);
  return product;
}

int KernelShape::chooseLanes(int index, const Target &target) const {
  int widest = 1;
  bool movesSingly = false;
  for (Operation &op : analysis.block()) {
    if (isa<plan::LoadOp, plan::StoreOp>(op)) {
      const Size stride = analysis.strideOf(&op, index).value_or(0);
      movesSingly |= !stride.isConstant() || !emit::loadsByShuffles(stride.constant(), emit::kShuffledBytes);
    }
    if (!op.getNumResults() || !(analysis.freeIn(&op) | KernelBody::boundBy(&op)).contains(index))
      continue;
    DType dtype = realOf(ir::dtypeOf(op.getResult(0)));
    widest = std::max(widest, byteWidth(workingTypeOf(dtype)));
  }
  int lanes = widest == 1 && movesSingly ? emit::kShuffledBytes : target.vectorBytes / widest;
  // A narrower register that is full needs no mask.
  const Size &length = analysis.extents()[index];
  if (length.isConstant() && length.constant() < lanes)
    return static_cast<int>(llvm::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(length.constant(), 2))));
  return lanes;
}

bool KernelShape::isWorthSharing(const IndexSet &indices, const IndexSet &outer) const {
  constexpr double kManyRows = 16, kLargestStage = 1 << 14;
  return count(analysis.grid() - indices - outer) >= kManyRows && count(indices) <= kLargestStage;
}

} // namespace tj::loops
