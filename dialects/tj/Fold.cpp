// Folders: an op becomes a constant or one of its operands. Only ops whose result is exactly specified are evaluated,
// so that folding never changes a bit; the math functions are left to their kernels.
#include "dialects/tj/Shared.h"

#include <cmath>

using namespace mlir;

namespace tj::ir {

template <typename T> static std::optional<bool> compare(Op op, T a, T b) {
  switch (op) {
  case Op::Eq:
    return a == b;
  case Op::Ne:
    return a != b;
  case Op::Lt:
    return a < b;
  case Op::Le:
    return a <= b;
  default:
    return std::nullopt;
  }
}

/// A double has over twice a float's digits, so rounding its result again gives what the narrow op would.
static std::optional<double> evaluateFloat(Op op, double a, double b) {
  switch (op) {
  case Op::Neg:
    return -a;
  case Op::Abs:
    return std::fabs(a);
  case Op::Floor:
    return std::floor(a);
  case Op::Ceil:
    return std::ceil(a);
  case Op::Trunc:
    return std::trunc(a);
  case Op::Sqrt:
    return std::sqrt(a);
  case Op::Add:
    return a + b;
  case Op::Sub:
    return a - b;
  case Op::Mul:
    return a * b;
  case Op::Div:
    return a / b;
  default:
    return std::nullopt;
  }
}

static std::optional<std::uint64_t> evaluateBits(Op op, std::uint64_t a, std::uint64_t b, DType dtype) {
  switch (op) {
  case Op::Neg:
    return -a;
  case Op::Not:
    return dtype == DType::Bool ? a ^ 1 : ~a;
  case Op::Add:
    return a + b;
  case Op::Sub:
    return a - b;
  case Op::Mul:
    return a * b;
  case Op::And:
    return a & b;
  case Op::Or:
    return a | b;
  case Op::Xor:
    return a ^ b;
  default:
    return std::nullopt;
  }
}

/// For a unary op, `a` and `b` are both the operand.
static std::optional<Scalar> evaluate(Op op, Scalar a, Scalar b, DType result) {
  if (op == Op::Cast)
    return a.castTo(result);
  std::optional<bool> compared = isFloat(a.dtype)    ? compare(op, a.toDouble(), b.toDouble())
                                 : isSigned(a.dtype) ? compare(op, a.toInt(), b.toInt())
                                                     : compare(op, a.bits, b.bits);
  if (compared)
    return Scalar{DType::Bool, *compared};
  if (isFloat(result)) {
    if (std::optional<double> value = evaluateFloat(op, a.toDouble(), b.toDouble()))
      return Scalar::fromDouble(result, *value);
  } else if (std::optional<std::uint64_t> bits = evaluateBits(op, a.bits, b.bits, result)) {
    return Scalar::fromInt(result, static_cast<std::int64_t>(*bits));
  }
  return std::nullopt;
}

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
  bool changesNothing = primitive == Op::Reshape || primitive == Op::Broadcast || kindOf(op) == OpKind::Reduce ||
                        (primitive == Op::Transpose && llvm::is_sorted(attrs.axes)) ||
                        (primitive == Op::Slice && stepsAreOne(attrs)) || primitive == Op::Concat;
  return changesNothing ? first : Value();
}

} // namespace tj::ir
