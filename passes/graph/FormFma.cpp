// Decides in the graph which products fuse into sums. Were it left to LLVM, two kernels that compute one value could
// round it differently.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

static Operation *fusibleProduct(Operation *sum, int operand) {
  Value value = sum->getOperand(operand);
  Operation *product = ir::definedBy(value, Op::Mul);
  bool hasFma = ir::dtypeOf(value) == DType::F32 || ir::dtypeOf(value) == DType::F64;
  return product && hasFma && value.hasOneUse() && product->getBlock() == sum->getBlock() ? product : nullptr;
}

static Value fuseProduct(Operation *op, const GraphBuilder &build) {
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
