// Rounding to integers, and the exact remainder.
#include "passes/emit/Math.h"
#include "passes/emit/MathTools.h"

namespace tj::emit::math {

namespace LLVM = mlir::LLVM;
using llvm::ArrayRef;

namespace {

bool roundsNatively(const Val &x) { return x.builder().target().hasRound; }

/// x mod y by long division of the mantissas, for f64 scalars with 0 < y <= x < infinity.
Val remainderByLongDivision(const Val &x, const Val &y) {
  // The value is mantissa 2^(exponent - 1075), also if it is subnormal.
  auto exponentOf = [](const Val &value) { return max(bitcast(value, DType::U64) >> 52, 1); };
  auto mantissaOf = [&](const Val &value) { return bitcast(value, DType::U64) - ((exponentOf(value) - 1) << 52); };
  constexpr int kSpareBits = 64 - 53;
  Val divisor = mantissaOf(y);
  Vals last = x.builder().whileLoop(
      {mantissaOf(x) % divisor, exponentOf(x) - exponentOf(y)}, [](ArrayRef<Val> state) { return state[1] != 0; },
      [&](ArrayRef<Val> state) {
        Val bits = min(state[1], kSpareBits);
        return Vals{(state[0] << bits) % divisor, state[1] - bits};
      });
  return cast(bitcast(last[0], DType::I64), DType::F64) * 0x1p-52 * bitcast(exponentOf(y) << 52, DType::F64);
}

} // namespace

Val roundEven(const Val &x) {
  if (roundsNatively(x))
    return x.builder().map<LLVM::RoundEvenOp>(x.dtype(), x);
  // From here on every float is an integer.
  double whole = std::ldexp(1.0, fractionBits(x));
  return select(abs(x) < whole, copySign((abs(x) + whole) - whole, x), x);
}

Val floor(const Val &x) {
  if (roundsNatively(x))
    return x.builder().map<LLVM::FFloorOp>(x.dtype(), x);
  Val nearest = roundEven(x);
  return nearest - cast(nearest > x, x.dtype());
}

Val ceil(const Val &x) { return roundsNatively(x) ? x.builder().map<LLVM::FCeilOp>(x.dtype(), x) : -floor(-x); }

Val trunc(const Val &x) {
  return roundsNatively(x) ? x.builder().map<LLVM::FTruncOp>(x.dtype(), x) : copySign(floor(abs(x)), x);
}

Val fmod(const Val &x, const Val &y) {
  Builder &b = x.builder();
  Val dividend = abs(x), divisor = abs(y);
  Val divides = (divisor > 0) & (divisor <= dividend) & (dividend < kInfinity);
  auto slowly = [&] {
    return forEachElement({select(divides, dividend, 1), select(divides, divisor, 1)}, x.dtype(), [&](ArrayRef<Val> v) {
      return Vals{cast(remainderByLongDivision(cast(v[0], DType::F64), cast(v[1], DType::F64)), x.dtype())};
    });
  };
  Vals remainder;
  if (b.target().hasFma) {
    // While the quotient fits the mantissa, it is right or 1 too large, and the fused multiply-add is exact.
    Val quotient = trunc(dividend / divisor);
    remainder = b.ifElse(b.unlikely(any(divides & (quotient >= std::ldexp(1.0, fractionBits(x))))), slowly, [&] {
      Val rest = fma(-quotient, divisor, dividend);
      return Vals{select(rest < 0, rest + divisor, rest)};
    });
  } else {
    remainder = slowly();
  }
  return select(divides, copySign(remainder[0], x), select(dividend < divisor, x, kNan));
}

} // namespace tj::emit::math
