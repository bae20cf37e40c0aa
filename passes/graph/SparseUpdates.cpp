// The gradient of a gather is zeros with some elements added. Adding that to a tensor, or a multiple of it, then needs
// to touch only those elements. A scatter adds in sequence, so one with many indices adds in float64.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

/// The one value of all elements, as a 0-d tensor.
static Value uniformValueOf(Value value, const GraphBuilder &build) {
  if (std::optional<Scalar> constant = ir::constantOf(value))
    return build(Op::Constant, {}, {.type = {constant->dtype, {}}, .bits = constant->bits});
  return build.view(Op::Reshape, value.getDefiningOp()->getOperand(0), {});
}

static bool isUniform(Value value) {
  Operation *broadcast = ir::definedBy(value, Op::Broadcast);
  return ir::constantOf(value) || (broadcast && elementCount(ir::shapeOf(broadcast->getOperand(0))) == 1);
}

/// False if the scatter is known to have values for half of its first operand, or more.
static bool isSparse(Operation *scatter) {
  const Size spared =
      elementCount(ir::shapeOf(scatter->getOperand(0))) - 2 * elementCount(ir::shapeOf(scatter->getOperands().back()));
  return !spared.isConstant() || spared.constant() > 0;
}

static Operation *sparseGradient(Value value) {
  Operation *scatter = value.hasOneUse() ? ir::definedBy(value, Op::ScatterAdd) : nullptr;
  if (!scatter || !ir::attrsOf(scatter).bits || ir::constantOf(scatter->getOperand(0)) != Scalar{ir::dtypeOf(value), 0})
    return nullptr;
  return isSparse(scatter) ? scatter : nullptr;
}

/// An op with the indices of `scatter`.
static Value indexedAs(Operation *scatter, const GraphBuilder &build, Op kind, Value whole, ValueRange written = {},
                       Attrs attrs = {}) {
  SmallVector<Value> operands(scatter->getOperands().drop_back());
  operands.front() = whole;
  llvm::append_range(operands, written);
  return build(kind, operands, std::move(attrs));
}

static Value converted(Value value, DType dtype, const GraphBuilder &build) {
  return ir::dtypeOf(value) == dtype ? value : build(Op::Cast, value, {.type = {dtype, {}}});
}

static bool needsWideSums(Operation *scatter) {
  constexpr std::int64_t kMostNarrowTerms = 4096; // So many equal terms drift by about 4e-5 in float32.
  const Size terms = elementCount(ir::shapeOf(scatter->getOperand(1)));
  return ir::dtypeOf(scatter->getResult(0)) == DType::F32 &&
         (!terms.isConstant() || terms.constant() > kMostNarrowTerms);
}

/// `combine` of `other` and the scatter's sums, at only the scatter's places.
static Value combineSparsely(Operation *scatter, Op combine, Value other, const GraphBuilder &build) {
  auto indexed = [&](Op kind, Value whole, ValueRange written = {}) {
    return indexedAs(scatter, build, kind, whole, written);
  };
  // Values of one index are summed first: one by one, small ones would be rounded away.
  const DType dtype = ir::dtypeOf(other), wide = needsWideSums(scatter) ? DType::F64 : dtype;
  Value values = converted(scatter->getOperands().back(), wide, build);
  Value blank = build(Op::Empty, {}, {.type = {wide, ir::shapeOf(other)}});
  Value sums = indexed(Op::ScatterAdd, indexed(Op::Scatter, blank, build.constantLike(values, 0)), values);
  Value before = indexed(Op::Gather, other);
  return indexed(Op::Scatter, other, build(combine, {before, converted(indexed(Op::Gather, sums), dtype, build)}));
}

static Value withinScatter(Operation *op, Op primitive, const GraphBuilder &build) {
  if (primitive != Op::Add && primitive != Op::Sub && primitive != Op::Mul)
    return {};
  for (int side : {1, 0}) {
    Operation *scatter = sparseGradient(op->getOperand(side));
    Value other = op->getOperand(1 - side);
    if (!scatter || scatter->getBlock() != op->getBlock() || (primitive == Op::Sub && side == 0) ||
        (primitive == Op::Mul && !isUniform(other)))
      continue;
    if (primitive != Op::Mul)
      return combineSparsely(scatter, primitive, other, build);
    Value values = scatter->getOperands().back();
    Value factor = build.view(Op::Broadcast, uniformValueOf(other, build), ir::shapeOf(values));
    return indexedAs(scatter, build, Op::ScatterAdd, scatter->getOperand(0), build(Op::Mul, {values, factor}),
                     ir::attrsOf(scatter));
  }
  return {};
}

static Value withWideSums(Operation *op, Op primitive, const GraphBuilder &build) {
  if (primitive != Op::ScatterAdd || !ir::attrsOf(op).bits || !needsWideSums(op))
    return {};
  if (isSparse(op))
    return combineSparsely(op, Op::Add, op->getOperand(0), build);
  Value whole = converted(op->getOperand(0), DType::F64, build);
  Value values = converted(op->getOperands().back(), DType::F64, build);
  return converted(indexedAs(op, build, Op::ScatterAdd, whole, values), DType::F32, build);
}

static void rewriteOnce(ModuleOp module, const RewriteRule &rule) {
  for (Operation *op : unfusedPrimitives(module)) {
    OpBuilder builder(op);
    if (Value updated = rule(op, *ir::primitiveOf(op), GraphBuilder(builder, op->getLoc()))) {
      op->getResult(0).replaceAllUsesWith(updated);
      eraseIfDead(op->getResult(0));
    }
  }
}

void updateSparsely(ModuleOp module, const PassOptions &options) {
  if (options.level >= 2 && !options.strictMath)
    rewriteOnce(module, withinScatter);
  rewriteOnce(module, withWideSums);
}

} // namespace tj
