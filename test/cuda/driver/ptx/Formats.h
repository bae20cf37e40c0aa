// The floating-point formats, as bits in a register.
#pragma once

#include "test/cuda/driver/ptx/Statement.h"

#include <cmath>

namespace tj::driver {

enum class Rounding : uint8_t { Nearest, Zero, Down, Up };

/// Exact for every number of every type, 64-bit integers included.
long double valueOf(Type type, uint64_t bits);

long double roundToInteger(long double value, Rounding rounding);

/// The bits of `value` in a floating-point type.
uint64_t roundTo(Type type, long double value, Rounding rounding);

// `Value` is the type to compute in. Below 64 bits, the device gives one NaN, whatever NaN went in.

struct F64 {
  using Value = double;
  static Value read(uint64_t bits) { return fromBits<double>(bits); }
  static uint64_t write(Value value) { return toBits(value); }
};

struct F32 {
  using Value = float;
  static Value read(uint64_t bits) { return fromBits<float>(bits); }
  static uint64_t write(Value value) { return std::isnan(value) ? 0x7fffffff : toBits(value); }
};

/// A sum, product or fused multiply-add in double is exact enough that rounding it again gives the right result.
struct F16 {
  using Value = double;
  static Value read(uint64_t bits) { return static_cast<float>(fromBits<_Float16>(bits)); }
  static uint64_t write(Value value) { return std::isnan(value) ? 0x7fff : toBits(static_cast<_Float16>(value)); }
};

struct BF16 {
  using Value = double;
  static Value read(uint64_t bits) { return fromBits<float>(bits << 16); }
  static uint64_t write(Value value) { return roundTo({Type::BFloat, 16}, value, Rounding::Nearest); }
};

/// Calls `function.operator()<Format>()` with the format of one element of `type`.
template <class F> void withFormat(Type type, F function) {
  if (type.kind == Type::BFloat)
    function.template operator()<BF16>();
  else if (type.bits == 16)
    function.template operator()<F16>();
  else if (type.bits == 32)
    function.template operator()<F32>();
  else
    function.template operator()<F64>();
}

} // namespace tj::driver
