// The gradient of a gather is zeros with some elements added. Adding that to a tensor, or a multiple of it, then needs
// to touch only those elements.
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

static Operation *sparseGradient(Value value) {
  Operation *scatter = value.hasOneUse() ? ir::definedBy(value, Op::ScatterAdd) : nullptr;
  if (!scatter || !ir::attrsOf(scatter).bits || ir::constantOf(scatter->getOperand(0)) != Scalar{ir::dtypeOf(value), 0})
    return nullptr;
  const Size spared = elementCount(ir::shapeOf(value)) - 2 * elementCount(ir::shapeOf(scatter->getOperands().back()));
  return spared.isConstant() && spared.constant() <= 0 ? nullptr : scatter;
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
    Value values = scatter->getOperands().back();
    auto indexed = [&](Op kind, Value whole, ValueRange written = {}, Attrs attrs = {}) {
      SmallVector<Value> operands(scatter->getOperands().drop_back());
      operands.front() = whole;
      llvm::append_range(operands, written);
      return build(kind, operands, std::move(attrs));
    };
    if (primitive == Op::Mul) {
      Value factor = build.view(Op::Broadcast, uniformValueOf(other, build), ir::shapeOf(values));
      return indexed(Op::ScatterAdd, scatter->getOperand(0), build(Op::Mul, {values, factor}), ir::attrsOf(scatter));
    }
    // Values of one index are summed first: one by one, small ones would be rounded away.
    Value blank = build(Op::Empty, {}, {.type = {ir::dtypeOf(other), ir::shapeOf(other)}});
    Value sums = indexed(Op::ScatterAdd, indexed(Op::Scatter, blank, build.constantLike(values, 0)), values);
    return indexed(Op::Scatter, other, build(primitive, {indexed(Op::Gather, other), indexed(Op::Gather, sums)}));
  }
  return {};
}

void updateSparsely(ModuleOp module, const PassOptions &) {
  for (Operation *op : unfusedPrimitives(module)) {
    OpBuilder builder(op);
    if (Value updated = withinScatter(op, *ir::primitiveOf(op), GraphBuilder(builder, op->getLoc()))) {
      op->getResult(0).replaceAllUsesWith(updated);
      eraseIfDead(op->getResult(0));
    }
  }
}

} // namespace tj
