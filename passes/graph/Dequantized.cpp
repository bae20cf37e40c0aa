#include "passes/graph/Dequantized.h"

#include "passes/fusion/Indexing.h"

using namespace mlir;

namespace tj {

std::optional<Dequantized> findDequantized(Value value, const GraphBuilder &build) {
  Operation *op = value.getDefiningOp();
  const DType dtype = ir::dtypeOf(value);
  if (ir::kindOf(op) == OpKind::View) {
    std::optional<Dequantized> found = findDequantized(op->getOperand(0), build);
    if (!found)
      return std::nullopt;
    Attrs attrs = ir::attrsOf(op);
    attrs.type.shape = ir::shapeOf(value);
    for (Value *part : {&found->steps, &found->zero, &found->scale})
      *part = *part ? build(*ir::primitiveOf(op), *part, attrs) : Value();
    return found;
  }
  if (dtype != DType::F32 && dtype != DType::I32)
    return std::nullopt;
  if (ir::definedBy(value, Op::Cast)) {
    const DType from = ir::dtypeOf(op->getOperand(0));
    if (from == DType::I8 || from == DType::U8 || (isHalf(from) && dtype == DType::F32))
      return Dequantized{op->getOperand(0), {}, {}};
    return from == DType::I32 ? findDequantized(op->getOperand(0), build) : std::nullopt;
  }
  // Each is tried only right above the part that it belongs to, so a long chain of them costs no search.
  auto isAbove = [&](int side, auto... ops) { return (ir::definedBy(belowViews(op->getOperand(side)), ops) || ...); };
  if (ir::definedBy(value, Op::Sub) && isAbove(0, Op::Cast))
    if (std::optional<Dequantized> found = findDequantized(op->getOperand(0), build); found && !found->zero)
      return Dequantized{found->steps, op->getOperand(1), {}};
  for (int side = 0; side < 2 && dtype == DType::F32 && ir::definedBy(value, Op::Mul); ++side)
    if (auto found = isAbove(side, Op::Cast, Op::Sub) ? findDequantized(op->getOperand(side), build) : std::nullopt)
      return Dequantized{found->steps, found->zero, op->getOperand(1 - side)};
  return std::nullopt;
}

bool repeatsAlong(Value value, const Shape &shape, int axis) {
  IndexSpace space;
  const Index index = space.spanning(shape);
  const auto [root, place] = space.belowViews(value, space.operandOfReshape(ir::shapeOf(value), shape, index));
  return ir::constantOf(root) || !IndexSet::in(place).intersects(IndexSet::in(index[axis]));
}

Value onlyElementOf(Value value, const GraphBuilder &build) {
  Value root = belowViews(value);
  if (std::optional<Scalar> constant = ir::constantOf(root))
    return build(Op::Constant, {}, {.type = {constant->dtype, {}}, .bits = constant->bits});
  return elementCount(ir::shapeOf(root)) == 1 ? build.view(Op::Reshape, root, {}) : Value();
}

Value firstAlong(Value value, int axis, const GraphBuilder &build) {
  TensorType type = ir::typeOf(value);
  type.shape[axis] = 1;
  return build(
      Op::Slice, value,
      {.type = type, .axes = std::vector<std::int64_t>(type.rank(), 1), .sizes = std::vector<Size>(type.rank(), 0)});
}

static std::pair<std::int64_t, std::int64_t> rangeOf(Value bytes, int depth) {
  bytes = belowViews(bytes);
  if (std::optional<Scalar> constant = ir::constantOf(bytes))
    return {constant->toInt(), constant->toInt()};
  Operation *op = bytes.getDefiningOp();
  if (depth > 0 && isa_and_nonnull<ir::ConcatOp>(op)) {
    std::pair<std::int64_t, std::int64_t> all{0, 0};
    for (Value part : op->getOperands()) {
      const auto [least, greatest] = rangeOf(part, depth - 1);
      all = {std::min(all.first, least), std::max(all.second, greatest)};
    }
    return all;
  }
  if (depth == 0 || !isa_and_nonnull<ir::MinOp, ir::MaxOp>(op))
    return {INT8_MIN, INT8_MAX};
  const auto a = rangeOf(op->getOperand(0), depth - 1), b = rangeOf(op->getOperand(1), depth - 1);
  if (isa<ir::MinOp>(op))
    return {std::min(a.first, b.first), std::min(a.second, b.second)};
  return {std::max(a.first, b.first), std::max(a.second, b.second)};
}

bool areBytesWithin(Value steps, int low, int high) {
  const auto [least, greatest] = rangeOf(steps, 3);
  return ir::dtypeOf(steps) == DType::I8 && least >= low && greatest <= high;
}

} // namespace tj
