// Floating-point arithmetic. The manual does not fix the results of approximate instructions, so the one that is here
// is as far off as it may be.

#include "test/cuda/driver/ptx/Formats.h"

namespace tj::driver {
namespace {

template <class Format, bool Paired, class F, size_t... I>
const Instruction *applyToFloats(const Instruction *in, uint64_t *r, Thread &) {
  auto element = [&](int shift) { return Format::write(F{}(Format::read(r[in->operands[I + 1]] >> shift)...)); };
  if constexpr (Paired)
    r[in->operands[0]] = element(0) | element(16) << 16;
  else
    r[in->operands[0]] = element(0);
  return in + 1;
}

template <size_t Arity, class F> void computeFloats(Statement &s, F) {
  Type type = s.takeType();
  [&]<size_t... I>(std::index_sequence<I...>) {
    if (type.paired)
      s.emitPlain(type.kind == Type::BFloat ? applyToFloats<BF16, true, F, I...> : applyToFloats<F16, true, F, I...>,
                  Arity);
    else
      withFormat(type, [&]<class Format>() { s.emitPlain(applyToFloats<Format, false, F, I...>, Arity); });
  }(std::make_index_sequence<Arity>{});
}

/// -0 is less than +0, and a NaN loses unless `KeepsNaN`.
template <bool IsMax, bool KeepsNaN> struct Extreme {
  template <class T> T operator()(T a, T b) const {
    if (std::isnan(a) || std::isnan(b))
      return std::isnan(a) == KeepsNaN ? a : b;
    bool less = a == b ? std::signbit(a) : a < b;
    return less == IsMax ? b : a;
  }
};

template <bool IsMax> void decodeExtreme(Statement &s) {
  if (s.take("NaN"))
    computeFloats<2>(s, Extreme<IsMax, true>{});
  else
    computeFloats<2>(s, Extreme<IsMax, false>{});
}

void decodeClassTest(Statement &s) {
  // A bit for each result of fpclassify. The manual counts zero as normal.
  constexpr uint32_t kNaN = 1 << FP_NAN, kInfinite = 1 << FP_INFINITE, kSubnormal = 1 << FP_SUBNORMAL;
  constexpr uint32_t kNormal = 1 << FP_NORMAL | 1 << FP_ZERO;
  constexpr std::array kClasses = {kNormal | kSubnormal, kInfinite, ~kNaN, kNaN, kNormal, kSubnormal};
  uint32_t classes = kClasses[s.requireOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})];
  withFormat(s.takeType(), [&]<class Format>() {
    s.emitPlain(
        [](const Instruction *in, uint64_t *r, Thread &) {
          r[in->operands[0]] = in->mode >> std::fpclassify(Format::read(r[in->operands[1]]));
          return in + 1;
        },
        1, classes);
  });
}

} // namespace

bool decodeFloat(Statement &s) {
  if (std::optional<Type> type = s.modifiers.empty() ? std::nullopt : Type::parse(s.modifiers.back());
      !type || (type->kind != Type::Float && type->kind != Type::BFloat))
    return false;
  // Without a rounding modifier the assembler may fuse a product with a sum. Here it never does.
  if (s.opcode == "add" || s.opcode == "sub" || s.opcode == "mul")
    s.take("rn");
  else if (s.opcode == "fma" || s.opcode == "div" || s.opcode == "rcp" || s.opcode == "sqrt")
    s.require("rn");

  if (s.opcode == "add")
    computeFloats<2>(s, [](auto a, auto b) { return a + b; });
  else if (s.opcode == "sub")
    computeFloats<2>(s, [](auto a, auto b) { return a - b; });
  else if (s.opcode == "mul")
    computeFloats<2>(s, [](auto a, auto b) { return a * b; });
  else if (s.opcode == "fma")
    computeFloats<3>(s, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  else if (s.opcode == "div")
    computeFloats<2>(s, [](auto a, auto b) { return a / b; });
  else if (s.opcode == "rcp")
    computeFloats<1>(s, [](auto a) { return 1 / a; });
  else if (s.opcode == "sqrt")
    computeFloats<1>(s, [](auto a) { return std::sqrt(a); });
  else if (s.opcode == "ex2" && s.take("approx") && s.take("ftz") && s.take("f32"))
    s.compute([](float a) { return a < -126 ? 0 : std::exp2(a) * (a == 0 ? 1 : 1 + 0x1p-22F); });
  else if (s.opcode == "neg")
    computeFloats<1>(s, [](auto a) { return -a; });
  else if (s.opcode == "abs")
    computeFloats<1>(s, [](auto a) { return std::abs(a); });
  else if (s.opcode == "min")
    decodeExtreme<false>(s);
  else if (s.opcode == "max")
    decodeExtreme<true>(s);
  else if (s.opcode == "testp")
    decodeClassTest(s);
  else if (s.opcode == "copysign" && s.take("f32"))
    s.compute([](float sign, float magnitude) { return std::copysign(magnitude, sign); });
  else if (s.opcode == "copysign" && s.take("f64"))
    s.compute([](double sign, double magnitude) { return std::copysign(magnitude, sign); });
  else
    return false;
  return true;
}

} // namespace tj::driver
