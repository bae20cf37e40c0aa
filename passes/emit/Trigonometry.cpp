// sin, cos and atan2.
#include "passes/emit/Coefficients.h"
#include "passes/emit/Math.h"
#include "passes/emit/MathTools.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numbers>

namespace tj::emit::math {

using llvm::ArrayRef;
using std::numbers::pi;

namespace {

Val highProduct(const Val &a, const Val &b) {
  Builder &builder = a.builder();
  return builder.map(a.dtype(), {a, b}, [&](mlir::Type, ArrayRef<mlir::Value> parts) {
    return builder.create<mlir::arith::MulUIExtendedOp>(parts[0], parts[1]).getHigh();
  });
}

/// Payne and Hanek's reduction of a finite f64 scalar of at least 1. Gives {quadrant, r} as `reduceToOctant` does.
Vals reduceExactly(const Val &x, const Ptr &twoOverPi) {
  // x = mantissa 2^exponent. Bits of 2/pi above 2^(1 - exponent) add only whole turns, and 192 from there suffice.
  Val bits = bitcast(x, DType::U64);
  Val mantissa = (bits & ((std::int64_t{1} << 52) - 1)) | (std::int64_t{1} << 52);
  Val firstBit = (bits >> 52) - (1075 + 2 - 64);
  Ptr firstWord = twoOverPi + bitcast(firstBit >> 6, DType::I64);
  Val shift = firstBit & 63;
  auto window = [&](int i) {
    return (load(firstWord + i) << shift) | ((load(firstWord + (i + 1)) >> 1) >> (63 - shift));
  };
  Val high = window(0), middle = window(1), low = window(2);

  // The product has 2 bits before the point and 126 after it. Both words are then read as signed.
  Val middleProduct = mantissa * middle;
  Val bottom = middleProduct + highProduct(mantissa, low);
  Val top = mantissa * high + highProduct(mantissa, middle) + cast(bottom < middleProduct, DType::U64) + (bottom >> 63);
  Val quadrant = (top + (std::int64_t{1} << 61)) >> 62;
  auto toFloat = [](const Val &word) { return cast(bitcast(word, DType::I64), DType::F64); };
  Val fraction = fma(toFloat(bottom), 0x1p-64, toFloat(top - (quadrant << 62)));
  return {quadrant, fraction * (0x1p-63 * pi)};
}

/// {quadrant, r} such that x = quadrant pi/2 + r and |r| is about pi/4 at most, for x >= 0. Only the quadrant's two
/// lowest bits count.
Vals reduceToOctant(const Val &x) {
  Builder &b = x.builder();
  Val shifted = fma(x, 2 / pi, roundingShift(x));
  Val n = shifted - roundingShift(x);
  Val quadrant = bitsOf(shifted), r = x;
  bool hasFma = b.target().hasFma;
  for (double piece : hasFma ? byPrecision<Coefficients>(x, kHalfPi32, kHalfPi64)
                             : byPrecision<Coefficients>(x, kShortHalfPi32, kShortHalfPi64))
    r = fma(n, -piece, r);

  double limit = byPrecision(x, hasFma ? 0x1p17 : 0x1p13, 0x1p20);
  Val isHuge = (x > limit) & (x < kInfinity);
  auto reduceHuge = [&] {
    // The largest f32 reaches only the first 6 words.
    int words = byPrecision<int>(x, 6, kTwoOverPi.size());
    Ptr table = b.stackSlot(DType::U64, words);
    for (int i = 0; i < words; ++i)
      store(b.constant(DType::U64, kTwoOverPi[i]), table + i);
    Vals exact = forEachElement(select(isHuge, x, 1), {quadrant.dtype(), x.dtype()}, [&](ArrayRef<Val> element) {
      Vals wide = reduceExactly(cast(element[0], DType::F64), table);
      return Vals{cast(wide[0], quadrant.dtype()), cast(wide[1], x.dtype())};
    });
    return Vals{select(isHuge, exact[0], quadrant), select(isHuge, exact[1], r)};
  };
  return b.ifElse(b.unlikely(any(isHuge)), reduceHuge, [&] { return Vals{quadrant, r}; });
}

Val flipSign(const Val &x, const Val &signInTopBit) {
  return bitcast(bitsOf(x) ^ (signInTopBit & bitsOf(constantLike(x, -0.0))), x.dtype());
}

/// sin(|x| + quarterTurns pi/2).
Val sineOfMagnitude(const Val &x, int quarterTurns) {
  Vals reduced = reduceToOctant(abs(x));
  Val quadrant = reduced[0] + quarterTurns;
  const Val &r = reduced[1];
  Val z = r * r;
  Val sine = fma(r * z, polynomial(z, byPrecision<Coefficients>(x, kSin32, kSin64)), r);
  Val cosine = fma(z, polynomial(z, byPrecision<Coefficients>(x, kCos32, kCos64)), 1);
  int topBit = 8 * byteWidth(x.dtype()) - 1;
  return flipSign(select((quadrant << topBit) < 0, cosine, sine), quadrant << (topBit - 1));
}

} // namespace

Val sin(const Val &x) { return flipSign(sineOfMagnitude(x, 0), bitsOf(x)); }
Val cos(const Val &x) { return sineOfMagnitude(x, 1); }

Val atan2(const Val &y, const Val &x) {
  Val isSteep = abs(y) > abs(x);
  Val smaller = select(isSteep, abs(x), abs(y)), larger = select(isSteep, abs(y), abs(x));
  // 0 / 0 counts as 0, and inf / inf as 1.
  Val t = select(smaller == larger, cast(larger != 0, x.dtype()), smaller / larger);
  Val z = t * t;
  Val angle = fma(t * z, polynomial(z, byPrecision<Coefficients>(x, kAtan32, kAtan64)), t);
  Val isLeft = bitsOf(x) < 0;
  Val quarterTurns = select(isSteep, 1, select(isLeft, constantLike(x, 2), 0));
  Coefficients halfPi = byPrecision<Coefficients>(x, kHalfPi32, kHalfPi64);
  return copySign(fma(quarterTurns, halfPi[0], fma(quarterTurns, halfPi[1], select(isSteep ^ isLeft, -angle, angle))),
                  y);
}

} // namespace tj::emit::math
