// cvt: one general routine, and quick forms of the conversions that kernels use most.

#include "test/cuda/driver/ptx/Formats.h"

#include <algorithm>

namespace tj::driver {
namespace {

struct Conversion {
  Type to, from;
  Rounding rounding;
  bool toIntegral : 1, saturates : 1;

  uint64_t operator()(uint64_t bits) const {
    long double value = valueOf(from, bits);
    if (toIntegral)
      value = roundToInteger(value, rounding);
    if (to.isFloat())
      return roundTo(to, !saturates ? value : value > 0 ? std::min(value, 1.0L) : 0, rounding);
    uint64_t result = 0;
    withInteger<8>(to, [&]<class T>() {
      using Limits = std::numeric_limits<T>;
      if (std::isnan(value))
        result = from.bits == 64 || to.bits == 64 ? toBits(static_cast<T>(uint64_t{1} << (to.bits - 1))) : 0;
      else
        result = toBits(static_cast<T>(std::clamp<long double>(value, Limits::min(), Limits::max())));
    });
    return result;
  }
};

/// `offset` holds the `Conversion`.
const Instruction *convert(const Instruction *in, uint64_t *r, Thread &) {
  r[in->operands[0]] = fromBits<Conversion>(in->offset)(r[in->operands[1]]);
  return in + 1;
}

const Instruction *convertPair(const Instruction *in, uint64_t *r, Thread &) {
  auto conversion = fromBits<Conversion>(in->offset);
  r[in->operands[0]] = conversion(r[in->operands[1]]) << 16 | conversion(r[in->operands[2]]);
  return in + 1;
}

/// Returns false if there is no quick form.
bool emitQuickConversion(Statement &s, const Conversion &c) {
  if (c.saturates || c.to.paired || c.to.kind == Type::BFloat)
    return false;
  bool nearest = c.rounding == Rounding::Nearest;
  if (!c.from.isFloat() && !c.to.isFloat()) {
    withInteger<8>(c.from, [&]<class From>() {
      withInteger<8>(c.to, [&]<class To>() { s.compute([](From a) { return static_cast<To>(a); }); });
    });
  } else if (nearest && c.to.isFloat() && !c.from.isFloat()) {
    withInteger<8>(c.from, [&]<class From>() {
      withFormat(c.to, [&]<class To>() { s.compute([](From a) { return To::write(static_cast<To::Value>(a)); }); });
    });
  } else if (nearest && c.to.isFloat()) {
    withFormat(c.from, [&]<class From>() {
      if (c.toIntegral)
        s.compute([](uint64_t a) { return From::write(std::rint(From::read(a))); });
      else
        withFormat(c.to, [&]<class To>() {
          s.compute([](uint64_t a) { return To::write(static_cast<To::Value>(From::read(a))); });
        });
    });
  } else {
    return false;
  }
  return true;
}

} // namespace

bool decodeConversion(Statement &s) {
  if (s.opcode != "cvt")
    return false;
  Type to = s.takeType(), from = s.takeType();
  bool sameFloat = to.isFloat() && to == from;
  std::optional<unsigned> integral, rounding;
  if (from.isFloat() && !to.isFloat())
    integral = s.requireOneOf({"rni", "rzi", "rmi", "rpi"});
  else if (sameFloat)
    integral = s.takeOneOf({"rni", "rzi", "rmi", "rpi"});
  else if (to.isFloat() && (!from.isFloat() || to.bits <= from.bits))
    rounding = s.requireOneOf({"rn", "rz", "rm", "rp"});
  Conversion conversion{to, from, static_cast<Rounding>(integral.value_or(rounding.value_or(0))), integral.has_value(),
                        s.take("sat")};
  static_assert(sizeof conversion == sizeof(Instruction::offset));
  if (!emitQuickConversion(s, conversion)) {
    conversion.to.paired = false;
    s.emitPlain(to.paired ? convertPair : convert, to.paired ? 2 : 1);
    s.program.code.back().offset = toBits(conversion);
  }
  return true;
}

} // namespace tj::driver
