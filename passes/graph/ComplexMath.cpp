// The formulas have no branches, and overflow only where the result does. Products and quotients treat NaN and infinity
// as NumPy's do, and the functions as C's.
#include "passes/graph/ComplexMath.h"

#include "ops/Error.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace tj {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// From here on, exp(-x) is lost beside exp(x) even in float64.
constexpr double kOneSided = 20;
/// NumPy multiplies out the integer powers below this.
constexpr double kMaxUnrolledPower = 100;

/// A real or bool tensor, with operators.
struct Real {
  const GraphBuilder *build;
  Value value;

  Real operator()(Op op) const { return {build, (*build)(op, value)}; }
  Real operator()(Op op, Real other) const { return {build, (*build)(op, {value, other.value})}; }
  Real constant(double number) const { return {build, build->constantLike(value, number)}; }
  bool isDouble() const { return ir::dtypeOf(value) == DType::F64; }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TJ_OPERATOR(symbol, op)                                                                                        \
  [[maybe_unused]] Real operator symbol(Real a, Real b) { return a(Op::op, b); }                                       \
  [[maybe_unused]] Real operator symbol(Real a, double b) { return a(Op::op, a.constant(b)); }                         \
  [[maybe_unused]] Real operator symbol(double a, Real b) { return b.constant(a)(Op::op, b); }
// NOLINTEND(bugprone-macro-parentheses)
TJ_OPERATOR(+, Add)
TJ_OPERATOR(-, Sub)
TJ_OPERATOR(*, Mul)
TJ_OPERATOR(/, Div)
TJ_OPERATOR(<, Lt)
TJ_OPERATOR(<=, Le)
TJ_OPERATOR(&, And)
TJ_OPERATOR(|, Or)
#undef TJ_OPERATOR

Real equal(Real a, Real b) { return a(Op::Eq, b); }
Real equal(Real a, double b) { return a(Op::Eq, a.constant(b)); }
Real isNumber(Real a) { return equal(a, a); }
Real isInfinite(Real a) { return equal(a(Op::Abs), kInfinity); }
Real isFinite(Real a) { return a(Op::Abs) < kInfinity; }
Real select(Real mask, Real a, Real b) { return {a.build, (*a.build)(Op::Select, {mask.value, a.value, b.value})}; }
Real select(Real mask, double a, Real b) { return select(mask, b.constant(a), b); }

struct Complex {
  Real re, im;

