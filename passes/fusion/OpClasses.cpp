#include "passes/fusion/OpClasses.h"

#include "ops/Window.h"

using namespace mlir;

namespace tj {

bool isContraction(Operation *op) {
  if (!isa<ir::MatmulOp, ir::ConvOp, ir::WinogradConvOp>(op))
    return isa<ir::AttendOp, ir::ConvGradientOp, ir::ScaledMatmulOp>(op);
  const DType dtype = ir::dtypeOf(op->getOperand(1));
  return (isFloat(dtype) || dtype != ir::dtypeOf(op->getOperand(0))) && suitsTiles(op);
}

bool suitsTiles(Operation *op) {
  const Shape &right = ir::shapeOf(op->getOperand(1));
  if (right.back() == 1)
    return false;
  // With one channel in each of several groups, vectors are better off running along the groups.
  const Size &channels = ir::shapeOf(op->getOperand(0)).back();
  return isa<ir::MatmulOp>(op) || (channels != 0 && (right[0] == 1 || right[0] != channels));
}

bool hasPackedOperand(Operation *op) {
  return isa<ir::WinogradConvOp>(op) ||
         (isa<ir::MatmulOp, ir::ScaledMatmulOp, ir::ConvOp>(op) && (ir::attrsOf(op).bits & ir::kPackedMatrix));
}

bool hasOwnLoops(Operation *op) {
  return isa<ir::MatmulOp, ir::ScaledMatmulOp, ir::AttendOp>(op) || hasWindows(*ir::primitiveOf(op));
}

bool isUpdate(Operation *op) { return isa_and_nonnull<ir::UpdateSliceOp>(op) || ir::kindOf(op) == OpKind::Scatter; }

bool isSolitary(Operation *op) {
  return isUpdate(op) || ir::kindOf(op) == OpKind::Scan || ir::kindOf(op) == OpKind::Routine;
}

} // namespace tj
