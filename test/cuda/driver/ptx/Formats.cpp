#include "test/cuda/driver/ptx/Formats.h"

#include <algorithm>

namespace tj::driver {

long double valueOf(Type type, uint64_t bits) {
  long double value = 0;
  if (type.isFloat())
    withFormat(type, [&]<class Format>() { value = Format::read(bits); });
  else
    withInteger<8>(type, [&]<class T>() { value = fromBits<T>(bits); });
  return value;
}

long double roundToInteger(long double value, Rounding rounding) {
  return rounding == Rounding::Nearest ? std::rint(value)
         : rounding == Rounding::Zero  ? std::trunc(value)
         : rounding == Rounding::Down  ? std::floor(value)
                                       : std::ceil(value);
}

uint64_t roundTo(Type type, long double value, Rounding rounding) {
  int exponentBits = type.bits == 64 ? 11 : type == Type{Type::Float, 16} ? 5 : 8;
  int fractionBits = type.bits - 1 - exponentBits, maxExponent = (1 << (exponentBits - 1)) - 1;
  if (std::isfinite(value) && value != 0) {
    int lastPlace = std::max(std::ilogb(value), 1 - maxExponent) - fractionBits;
    value = std::ldexp(roundToInteger(std::ldexp(value, -lastPlace), rounding), lastPlace);
    long double largest = std::ldexp(2 - std::ldexp(1.0L, -fractionBits), maxExponent);
    bool inwards = rounding == Rounding::Zero || rounding == (value > 0 ? Rounding::Down : Rounding::Up);
    if (std::abs(value) > largest)
      value = std::copysign(inwards ? largest : HUGE_VALL, value);
  }
  // The value now fits, so these conversions are exact.
  auto exact = static_cast<double>(value);
  if (type.kind == Type::BFloat)
    return F32::write(static_cast<float>(exact)) >> 16;
  return type.bits == 16   ? F16::write(exact)
         : type.bits == 32 ? F32::write(static_cast<float>(exact))
                           : F64::write(exact);
}

} // namespace tj::driver
