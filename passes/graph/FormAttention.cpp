// Turns a matmul of a softmax into `tj.attend`. That is all there is to recognize: fusion then takes the product of
// queries and keys into the same kernel, with whatever scale, bias or mask lies between.
#include "passes/Passes.h"
#include "passes/fusion/Indexing.h"
#include "passes/fusion/OpClasses.h"
#include "passes/graph/Rewrite.h"

#include <cmath>

using namespace mlir;

namespace tj {

/// With fewer queries the scores are small, and packing the keys would take longer than multiplying them.
constexpr std::int64_t kFewestQueries = 5;

static Operation *onlyFor(Value value, Op op) { return value.hasOneUse() ? ir::definedBy(value, op) : nullptr; }

/// True if `spread` repeats that reduction of each row of `rows` along the row.
static bool spreadsOverRows(Value spread, Op reduction, Value rows) {
  Operation *broadcast = ir::definedBy(spread, Op::Broadcast);
  Operation *reduce = broadcast ? ir::definedBy(belowReshapes(broadcast->getOperand(0)), reduction) : nullptr;
  Shape column = ir::shapeOf(rows);
  column.back() = 1;
  return reduce && reduce->getOperand(0) == rows && ir::shapeOf(broadcast->getOperand(0)) == column &&
         ir::attrsOf(reduce).axes == std::vector<std::int64_t>{std::ssize(column) - 1};
}

/// The x of `exp(x - max(x)) / sum(exp(x - max(x)))`.
static Value operandOfSoftmax(Value weights) {
  Operation *quotient = ir::definedBy(weights, Op::Div);
  Operation *exp = quotient ? ir::definedBy(quotient->getOperand(0), Op::Exp) : nullptr;
  Operation *shifted = exp ? onlyFor(exp->getOperand(0), Op::Sub) : nullptr;
  const bool matches = shifted && exp->getResult(0).hasNUses(2) &&
                       spreadsOverRows(quotient->getOperand(1), Op::ReduceSum, exp->getResult(0)) &&
                       spreadsOverRows(shifted->getOperand(1), Op::ReduceMax, shifted->getOperand(0));
  return matches ? shifted->getOperand(0) : Value();
}

/// The x of `where(x != x, 0, x)`.
static Value operandOfNanToZero(Value value) {
  Operation *select = onlyFor(value, Op::Select);
  Operation *test = select ? onlyFor(select->getOperand(0), Op::Ne) : nullptr;
  Value kept = test ? select->getOperand(2) : Value();
  const bool matches = test && test->getOperand(0) == kept && test->getOperand(1) == kept && kept.hasNUses(3) &&
                       ir::constantOf(select->getOperand(1)) == Scalar{ir::dtypeOf(kept), 0};
  return matches ? kept : Value();
}

static Value belowRowPreserving(Value value) {
  for (Operation *op; value.hasOneUse() && isa_and_nonnull<ir::ReshapeOp, ir::CastOp>(op = value.getDefiningOp());) {
    const TensorType &source = ir::typeOf(op->getOperand(0));
    if (source.rank() == 0 || source.shape.back() != ir::shapeOf(value).back() || !isFloat(source.dtype) ||
        byteWidth(source.dtype) < byteWidth(ir::dtypeOf(value)))
      break;
    value = op->getOperand(0);
  }
  return value;
}

/// Finds the product of queries and keys, within a few steps of the logits.
static Operation *findScores(Value value, int steps) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<ir::MatmulOp>(op))
    return op;
  if (steps > 0 && (ir::isPointwise(op) || isa_and_nonnull<ir::ReshapeOp>(op)))
    for (Value operand : op->getOperands())
      if (Operation *scores = findScores(operand, steps - 1))
        return scores;
  return nullptr;
}

/// A scale of the queries or the keys costs a kernel, and one of the scores next to nothing.
static void scaleScoresInstead(Operation *scores, int side) {
  OpOperand *scaled = &scores->getOpOperand(side);
  while (scaled->get().hasOneUse() && ir::kindOf(scaled->get().getDefiningOp()) == OpKind::View)
    scaled = &scaled->get().getDefiningOp()->getOpOperand(0);
  Operation *scaling = scaled->get().getDefiningOp();
  if (!isa_and_nonnull<ir::MulOp, ir::DivOp>(scaling) || !scaling->hasOneUse())
    return;
  const int factorSide = isa<ir::MulOp>(scaling) && ir::constantOf(scaling->getOperand(0)) ? 0 : 1;
  const std::optional<Scalar> factor = ir::constantOf(scaling->getOperand(factorSide));
  // Only so near to 1 that the scores cannot come to overflow.
  if (!factor || !(std::abs(std::log2(std::abs(factor->toDouble()))) <= 8))
    return;
  scaled->set(scaling->getOperand(1 - factorSide));
  OpBuilder builder(scores->getContext());
  builder.setInsertionPointAfter(scores);
  GraphBuilder build(builder, scaling->getLoc());
  Value product = scores->getResult(0);
  Value result = build(*ir::primitiveOf(scaling), {product, build.constantLike(product, factor->toDouble())});
  product.replaceAllUsesExcept(result, result.getDefiningOp());
  eraseIfDead(scaling->getResult(0));
}

static void form(Operation *product) {
  const auto &[dtype, shape] = ir::typeOf(product->getOperand(0));
  auto isBelow = [](const Size &size, std::int64_t limit) { return size.isConstant() && size.constant() < limit; };
  if (!isContraction(product) || isBelow(shape.end()[-2], kFewestQueries) || isBelow(shape.back(), 2))
    return;
  Value weights = belowRowPreserving(product->getOperand(0));
  Value withNan = operandOfNanToZero(weights);
  if (Operation *rounding = withNan ? ir::definedBy(withNan, Op::Cast) : nullptr; rounding && isHalf(dtype))
    withNan = rounding->getOperand(0);
  Value logits = withNan || weights.hasOneUse() ? operandOfSoftmax(withNan ? withNan : weights) : Value();
  if (Operation *widening = logits && ir::dtypeOf(logits) == workingTypeOf(dtype) && isHalf(dtype)
                                ? ir::definedBy(logits, Op::Cast)
                                : nullptr)
    logits = widening->getOperand(0);
  constexpr int kMaxSteps = 10;
  Operation *scores = logits && ir::dtypeOf(logits) == dtype ? findScores(logits, kMaxSteps) : nullptr;
  if (!scores || scores->getBlock() != product->getBlock())
    return;

  OpBuilder builder(product);
  GraphBuilder build(builder, product->getLoc());
  if (ir::shapeOf(logits) != shape)
    logits = build.view(Op::Reshape, logits, shape);
  product->getResult(0).replaceAllUsesWith(build(Op::Attend, {logits, product->getOperand(1)}, {.bits = !!withNan}));
  eraseIfDead(product->getResult(0));
  if (llvm::is_contained({DType::F32, DType::F64}, ir::dtypeOf(scores->getResult(0))))
    for (int side : {0, 1})
      scaleScoresInstead(scores, side);
}

void formAttention(ModuleOp module, const PassOptions &) {
  // Forming one erases only ops before it.
  for (Operation *op : unfusedPrimitives(module))
    if (isa<ir::MatmulOp>(op))
      form(op);
}

} // namespace tj
