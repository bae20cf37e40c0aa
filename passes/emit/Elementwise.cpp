// NumPy's semantics for each pointwise primitive, on top of the machine's operations.
#include "passes/emit/Elementwise.h"

#include "passes/emit/Math.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

namespace tj::emit {

using llvm::ArrayRef;

namespace {

struct Division {
  Val quotient, remainder;
};

/// By a divisor that cannot trap. Vectors have no integer division, but a float's is exact if it has bits to spare.
/// LLVM turns a division by a constant into a multiplication.
Val truncatedQuotient(const Val &x, const Val &y) {
  Builder &b = x.builder();
  int bytes = byteWidth(x.dtype());
  if (y.constant() || bytes == 8 || commonWidth({x, y}).lanes == 1)
    return x / y;
  DType real = bytes == 4 ? DType::F64 : DType::F32;
  Val quotient = cast(x, real) / cast(y, real);
  if (x.dtype() == DType::U32)
    return b.map<mlir::arith::FPToUIOp>(DType::U32, quotient);
  return cast(b.map<mlir::arith::FPToSIOp>(DType::I32, quotient), x.dtype());
}

/// Rounds toward zero. A divisor of 0 gives 0 for both, and the lowest integer by -1 wraps.
Division divideTruncating(const Val &x, const Val &y) {
  Val negates = isSigned(x.dtype()) ? y == -1 : x.builder().constant(DType::Bool, 0);
  Val safe = select((y == 0) | negates, 1, y);
  Val quotient = truncatedQuotient(x, safe);
  return {select(y == 0, 0, select(negates, -x, quotient)), x - quotient * safe};
}

Division floorDivideIntegers(const Val &x, const Val &y) {
  if (std::int64_t known = y.constantInt().value_or(0); known > 0 && llvm::isPowerOf2_64(known))
    return {x >> llvm::Log2_64(known), x & (known - 1)};
  Division division = divideTruncating(x, y);
  if (isUnsigned(x.dtype()))
    return division;
  Val roundedUp = (division.remainder != 0) & ((division.remainder ^ y) < 0);
  return {division.quotient - cast(roundedUp, x.dtype()), division.remainder + select(roundedUp, y, 0)};
}

/// The quotient comes from the exact remainder, so that the two agree: 1 // 0.1 is 9.
Division floorDivideFloats(const Val &x, const Val &y) {
  Val remainder = math::fmod(x, y);
  Val roundedUp = (remainder != 0) & ((y < 0) ^ (remainder < 0));
  Val nearlyWhole = (x - remainder) / y - cast(roundedUp, x.dtype());
  Val below = math::floor(nearlyWhole);
  Val whole = below + cast(nearlyWhole - below > 0.5, x.dtype());
  Val ratio = x / y;
  return {select(y == 0, ratio, select(nearlyWhole == 0, copySign(0, ratio), whole)),
          copySign(select(roundedUp, remainder + y, remainder), y)};
}

Division floorDivide(const Val &x, const Val &y) {
  return isFloat(x.dtype()) ? floorDivideFloats(x, y) : floorDivideIntegers(x, y);
}

Val integerPower(const Val &x, const Val &y) {
  Builder &b = x.builder();
  Width width = commonWidth({x, y});
  // A negative exponent gives 0 unless the base is 1 or -1, and then only its parity counts.
  Val exponent = bitcast(select(y < 0, y & 1, y), unsignedOf(y.dtype()));
  Vals state{b.constant(x.dtype(), 1, width), broadcast(x, width), exponent};
  auto squareOnce = [](ArrayRef<Val> now) {
    return Vals{select((now[2] & 1) != 0, now[0] * now[1], now[0]), now[1] * now[1], now[2] >> 1};
  };
  if (exponent.constantInt() >= 0) { // The upper half of u64 does not fold.
    while (state[2].constantInt() != 0)
      state = squareOnce(state);
  } else {
    state = b.whileLoop(state, [](ArrayRef<Val> now) { return any(now[2] != 0); }, squareOnce);
  }
  return select((y < 0) & (abs(x) != 1), 0, state[0]);
}

Val shift(Op op, const Val &x, const Val &count) {
  Val distance = bitcast(count, unsignedOf(count.dtype()));
  int bits = 8 * byteWidth(x.dtype());
  if (op == Op::Shr && isSigned(x.dtype()))
    return x >> bitcast(min(distance, bits - 1), x.dtype());
  // For PTX, LLVM drops the test as the instruction saturates, but gives it only the low half of a 64-bit count.
  Val steps = x.builder().target().isGpu && bits == 64 ? bitcast(min(distance, bits), x.dtype()) : count;
  return select(distance < bits, op == Op::Shl ? x << steps : x >> steps, 0);
}

bool isNeverNan(const Val &x) {
  std::optional<Scalar> known = x.constant();
  return !isFloat(x.dtype()) || (known && !std::isnan(known->toDouble()));
}

/// The machine's minimum and maximum pass on only a NaN in their second operand.
Val extremum(Op op, Val x, Val y) {
  if (x.dtype() == DType::Bool)
    return op == Op::Max ? x | y : x & y;
  if (x.builder().target().isGpu && x.dtype() == DType::F32)
    return op == Op::Max ? x.builder().map<mlir::LLVM::MaximumOp>(x.dtype(), {x, y})
                         : x.builder().map<mlir::LLVM::MinimumOp>(x.dtype(), {x, y});
  // The test of a narrower operand is cheaper, and often leaves the loop.
  if (!isNeverNan(x) && (isNeverNan(y) || y.width().total() < x.width().total()))
    std::swap(x, y);
  Val result = op == Op::Max ? max(x, y) : min(x, y);
  if (isNeverNan(x))
    return result;
  // All ones is a NaN, and an `or` is cheaper than a blend.
  DType bits = signedOf(x.dtype());
  return bitcast(bitcast(result, bits) | -cast(isNan(broadcast(x, {result.lanes(), x.numParts()})), bits), x.dtype());
}

Val emitUnary(Op op, const Val &x) {
  switch (op) {
    // clang-format off
  case Op::Again:     return x;
  case Op::Neg:       return -x;
  case Op::Abs:       return abs(x);
  case Op::Not:       return ~x;
  case Op::Floor:     return math::floor(x);
  case Op::Ceil:      return math::ceil(x);
  case Op::Trunc:     return math::trunc(x);
  case Op::RoundEven: return math::roundEven(x);
  case Op::Sqrt:      return sqrt(x);
  case Op::Exp:       return math::exp(x);
  case Op::Expm1:     return math::expm1(x);
  case Op::Log:       return math::log(x);
  case Op::Log1p:     return math::log1p(x);
  case Op::Sin:       return math::sin(x);
  case Op::Cos:       return math::cos(x);
  case Op::Tanh:      return math::tanh(x);
  case Op::Erf:       return math::erf(x);
  default:            llvm_unreachable("a unary primitive has no lowering");
    // clang-format on
  }
}

Val emitBinary(Op op, const Val &x, const Val &y) {
  switch (op) {
    // clang-format off
  case Op::Add:      return x + y;
  case Op::Sub:      return x - y;
  case Op::Mul:      return x * y;
  case Op::Div:      return x / y;
  case Op::FloorDiv: return floorDivide(x, y).quotient;
  case Op::Mod:      return floorDivide(x, y).remainder;
  case Op::Rem:      return isFloat(x.dtype()) ? math::fmod(x, y) : divideTruncating(x, y).remainder;
  case Op::Pow:      return isFloat(x.dtype()) ? math::pow(x, y) : integerPower(x, y);
  case Op::Atan2:    return math::atan2(x, y);
  case Op::CopySign: return copySign(x, y);
  case Op::Max:
  case Op::Min:      return extremum(op, x, y);
  case Op::And:      return x & y;
  case Op::Or:       return x | y;
  case Op::Xor:      return x ^ y;
  case Op::Shl:
  case Op::Shr:      return shift(op, x, y);
  case Op::Eq:       return x == y;
  case Op::Ne:       return x != y;
  case Op::Lt:       return x < y;
  case Op::Le:       return x <= y;
  default:           llvm_unreachable("a binary primitive has no lowering");
    // clang-format on
  }
}

} // namespace

Val emitPointwise(Builder & /*b*/, Op op, ArrayRef<Val> operands, DType result) {
  if (op == Op::Cast)
    return cast(operands[0], result);
  if (op == Op::Select)
    return select(operands[0], operands[1], operands[2]);
  if (op == Op::Fma)
    return fma(operands[0], operands[1], operands[2]);
  if (op == Op::CopySign && isHalf(result)) // A GPU's conversion drops the sign of a NaN.
    return bitcast((bitcast(operands[0], DType::U16) & 0x7fff) | (bitcast(operands[1], DType::U16) & 0x8000), result);
  auto widen = [](const Val &x) { return cast(x, workingTypeOf(x.dtype())); };
  Val first = widen(operands[0]);
  Val value = operands.size() == 1 ? emitUnary(op, first) : emitBinary(op, first, widen(operands[1]));
  return broadcast(cast(value, result), commonWidth(operands));
}

} // namespace tj::emit
