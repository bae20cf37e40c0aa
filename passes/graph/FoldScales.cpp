// Batch norm with fixed statistics, however it is written, scales and shifts each channel. After a convolution or a
// matmul with known weights, the scale goes into a copy of those, and all shifts become one. Narrow weights cannot
// take a scale, so there all scales become one too.
#include "passes/Passes.h"
#include "passes/graph/KnownValues.h"
#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

namespace {
struct Step {
  Operation *op;
  Value channels;
};
} // namespace

/// Those that lead from `product` to the last scaling, and the shifts after that.
static SmallVector<Step> findSteps(Value product, const KnownValues &known) {
  SmallVector<Step> steps;
  for (Value value = product; value.hasOneUse(); value = steps.back().op->getResult(0)) {
    Operation *op = *value.user_begin();
    const bool isFirst = op->getOperand(0) == value;
    if (!(isa<ir::AddOp, ir::MulOp>(op) || (isFirst && isa<ir::SubOp, ir::DivOp>(op))) ||
        op->getBlock() != product.getParentBlock())
      break;
    Value channels = knownRow(op->getOperand(isFirst), known);
    if (!channels)
      break;
    steps.push_back({op, channels});
  }
  if (llvm::none_of(steps, [](const Step &step) { return isa<ir::MulOp, ir::DivOp>(step.op); }))
    steps.clear();
  return steps;
}

static void fold(Operation *product, ArrayRef<Step> steps, bool takesScale) {
  OpBuilder builder(steps.back().op);
  GraphBuilder build(builder, product->getLoc());
  const TensorType &type = ir::typeOf(product->getResult(0));
  Value weight =
      takesScale
          ? product->getOperand(1)
          : build(Op::Constant, {},
                  {.type = {type.dtype, {1, type.shape.back()}}, .bits = Scalar::fromDouble(type.dtype, 1).bits});
  Value shift;
  const Shape &shape = ir::shapeOf(weight);
  Shape oneRow = shape;
  oneRow.end()[-2] = 1;
  for (const auto &[op, channels] : steps) {
    const Op primitive = *ir::primitiveOf(op);
    Value flat = build.view(Op::Reshape, channels, {type.shape.back()});
    if (isa<ir::MulOp, ir::DivOp>(op))
      weight = build(primitive, {weight, build.view(Op::Broadcast, build.view(Op::Reshape, flat, oneRow), shape)});
    if (shift)
      shift = build(primitive, {shift, flat});
    else if (isa<ir::AddOp, ir::SubOp>(op))
      shift = primitive == Op::Add ? flat : build(Op::Neg, flat);
  }
  Value result, last = steps.back().op->getResult(0);
  if (takesScale) {
    Operation *scaled = builder.clone(*product);
    scaled->setOperand(1, weight);
    result = scaled->getResult(0);
  } else {
    result = build(Op::Mul, {product->getResult(0), build.view(Op::Broadcast, weight, type.shape)});
  }
  if (shift)
    result = GraphBuilder(builder, last.getLoc())(Op::Add, {result, build.view(Op::Broadcast, shift, type.shape)});
  last.replaceAllUsesWith(result);
  eraseIfDead(last);
}

/// The op that turns a product into floats, or the last on its way there.
static Operation *lastInIntegers(Operation *op) {
  while (!isFloat(ir::dtypeOf(op->getResult(0))) && op->hasOneUse() && ir::isPointwise(*op->user_begin()))
    op = *op->user_begin();
  return op;
}

void foldScales(ModuleOp module, const PassOptions &) {
  ir::GraphOp main = mainWithWeights(module);
  if (!main)
    return;
  const KnownValues known = findKnownValues(main);
  std::vector<std::tuple<Operation *, SmallVector<Step>, bool>> folds;
  for (Operation *op : unfusedPrimitives(main)) {
    if (!isa<ir::ConvOp>(op) && !(isa<ir::MatmulOp>(op) && ir::typeOf(op->getResult(0)).rank() == 2))
      continue;
    const bool takesScale = ir::dtypeOf(op->getOperand(0)) == ir::dtypeOf(op->getOperand(1));
    if (known.lookup(op->getOperand(1)) == 0 || known.contains(op->getResult(0)))
      continue;
    Operation *last = takesScale ? op : lastInIntegers(op);
    // In 16 bits, rounding the weights again would cost too much accuracy.
    const DType dtype = ir::dtypeOf(last->getResult(0));
    if (isFloat(dtype) && !isHalf(dtype))
      if (SmallVector<Step> steps = findSteps(last->getResult(0), known); steps.size() > (takesScale ? 0 : 1))
        folds.emplace_back(last, std::move(steps), takesScale);
  }
  for (const auto &[product, steps, takesScale] : folds)
    fold(product, steps, takesScale);
}

} // namespace tj
