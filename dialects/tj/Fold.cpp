// Folders: an op becomes a constant or one of its operands. Only ops whose result is exactly specified are evaluated,
// so that folding never changes a bit; the math functions are left to their kernels.
#include "dialects/tj/Shared.h"
#include "ops/Evaluate.h"

using namespace mlir;

namespace tj::ir {

/// True if `x op constant` is `x` for every `x`. The sum of -0.0 and 0.0 is 0.0, so only -0.0 may be dropped from one.
static bool isRightIdentity(Op op, Scalar constant) {
  auto is = [&](double value) { return constant == Scalar::fromDouble(constant.dtype, value); };
  switch (op) {
  case Op::Add:
    return is(-0.0);
  case Op::Sub:
  case Op::Or:
  case Op::Xor:
  case Op::Shl:
  case Op::Shr:
    return is(0.0);
  case Op::Mul:
  case Op::Div:
  case Op::Pow:
    return is(1.0);
  case Op::FloorDiv:
    return isInteger(constant.dtype) && is(1.0);
  case Op::And:
    return constant == Scalar::fromInt(constant.dtype, -1);
  default:
    return false;
  }
}

static OpFoldResult asResult(Operation *op, Scalar value) {
  return ParamsAttr::get(op->getContext(), Attrs{.bits = value.bits});
}

static OpFoldResult foldPointwise(Operation *op, Op primitive) {
  Value first = op->getOperand(0), last = op->getOperands().back();
  std::optional<Scalar> a = constantOf(first), b = constantOf(last);
  DType dtype = dtypeOf(op->getResult(0));
  if (primitive == Op::Select) {
    if (a)
      return op->getOperand(a->bits ? 1 : 2);
    return op->getOperand(1) == last ? last : Value();
  }
  if (a && b)
    if (std::optional<Scalar> value = evaluate(primitive, *a, *b, dtype))
      return asResult(op, *value);
  if (primitive == Op::Cast && dtypeOf(first) == dtype)
    return first;
  if (b && isRightIdentity(primitive, *b))
    return first;
  if (a && llvm::is_contained({Op::Add, Op::Mul, Op::And, Op::Or, Op::Xor}, primitive) &&
      isRightIdentity(primitive, *a))
    return last;
  if (primitive == Op::Neg || primitive == Op::Not)
    if (Operation *inner = definedBy(first, primitive))
      return inner->getOperand(0);
  if (first == last && llvm::is_contained({Op::Max, Op::Min, Op::And, Op::Or}, primitive))
    return first;
  bool timesZero = primitive == Op::Mul && ((a && a->bits == 0) || (b && b->bits == 0));
  if (isInteger(dtype) && (timesZero || (primitive == Op::Sub && first == last)))
    return asResult(op, {dtype, 0});
  return {};
}

static bool stepsAreOne(const Attrs &attrs) {
  return llvm::all_of(attrs.axes, [](std::int64_t step) { return step == 1; });
}

OpFoldResult foldPrimitive(Operation *op) {
  Op primitive = cast<Primitive>(op).getPrimitive();
  const Attrs &attrs = attrsOf(op);
  Value result = op->getResult(0);
  if (primitive == Op::Constant)
    return asResult(op, {dtypeOf(result), attrs.bits});
  if (primitive == Op::SizeValue && attrs.sizes[0].isConstant())
    return asResult(op, Scalar::fromInt(dtypeOf(result), attrs.sizes[0].constant()));
  if (op->getNumOperands() == 0)
    return {};
  if (isPointwise(op))
    return foldPointwise(op, primitive);

  Value first = op->getOperand(0);
  if (std::optional<Scalar> value = constantOf(first); value && kindOf(op) == OpKind::View)
    return asResult(op, *value);
  if (primitive == Op::UpdateSlice)
    return op->getOperand(1).getType() == result.getType() && stepsAreOne(attrs) ? op->getOperand(1) : Value();
  if (first.getType() != result.getType())
    return {};
  bool changesNothing = primitive == Op::Reshape || primitive == Op::Broadcast ||
                        (kindOf(op) == OpKind::Reduce && !findsPlace(primitive)) ||
                        (primitive == Op::Transpose && llvm::is_sorted(attrs.axes)) ||
                        (primitive == Op::Slice && stepsAreOne(attrs)) || primitive == Op::Concat;
  return changesNothing ? first : Value();
}

} // namespace tj::ir
