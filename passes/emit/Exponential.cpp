// exp and log, and the functions built on them.
#include "passes/emit/Coefficients.h"
#include "passes/emit/Math.h"
#include "passes/emit/MathTools.h"

#include <numbers>

namespace tj::emit::math {

using llvm::ArrayRef;
using std::numbers::ln2;
using std::numbers::log2e;

namespace {

Coefficients piecesOfLn2(const Val &x) { return byPrecision<Coefficients>(x, kLn2Of32, kLn2Of64); }

/// An integer, as a float and in the lowest bits of `shifted`, there with a bias.
struct Exponent {
  Val n, shifted;
};

Exponent nearestInteger(const Val &x, double factor, int bias) {
  double shift = roundingShift(x) + bias;
  Val shifted = fma(x, factor, shift);
  return {shifted - shift, shifted};
}

/// The float whose exponent field holds the lowest bits of `shifted`.
Val powerOfTwo(const Exponent &exponent) {
  return bitcast(bitsOf(exponent.shifted) << fractionBits(exponent.n), exponent.n.dtype());
}

Val subtractLn2Times(const Val &x, const Val &n) {
  Coefficients pieces = piecesOfLn2(x);
  return fma(n, -pieces[1], fma(n, -pieces[0], x));
}

/// AVX-512's `p * 2^n`, which overflows and underflows as it should.
Val scaleNatively(const Val &p, const Val &n) {
  Builder &b = p.builder();
  constexpr int kCurrentRounding = 4;
  Val allLanes = b.constant(byPrecision(p, DType::I16, DType::I8), -1);
  Val rounding = b.constant(DType::I32, kCurrentRounding);
  return b.map(p.dtype(), {p, n}, [&](mlir::Type type, ArrayRef<mlir::Value> parts) {
    auto name = mlir::StringAttr::get(
        type.getContext(), byPrecision(p, "llvm.x86.avx512.mask.scalef.ps.512", "llvm.x86.avx512.mask.scalef.pd.512"));
    llvm::SmallVector<mlir::Value> arguments{parts[0], parts[1], parts[0], allLanes.parts()[0], rounding.parts()[0]};
    return b.create<mlir::LLVM::CallIntrinsicOp>(type, name, arguments).getResult(0);
  });
}

/// exp(x), given a way to get exp(x - n ln 2) from x and n. A very negative x, as in a masked softmax, gives 0 without
/// an underflow, which costs some processors over a hundred cycles.
Val expBy(const Val &x, llvm::function_ref<Val(const Val &x, const Val &n)> reducedExp) {
  const Target &target = x.builder().target();
  int bias = exponentBias(x);
  double limit = 2 * bias * ln2;
  if (target.hasAvx512 && x.lanes() == target.lanes(x.dtype())) {
    Val clamped = min(limit, x);
    Val n = nearestInteger(clamped, log2e, 0).n;
    return select(x < -(bias + fractionBits(x) + 1) * ln2, 0, scaleNatively(reducedExp(clamped, n), n));
  }
  // 2^n is applied in two halves, so that results overflow and turn subnormal where they should. At the lower limit
  // both exponent fields are 0.
  Val clamped = clamp(x, -limit, limit);
  Exponent exponent = nearestInteger(clamped, log2e, 2 * bias);
  Val bits = bitsOf(exponent.shifted);
  Val firstHalf = (bits << (fractionBits(x) - 1)) & bitsOf(constantLike(x, kInfinity));
  Val secondHalf = (bits << fractionBits(x)) - firstHalf;
  return reducedExp(clamped, exponent.n) * bitcast(firstHalf, x.dtype()) * bitcast(secondHalf, x.dtype());
}

/// A long Horner chain stalls the processor even when unrolled, so it is split into its even and odd terms. The
/// constant term is still added last, for accuracy.
Val shallowPolynomial(const Val &x, Coefficients coefficients) {
  constexpr std::size_t kLongestChain = 7;
  if (coefficients.size() <= kLongestChain)
    return polynomial(x, coefficients);
  std::array<llvm::SmallVector<double>, 2> halves;
  for (auto [power, coefficient] : llvm::enumerate(coefficients.subspan(1)))
    halves[power % 2].push_back(coefficient);
  Val z = x * x;
  Val even = polynomial(z, halves[0]);
  return fma(fma(polynomial(z, halves[1]), x, even), x, coefficients[0]);
}

Val expWith(const Val &x, Coefficients coefficients) {
  return expBy(x, [&](const Val &clamped, const Val &n) {
    Val r = subtractLn2Times(clamped, n);
    return fma(r, shallowPolynomial(r, coefficients), 1);
  });
}

/// x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). Where log(x) is not finite, `n` is log(x).
struct Binade {
  Val n, f;
};

Binade splitNormal(const Val &x) {
  Val lowest = bitsOf(constantLike(x, std::numbers::sqrt2 / 2));
  Val bits = bitsOf(x) - lowest;
  Val f = bitcast((bits & ((std::int64_t{1} << fractionBits(x)) - 1)) + lowest, x.dtype()) - 1;
  if (x.dtype() == DType::F32)
    return {cast(bits >> fractionBits(x), x.dtype()), f};
  // Before AVX-512, vectors of i64 have neither an arithmetic shift nor a conversion.
  Val biased = bitcast(bits + bitsOf(constantLike(x, 1)), DType::U64) >> fractionBits(x);
  return {bitcast(biased | bitcast(constantLike(x, 0x1p52), DType::U64), x.dtype()) - (0x1p52 + exponentBias(x)), f};
}

/// Testing for the rare arguments takes 3 instructions, and treating them without a branch 10.
Binade split(const Val &x) {
  Builder &b = x.builder();
  Val leastNormal = constantLike(x, std::ldexp(1.0, 1 - exponentBias(x)));
  // This addition moves the positive normal numbers to the top of the signed range.
  Val toTop = bitsOf(leastNormal);
  Val isRare = bitsOf(x) + toTop < toTop + toTop;
  Vals parts = b.ifElse(
      b.unlikely(any(isRare)),
      [&] {
        Val isTiny = x < leastNormal;
        Binade scaled = splitNormal(x * select(isTiny, constantLike(x, 0x1p64), 1));
        Val n = select(x < kInfinity, select(isTiny, scaled.n - 64, scaled.n), x);
        return Vals{select(x == 0, -kInfinity, select(x < 0, kNan, n)), scaled.f};
      },
      [&] {
        Binade plain = splitNormal(x);
        return Vals{plain.n, plain.f};
      });
  return {parts[0], parts[1]};
}

/// log(x) of an f64, by log(1 + f) = 2 atanh(f / (2 + f)).
Val logByAtanh(const Val &x, Coefficients coefficients) {
  auto [n, f] = split(x);
  Val s = f / (f + 2);
  Val z = s * s;
  // 2 s = f - s f, which keeps the rounding of s out of the leading term.
  return fma(n, ln2, fma(s, fma(z, polynomial(z, coefficients), -f), f));
}

/// An f64 with twice the precision.
struct Pair {
  Val high, low;
};

/// Exact if `a` is 0 or has the larger exponent.
Pair exactSum(const Val &a, const Val &b) {
  Val sum = a + b;
  return {sum, b - (sum - a)};
}

Pair exactProduct(const Val &a, const Val &b) {
  Val product = a * b;
  if (a.builder().target().hasFma)
    return {product, fma(a, b, -product)};
  auto halves = [](const Val &x) {
    Val high = bitcast(bitsOf(x) & -(std::int64_t{1} << 27), DType::F64);
    return Pair{high, x - high};
  };
  Pair x = halves(a), y = halves(b);
  return {product, (x.high * y.high - product) + x.high * y.low + x.low * y.high + x.low * y.low};
}

Pair multiply(const Pair &a, const Pair &b) {
  Pair product = exactProduct(a.high, b.high);
  return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

/// log(x) to about 64 bits: pow multiplies its error by up to 745.
Pair preciseLog(const Val &x) {
  auto [n, f] = split(x);
  Pair divisor = exactSum(constantLike(x, 2), f);
  Val reciprocal = 1 / divisor.high;
  Val quotient = f * reciprocal;
  Pair back = exactProduct(quotient, divisor.high);
  Pair s{quotient, ((f - back.high) - fma(quotient, divisor.low, back.low)) * reciprocal};

  Pair z = multiply(s, s);
  Pair series = exactSum(constantLike(x, kTwoThirds[0]), z.high * polynomial(z.high, kLongAtanh64));
  Pair tail = multiply(multiply(z, s), {series.high, series.low + kTwoThirds[1]});

  Pair leading = exactSum(n * kLn2Of64[0], s.high * 2);
  Pair sum = exactSum(leading.high, tail.high);
  Pair result = exactSum(sum.high, fma(n, kLn2Of64[1], fma(s.low, 2, tail.low) + leading.low + sum.low));
  return {select(abs(n) < kInfinity, result.high, n), result.low};
}

/// x^y for an f64 x that is not negative. Before its last rounding it is off by less than half a unit, so a power
/// that a float can hold is exact.
Val powOfMagnitude(const Val &x, const Val &y) {
  Pair logarithm = preciseLog(x);
  Pair product = exactProduct(logarithm.high, y);
  Val low = select(abs(product.high) < 1000, fma(logarithm.low, y, product.low), 0);
  return expBy(product.high, [&](const Val &high, const Val &n) {
    Pair r = exactSum(fma(n, -kLn2Of64[0], high), fma(n, -kLn2Of64[1], low));
    Pair head = exactSum(constantLike(x, 1), r.high);
    return head.high + fma(r.high * r.high, polynomial(r.high, kExpm1Of64), fma(r.low, head.high, head.low));
  });
}

} // namespace

Val exp(const Val &x) { return expWith(x, byPrecision<Coefficients>(x, kExp32, kExp64)); }

Val expOfNonPositive(const Val &x) {
  // At this limit the exponent field is 0.
  Val clamped = max(-exponentBias(x) * ln2, x);
  Exponent exponent = nearestInteger(clamped, log2e, exponentBias(x));
  Val r = subtractLn2Times(clamped, exponent.n);
  return fma(r, shallowPolynomial(r, byPrecision<Coefficients>(x, kExp32, kExp64)), 1) * powerOfTwo(exponent);
}

Val expm1(const Val &x) {
  // Below, the result rounds to -1; above, it overflows. 2^n is halved so that it does not overflow first.
  Val clamped = clamp(x, -40, byPrecision(x, 89.0, 710.0));
  Exponent exponent = nearestInteger(clamped, log2e, exponentBias(x) - 1);
  Val r = subtractLn2Times(clamped, exponent.n);
  Val reduced = fma(r * r, polynomial(r, byPrecision<Coefficients>(x, kExpm1Of32, kExpm1Of64)), r);
  Val half = powerOfTwo(exponent);
  return copySign(select(exponent.n == 0, reduced, fma(half, reduced, half - 0.5) * 2), x);
}

Val tanh(const Val &x) {
  // x = n ln(2) / 2 + r. The first term's tanh is (2^n - 1) / (2^n + 1), and the addition formula joins it with r's.
  // That damps the error of r as n grows, so ln 2 needs only one piece.
  double limit = byPrecision(x, 10.0, 20.0);
  Val clamped = clamp(x, -limit, limit);
  Exponent exponent = nearestInteger(clamped, 2 * log2e, exponentBias(x));
  Val r = fma(exponent.n, -ln2 / 2, clamped);
  Val z = r * r;
  Val tanhOfR = r * fma(z, polynomial(z, byPrecision<Coefficients>(x, kTanh32, kTanh64)), 1);
  Val scale = powerOfTwo(exponent);
  Val above = -(1 - scale), below = scale + 1; // Written so that -0 stays -0.
  return fma(below, tanhOfR, above) / fma(above, tanhOfR, below);
}

Val erf(const Val &x) {
  if (x.dtype() == DType::F32) {
    // As 1 - erfc, it is all but exactly rounded near 1, where a GELU cancels its leading digits.
    Val magnitude = min(4, abs(x));
    Val slope = polynomial(magnitude, kErfc32);
    Exponent exponent = nearestInteger(magnitude * slope, 1, exponentBias(x));
    Val r = fma(magnitude, slope, -exponent.n), scale = powerOfTwo(exponent);
    return withSignOf(fma(-scale, r * polynomial(r, kExp2m1Of32), 1 - scale), x);
  }
  Val magnitude = min(6, abs(x));
  Val near = fma(magnitude, polynomial(magnitude * magnitude, kErfNear64), magnitude);
  Val far = 1 - exp(polynomial(magnitude - 1, kErfFar64));
  return withSignOf(select(magnitude < 1, near, far), x);
}

Val log(const Val &x) {
  if (x.dtype() == DType::F64)
    return logByAtanh(x, kAtanh64);
  auto [n, f] = split(x);
  return fma(n, ln2, fma(f * f, polynomial(f, kLog32), f));
}

Val log1p(const Val &x) {
  Val sum = x + 1;
  Val lost = (x - (sum - 1)) / sum;
  return copySign(log(sum) + select(isNan(lost), 0, lost), x);
}

Val pow(const Val &x, const Val &y) {
  Val base = abs(x);
  Val magnitude =
      x.dtype() == DType::F64
          ? powOfMagnitude(base, y)
          : cast(expWith(logByAtanh(cast(base, DType::F64), kShortAtanh64) * cast(y, DType::F64), kShortExp64),
                 x.dtype());
  Val isInteger = trunc(y) == y;
  Val isOdd = isInteger & (abs(y) >= 1) & (trunc(y * 0.5) != y * 0.5);
  Val result = select(isOdd, copySign(magnitude, x), magnitude);
  result = select((x < 0) & (x > -kInfinity) & ~isInteger, kNan, result);
  return select((y == 0) | (x == 1) | ((x == -1) & (abs(y) == kInfinity)), 1, result);
}

} // namespace tj::emit::math
