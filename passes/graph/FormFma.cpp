// Decides in the graph which products fuse into sums. Were it left to LLVM, two kernels that compute one value could
// round it differently.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

static bool hasFma(DType dtype) { return dtype == DType::F32 || dtype == DType::F64; }

static Operation *fusibleProduct(Operation *sum, int operand) {
  Value value = sum->getOperand(operand);
  Operation *product = ir::definedBy(value, Op::Mul);
  return product && hasFma(ir::dtypeOf(value)) && value.hasOneUse() && product->getBlock() == sum->getBlock() ? product
                                                                                                              : nullptr;
}

/// A matmul reads its operands from memory. With a vector it reads each element once, so a matrix that is computed just
/// for it, as in `(a * A) @ x`, is better computed inside a sum.
static Value expandMatrixTimesVector(Operation *op, const GraphBuilder &build) {
  const TensorType &type = ir::typeOf(op->getResult(0));
  const std::int64_t rank = type.rank();
  const bool isMatrixFirst = type.shape[rank - 1] == 1;
  Value matrix = op->getOperand(!isMatrixFirst), vector = op->getOperand(isMatrixFirst), source = matrix;
  while (source.hasOneUse() && ir::kindOf(source.getDefiningOp()) == OpKind::View)
    source = source.getDefiningOp()->getOperand(0);
  if ((!isMatrixFirst && type.shape[rank - 2] != 1) || !source.hasOneUse() ||
      !ir::isPointwise(source.getDefiningOp()) || !hasFma(type.dtype))
    return {};
  Shape turned = ir::shapeOf(vector);
  std::swap(turned[rank - 1], turned[rank - 2]);
  Value factors = build.view(Op::Broadcast, build.view(Op::Reshape, vector, turned), ir::shapeOf(matrix));
  Value sum = build(Op::ReduceSum, build(Op::Mul, {matrix, factors}),
                    {.axes = {isMatrixFirst ? rank - 1 : rank - 2}, .bits = ir::kSumOfProducts});
  return build.view(Op::Reshape, sum, type.shape);
}

static Value fuseProduct(Operation *op, const GraphBuilder &build) {
  if (isa<ir::MatmulOp>(op))
    return expandMatrixTimesVector(op, build);
  if (isa<ir::ReduceSumOp>(op) && fusibleProduct(op, 0))
    return build(Op::ReduceSum, op->getOperands(), {.axes = ir::attrsOf(op).axes, .bits = ir::kSumOfProducts});
  if (!isa<ir::AddOp, ir::SubOp>(op))
    return {};
  for (int side : {1, 0}) {
    Operation *product = fusibleProduct(op, side);
    if (!product)
      continue;
    Value factor = product->getOperand(0), addend = op->getOperand(1 - side);
    if (isa<ir::SubOp>(op)) {
      Value &subtracted = side == 1 ? factor : addend;
      subtracted = build(Op::Neg, subtracted);
    }
    return build(Op::Fma, {factor, product->getOperand(1), addend});
  }
  return {};
}

void formFma(ModuleOp module, const PassOptions &) {
  for (Operation *op : unfusedPrimitives(module)) {
    OpBuilder builder(op);
    if (Value fused = fuseProduct(op, GraphBuilder(builder, op->getLoc()))) {
      op->getResult(0).replaceAllUsesWith(fused);
      eraseIfDead(op->getResult(0));
    }
  }
}

} // namespace tj