  Complex constant(double real, double imaginary) const { return {re.constant(real), re.constant(imaginary)}; }
  Real isZero() const { return equal(re, 0) & equal(im, 0); }
  Real hasInfinity() const { return isInfinite(re) | isInfinite(im); }
};

Complex select(Real mask, Complex a, Complex b) { return {select(mask, a.re, b.re), select(mask, a.im, b.im)}; }

Complex multiply(Complex a, Complex b) {
  if (a.re.value == b.re.value && a.im.value == b.im.value) {
    Real cross = a.re * a.im;
    return {a.re * a.re - a.im * a.im, cross + cross};
  }
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/// Smith's method: the divisor's smaller part is divided by its larger, so no square is formed.
Complex divide(Complex a, Complex b) {
  Real isFlat = b.im(Op::Abs) <= b.re(Op::Abs), byZero = b.isZero();
  Real larger = select(isFlat, b.re, b.im), smaller = select(isFlat, b.im, b.re);
  Real along = select(isFlat, a.re, a.im), across = select(isFlat, a.im, a.re);
  Real ratio = smaller / larger, scale = select(byZero, kInfinity, 1 / (larger + smaller * ratio));
  Real turned = along * ratio;
  return {select(byZero, a.re, along + across * ratio) * scale,
          select(byZero, a.im, select(isFlat, across - turned, turned - across)) * scale};
}

/// Brings a number's parts to where their squares are safe, by an even power of two.
class Scaled {
public:
  explicit Scaled(Complex z)
      : exponent(z.re.isDouble() ? 600 : 88), larger(z.re(Op::Abs)(Op::Max, z.im(Op::Abs))),
        isLarge(std::ldexp(1, exponent / 2) < larger), isSmall(larger < std::ldexp(1, -exponent / 2)),
        parts{z.re * factorTo(1), z.im * factorTo(1)} {}

  const Complex &value() const { return parts; }
  Real squaredSize() const { return parts.re * parts.re + parts.im * parts.im; }
  Real factorTo(double power) const { return choose(std::exp2(-exponent * power), std::exp2(exponent * power), 1); }
  Real logOfFactor() const { return choose(-exponent * std::numbers::ln2, exponent * std::numbers::ln2, 0); }

private:
  Real choose(double ifLarge, double ifSmall, double otherwise) const {
    return select(isLarge, ifLarge, select(isSmall, ifSmall, larger.constant(otherwise)));
  }

  int exponent;
  Real larger, isLarge, isSmall;
  Complex parts;
};

Real absolute(Complex z) {
  Scaled scaled(z);
  return select(z.hasInfinity(), kInfinity, scaled.squaredSize()(Op::Sqrt) * scaled.factorTo(-1));
}

Complex squareRoot(Complex z) {
  Scaled scaled(z);
  Real larger = (0.5 * (scaled.value().re(Op::Abs) + scaled.squaredSize()(Op::Sqrt)))(Op::Sqrt)*scaled.factorTo(-0.5);
  larger = select(z.hasInfinity(), kInfinity, larger);
  Real smaller = select(isInfinite(z.im), kInfinity, select(z.isZero(), 0, z.im(Op::Abs) / (larger + larger)));
  Real isLeft = z.re < 0;
  return {select(isLeft, smaller, larger), select(isLeft, larger, smaller)(Op::CopySign, z.im)};
}

/// The cosine and sine of an angle. Beside an infinite factor only their signs count, so there they are never NaN.
Complex direction(Real angle, Real isUnbounded) {
  Real isLost = isUnbounded & isFinite(angle)(Op::Not);
  return {select(isLost, 1, angle(Op::Cos)), angle(Op::Sin)};
}

/// `factor * size * more`, where a zero factor wins over a size that is not finite.
Real grow(Real factor, Real size, Real more) {
  return select(equal(factor, 0), factor * size.constant(1)(Op::CopySign, size), factor * size * more);
}

Complex exponential(Complex z) {
  // exp(re) may overflow where its product with a sine does not.
  Real isLarge = (z.re.isDouble() ? 700 : 80) < z.re;
  Real size = select(isLarge, 0.5 * z.re, z.re)(Op::Exp), more = select(isLarge, size, size.constant(1));
  Complex unit = direction(z.im, isInfinite(z.re));
  Real vanishes = equal(z.re, -kInfinity) & isFinite(z.im)(Op::Not);
  return {unit.re * size * more, select(vanishes, 0, grow(unit.im, size, more))};
}

Complex exponentialLessOne(Complex z) {
  Real half = (0.5 * z.im)(Op::Sin);
  return {z.re(Op::Expm1) * z.im(Op::Cos) - 2 * half * half, z.re(Op::Exp) * z.im(Op::Sin)};
}

Complex logarithm(Complex z) {
  Scaled scaled(z);
  Real x = z.re(Op::Abs), y = z.im(Op::Abs), larger = x(Op::Max, y), smaller = x(Op::Min, y);
  Real nearOne = 0.5 * ((larger - 1) * (larger + 1) + smaller * smaller)(Op::Log1p);
  Real size =
      select((0.5 < larger) & (larger < 2), nearOne, 0.5 * scaled.squaredSize()(Op::Log) - scaled.logOfFactor());
  return {select(z.hasInfinity(), kInfinity, size), z.im(Op::Atan2, z.re)};
}

/// cosh(x) and sinh(x), each as a product with `more`, which stays finite for longer than they do.
struct Hyperbolic {
  Real cosh, sinh, more;
};

Hyperbolic hyperbolic(Real x) {
  Real size = x(Op::Abs), isLarge = kOneSided < size;
  Real grown = select(isLarge, 0.5 * size, size)(Op::Expm1), whole = grown + 1, lost = grown / whole;
  return {select(isLarge, 0.5 * whole, 1 + 0.5 * grown * lost),
          (0.5 * select(isLarge, whole, grown + lost))(Op::CopySign, x), select(isLarge, whole, x.constant(1))};
}

/// `factor * sinh`, which a zero on either side makes zero.
Real timesSinh(Real factor, const Hyperbolic &h) {
  return select(equal(h.sinh, 0) & isNumber(factor)(Op::Not), 0, grow(factor, h.sinh, h.more));
}

Complex sine(Complex z) {
  Hyperbolic h = hyperbolic(z.im);
  Complex unit = direction(z.re, isInfinite(z.im));
  return {grow(unit.im, h.cosh, h.more), timesSinh(unit.re, h)};
}

Complex cosine(Complex z) {
  Hyperbolic h = hyperbolic(z.im);
  Complex unit = direction(z.re, isInfinite(z.im));
  return {unit.re * h.cosh * h.more, timesSinh(unit.im, h)(Op::Neg)};
}

Complex hyperbolicTangent(Complex z) {
  Real size = z.re(Op::Abs), isLarge = kOneSided < size, cos = z.im(Op::Cos), cross = z.im(Op::Sin) * cos;
  Hyperbolic h = hyperbolic(z.re);
  Real divisor = h.sinh * h.sinh + cos * cos, isBounded = isFinite(z.im) | isInfinite(z.re);
  Real re = select(isLarge & isBounded, z.re.constant(1)(Op::CopySign, z.re), h.sinh * h.cosh / divisor);
  Real im = select(isLarge, 4 * cross * (-2 * size)(Op::Exp), cross / divisor);
  return {select(equal(z.re, 0), z.re, re),
          select(equal(z.im, 0), z.im, select(isInfinite(z.re) & isFinite(z.im)(Op::Not), 0, im))};
}

Complex integerPower(Complex base, int exponent) {
  if (exponent == 1)
    return base;
  Complex root = integerPower(base, exponent / 2), square = multiply(root, root);
  return exponent % 2 ? multiply(base, square) : square;
}

std::optional<double> realConstant(Complex z) {
  std::optional<Scalar> re = ir::constantOf(z.re.value), im = ir::constantOf(z.im.value);
  return re && im && im->toDouble() == 0 ? std::optional(re->toDouble()) : std::nullopt;
}

Complex power(Complex base, Complex exponent) {
  Complex one = base.constant(1, 0), undefined = base.constant(kNaN, kNaN);
  double known = realConstant(exponent).value_or(kNaN);
  if (known == 0.5)
    return squareRoot(base);
  if (known == 0)
    return one;
  if (known == std::trunc(known) && std::fabs(known) < kMaxUnrolledPower) {
    Complex product = integerPower(base, static_cast<int>(std::fabs(known)));
    return known > 0 ? product : select(base.isZero(), undefined, divide(one, product));
  }
  Complex ofZero = select(0 < exponent.re, base.constant(0, 0), undefined);
  return select(exponent.isZero(), one,
                select(base.isZero(), ofZero, exponential(multiply(exponent, logarithm(base)))));
}

/// By the real parts, and then the imaginary ones. `order` is `Lt` or `Le`.
Real precedes(Complex a, Op order, Complex b) {
  return ((a.re < b.re) & isNumber(a.im) & isNumber(b.im)) | (equal(a.re, b.re) & a.im(order, b.im));
}

Complex evaluate(Op op, Complex a, Complex b) {
  switch (op) {
  case Op::Neg:
  case Op::RoundEven:
    return {a.re(op), a.im(op)};
  case Op::Add:
  case Op::Sub:
    return {a.re(op, b.re), a.im(op, b.im)};
  case Op::Mul:
    return multiply(a, b);
  case Op::Div:
    return divide(a, b);
  case Op::Pow:
    return power(a, b);
  case Op::Abs:
    return {absolute(a), {}};
  case Op::Sqrt:
    return squareRoot(a);
  case Op::Exp:
    return exponential(a);
  case Op::Expm1:
    return exponentialLessOne(a);
  case Op::Log:
    return logarithm(a);
  case Op::Log1p:
    return logarithm({a.re + 1, a.im});
  case Op::Sin:
    return sine(a);
  case Op::Cos:
    return cosine(a);
  case Op::Tanh:
    return hyperbolicTangent(a);
  case Op::Max:
  case Op::Min: {
    Real isFirst = op == Op::Max ? precedes(b, Op::Le, a) : precedes(a, Op::Le, b);
    return select(isFirst | (isNumber(a.re) & isNumber(a.im))(Op::Not), a, b);
  }
  case Op::Eq:
    return {equal(a.re, b.re) & equal(a.im, b.im), {}};
  case Op::Ne:
    return {a.re(op, b.re) | a.im(op, b.im), {}};
  case Op::Lt:
  case Op::Le:
    return {precedes(a, op, b), {}};
  default:
    throw Error(ErrorKind::Type, std::string(infoOf(op).mnemonic) + " does not take complex numbers");
  }
}

} // namespace

ComplexParts buildComplexMath(const GraphBuilder &build, Op op, ArrayRef<ComplexParts> operands) {
  auto wrap = [&](const ComplexParts &z) { return Complex{{&build, z.real}, {&build, z.imaginary}}; };
  Complex result = evaluate(op, wrap(operands.front()), wrap(operands.back()));
  return {result.re.value, result.im.value};
}

} // namespace tj
