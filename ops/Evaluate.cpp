#include "ops/Evaluate.h"

#include <cmath>

namespace tj {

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

std::optional<Scalar> evaluate(Op op, Scalar a, Scalar b, DType result) {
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

Scalar identityOf(Op combiner, DType dtype) {
  if (combiner == Op::Add || combiner == Op::Mul)
    return Scalar::fromInt(dtype, combiner == Op::Mul);
  if (dtype == DType::Bool)
    return {dtype, combiner == Op::Min};
  return Scalar::fromDouble(dtype, combiner == Op::Min ? INFINITY : -INFINITY); // Integers saturate.
}

} // namespace tj
