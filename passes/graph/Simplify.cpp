// Rewrites that build new ops, on top of the dialect's folders. None assumes away NaN, infinity or a signed zero.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

#include <cmath>

using namespace mlir;

namespace tj {

static Value mergeViews(Operation *op, Op view, const GraphBuilder &build) {
  Operation *inner = ir::definedBy(op->getOperand(0), view);
  // A loop that never runs takes a row of an empty slice, which need not lie within that slice's operand.
  if (!inner || llvm::is_contained(ir::shapeOf(op->getOperand(0)), Size(0)))
    return {};
  Attrs merged = ir::attrsOf(op);
  const Attrs &first = ir::attrsOf(inner);
  merged.type = ir::typeOf(op->getResult(0));
  for (auto [axis, entry] : llvm::enumerate(merged.axes)) {
    if (view == Op::Transpose) {
      entry = first.axes[entry];
    } else {
      merged.sizes[axis] = first.sizes[axis] + merged.sizes[axis] * first.axes[axis];
      entry = (Size(entry) * first.axes[axis]).constant();
    }
  }
  return build(view, inner->getOperand(0), merged);
}

/// op(broadcast(a), broadcast(b)) is broadcast(op(a, b)), which computes fewer elements.
static Value postponeBroadcast(Operation *op, Op primitive, const GraphBuilder &build) {
  const Shape *narrow = nullptr;
  for (Value operand : op->getOperands()) {
    if (ir::constantOf(operand))
      continue;
    Operation *broadcast = ir::definedBy(operand, Op::Broadcast);
    if (!broadcast || (narrow && *narrow != ir::shapeOf(broadcast->getOperand(0))))
      return {};
    narrow = &ir::shapeOf(broadcast->getOperand(0));
  }
  if (!narrow)
    return {};
  SmallVector<Value> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Scalar> constant = ir::constantOf(operand);
    operands.push_back(constant ? build(Op::Constant, {}, {.type = {constant->dtype, *narrow}, .bits = constant->bits})
                                : operand.getDefiningOp()->getOperand(0));
  }
  Attrs attrs = ir::attrsOf(op);
  attrs.type.dtype = ir::dtypeOf(op->getResult(0));
  return build.view(Op::Broadcast, build(primitive, operands, attrs), ir::shapeOf(op->getResult(0)));
}

static Value expandPower(Value base, double exponent, bool strictMath, const GraphBuilder &build) {
  auto square = [&](Value x) { return build(Op::Mul, {x, x}); };
  DType dtype = ir::dtypeOf(base);
  if (exponent == 0)
    return build.constantLike(base, 1);
  if (exponent == 2)
    return square(base);
  // NumPy takes these two shortcuts as well.
  if (isFloat(dtype) && exponent == 0.5)
    return build(Op::Sqrt, base);
  if (isFloat(dtype) && exponent == -1)
    return build(Op::Div, {build.constantLike(base, 1), base});
  // These round more than once, which half precision cannot afford.
  if (isFloat(dtype) && (strictMath || isHalf(dtype)))
    return {};
  if (exponent == 3)
    return build(Op::Mul, {square(base), base});
  return exponent == 4 ? square(square(base)) : Value();
}

static Value multiplyByExactReciprocal(Value dividend, Scalar divisor, const GraphBuilder &build) {
  int exponent = 0;
  double reciprocal = 1 / divisor.toDouble();
  if (std::fabs(std::frexp(divisor.toDouble(), &exponent)) != 0.5 || !std::isfinite(reciprocal) ||
      Scalar::fromDouble(divisor.dtype, reciprocal).toDouble() != reciprocal)
    return {};
  return build(Op::Mul, {dividend, build.constantLike(dividend, reciprocal)});
}

/// True if `wide` holds every value of `narrow`, and casts from it treat them as casts from `narrow` do.
static bool widens(DType narrow, DType wide) {
  if (narrow == DType::Bool)
    return true;
  return byteWidth(wide) > byteWidth(narrow) && isFloat(narrow) == isFloat(wide) &&
         !(isSigned(narrow) && isUnsigned(wide));
}

static Value simplifyOp(Operation *op, Op primitive, const GraphBuilder &build, bool strictMath) {
  if (infoOf(primitive).kind == OpKind::View)
    return mergeViews(op, primitive, build);
  if (!isPointwise(primitive))
    return {};
  if (Value postponed = postponeBroadcast(op, primitive, build))
    return postponed;

  Value first = op->getOperand(0);
  std::optional<Scalar> last = ir::constantOf(op->getOperands().back());
  if (primitive == Op::Pow && last)
    return expandPower(first, last->toDouble(), strictMath, build);
  if (primitive == Op::Div && last)
    return multiplyByExactReciprocal(first, *last, build);
  Operation *inner = ir::definedBy(first, Op::Cast);
  if (primitive == Op::Cast && inner && widens(ir::dtypeOf(inner->getOperand(0)), ir::dtypeOf(first)))
    return build(Op::Cast, inner->getOperand(0), {.type = ir::typeOf(op->getResult(0))});
  return {};
}

void simplify(ModuleOp module, const PassOptions &options) {
  IRRewriter rewriter(module.getContext());
  // An op that checks indices can fail even if its value is folded away, so it stays for tj-prune to judge.
  std::vector<Operation *> pins;
  for (Operation *op : unfusedPrimitives(module)) {
    if (checksIndices(cast<ir::Primitive>(op).getPrimitive())) {
      rewriter.setInsertionPointAfter(op);
      pins.push_back(ir::OutputOp::create(rewriter, op->getLoc(), op->getResult(0), StringAttr()));
    }
  }
  // Merging repeats can expose a fold, such as x - x, and a fold can make two ops equal.
  for (bool merged = true; merged;) {
    rewriteGreedily(module, [&](Operation *op, Op primitive, const GraphBuilder &build) {
      return simplifyOp(op, primitive, build, options.strictMath);
    });
    merged = false;
    for (auto graph : module.getOps<ir::GraphOp>()) {
      bool changed = false;
      DominanceInfo dominance;
      eliminateCommonSubExpressions(rewriter, dominance, graph, &changed);
      merged |= changed;
    }
  }
  for (Operation *pin : pins)
    pin->erase();
}

} // namespace tj
