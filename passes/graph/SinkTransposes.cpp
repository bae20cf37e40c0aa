// A convolution keeps its channels last, so one in a user's layout stands between two transposes. This moves the second
// down past all ops that work in any layout, until it cancels the first of the next convolution.
#include "ops/Window.h"
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

#include <numeric>

using namespace mlir;

namespace tj {
namespace {

/// Axis i of a user's value is axis `order[i]` of what is stored.
using Order = std::vector<std::int64_t>;

template <typename T> std::vector<T> inStoredOrder(std::vector<T> items, const Order &order) {
  const std::vector<T> given = items;
  for (auto [item, axis] : llvm::zip(given, order))
    items[axis] = item;
  return items;
}

Value asStored(Value value, const Order &order, const GraphBuilder &build) {
  const Shape &shape = ir::shapeOf(value);
  // The broadcast stays on top, where folding a scale into weights looks for it.
  if (Operation *broadcast = ir::definedBy(value, Op::Broadcast);
      broadcast && ir::shapeOf(broadcast->getOperand(0)) != shape) {
    Shape narrow = ir::shapeOf(broadcast->getOperand(0));
    narrow.insert(narrow.begin(), shape.size() - narrow.size(), 1);
    Value source = asStored(build.view(Op::Reshape, broadcast->getOperand(0), narrow), order, build);
    return build.view(Op::Broadcast, source, inStoredOrder(shape, order));
  }
  if (Operation *transpose = ir::definedBy(value, Op::Transpose); transpose && ir::attrsOf(transpose).axes == order)
    return transpose->getOperand(0);
  Order unchanged(order.size());
  std::iota(unchanged.begin(), unchanged.end(), 0);
  return build(Op::Transpose, value, {.axes = inStoredOrder(unchanged, order)});
}

bool worksInAnyLayout(Operation *op, function_ref<bool(Value)> sinks) {
  const Op primitive = *ir::primitiveOf(op);
  // Any other tensor would have to be copied, and not updated in place.
  if (primitive == Op::UpdateSlice)
    return sinks(op->getOperand(0)) || ir::constantOf(op->getOperand(0));
  if (ir::kindOf(op) == OpKind::Reduce)
    return !findsPlace(primitive) || ir::attrsOf(op).axes.size() == 1;
  return isPointwise(primitive) || llvm::is_contained({Op::Slice, Op::Concat, Op::WindowSum, Op::WindowMax}, primitive);
}

/// The op on stored values, and a transpose of that.
Value sinkPast(Operation *op, Order order, const GraphBuilder &build) {
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value value) { return asStored(value, order, build); });
  Attrs attrs = ir::attrsOf(op);
  attrs.type = ir::typeOf(op->getResult(0));
  if (ir::kindOf(op) == OpKind::Reduce) {
    for (std::int64_t &axis : attrs.axes)
      axis = order[axis];
    llvm::sort(attrs.axes);
    llvm::erase_if(order, [&](std::int64_t axis) { return llvm::is_contained(attrs.axes, axis); });
    for (std::int64_t &axis : order)
      axis -= llvm::lower_bound(attrs.axes, axis) - attrs.axes.begin();
  } else if (isa<ir::ConcatOp>(op)) {
    attrs.axes[0] = order[attrs.axes[0]];
  } else if (hasWindows(*ir::primitiveOf(op))) {
    attrs = attrsWith(inStoredOrder(windowsOf(attrs), order), attrs.type.shape);
  } else {
    attrs.axes = inStoredOrder(attrs.axes, order);
    attrs.sizes = inStoredOrder(attrs.sizes, order);
  }
  attrs.type.shape = inStoredOrder(attrs.type.shape, order);
  return build(Op::Transpose, build(*ir::primitiveOf(op), operands, attrs), {.axes = order});
}

/// If the op ends a shuffle of channels or pixels, as a transposed convolution does, the image that it started from.
Value imageShuffledBy(Operation *op) {
  Operation *shuffle = isa<ir::ReshapeOp>(op) ? ir::definedBy(op->getOperand(0), Op::Transpose) : nullptr;
  Operation *split = shuffle ? ir::definedBy(shuffle->getOperand(0), Op::Reshape) : nullptr;
  return split && ir::typeOf(split->getOperand(0)).rank() == ir::typeOf(op->getResult(0)).rank() ? split->getOperand(0)
                                                                                                 : Value();
}

} // namespace

void sinkTransposes(ModuleOp module, const PassOptions &options) {
  DenseSet<Value> sinking;
  auto sinks = [&](Value value) { return sinking.contains(value); };
  for (Operation *op : unfusedPrimitives(module)) {
    if (isa<ir::TransposeOp>(op) && ir::definedBy(op->getOperand(0), Op::Conv))
      sinking.insert(op->getResult(0));
    if (Value image = imageShuffledBy(op); image && sinks(image)) {
      OpBuilder builder(op);
      const GraphBuilder build(builder, op->getLoc());
      const Order &order = ir::attrsOf(image.getDefiningOp()).axes;
      Value result = build(Op::Transpose, asStored(builder.clone(*op)->getResult(0), order, build), {.axes = order});
      sinking.insert(result);
      op->getResult(0).replaceAllUsesWith(result);
      op->erase();
      continue;
    }
    auto operand = llvm::find_if(op->getOperands(), sinks);
    if (operand == op->operand_end() || !worksInAnyLayout(op, sinks))
      continue;
    OpBuilder builder(op);
    Value result = sinkPast(op, ir::attrsOf((*operand).getDefiningOp()).axes, GraphBuilder(builder, op->getLoc()));
    if (!llvm::is_sorted(ir::attrsOf(result.getDefiningOp()).axes))
      sinking.insert(result);
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }
  if (!sinking.empty())
    simplify(module, options);
}

} // namespace tj
