#include "ops/DType.h"

#include <bit>
#include <cmath>

namespace tj {

static constexpr std::string_view kNames[kNumDTypes] = {"bool", "i8",  "i16", "i32", "i64", "u8",   "u16", "u32",
                                                        "u64",  "f16", "f32", "f64", "c64", "c128", "bf16"};

std::string_view nameOf(DType t) { return kNames[static_cast<int>(t)]; }

std::optional<DType> parseDType(std::string_view name) {
  for (int i = 0; i < kNumDTypes; ++i)
    if (kNames[i] == name)
      return static_cast<DType>(i);
  return std::nullopt;
}

static std::uint64_t allBits(DType t) { return ~std::uint64_t{0} >> (64 - 8 * byteWidth(t)); }

/// By way of the odd one of the two floats around it, which makes the second rounding give what a single one would.
static std::uint64_t bfloat16Bits(long double value) {
  if (std::isnan(value))
    return 0x7fc0;
  const auto nearest = static_cast<float>(value);
  const std::uint32_t odd =
      (std::bit_cast<std::uint32_t>(nearest) - (std::abs(nearest) > std::abs(value))) | (nearest != value);
  return (odd + 0x7fff + (odd >> 16 & 1)) >> 16;
}

/// Converts straight from the source type: going through a double would round a large integer twice.
template <typename T> static Scalar roundToFloat(DType dtype, T value) {
  if (dtype == DType::F16)
    return {dtype, std::bit_cast<std::uint16_t>(static_cast<_Float16>(static_cast<double>(value)))};
  if (dtype == DType::BF16)
    return {dtype, bfloat16Bits(value)};
  if (dtype == DType::F32)
    return {dtype, std::bit_cast<std::uint32_t>(static_cast<float>(value))};
  return {dtype, std::bit_cast<std::uint64_t>(static_cast<double>(value))};
}

Scalar Scalar::fromDouble(DType dtype, double value) {
  if (isFloat(dtype))
    return roundToFloat(dtype, value);
  if (dtype == DType::Bool)
    return {dtype, value != 0};
  if (std::isnan(value))
    return {dtype, 0};
  double limit = std::ldexp(1.0, 8 * byteWidth(dtype) - isSigned(dtype));
  std::uint64_t highest = allBits(dtype) >> isSigned(dtype);
  if (value >= limit)
    return {dtype, highest};
  if (isUnsigned(dtype))
    return {dtype, value <= 0 ? 0 : static_cast<std::uint64_t>(value)};
  return value <= -limit ? Scalar{dtype, highest + 1} : fromInt(dtype, static_cast<std::int64_t>(value));
}

Scalar Scalar::fromInt(DType dtype, std::int64_t value) {
  if (isFloat(dtype))
    return roundToFloat(dtype, value);
  if (dtype == DType::Bool)
    return {dtype, value != 0};
  return {dtype, static_cast<std::uint64_t>(value) & allBits(dtype)};
}

double Scalar::toDouble() const {
  switch (dtype) {
  case DType::F16:
    return static_cast<double>(std::bit_cast<_Float16>(static_cast<std::uint16_t>(bits)));
  case DType::BF16:
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
  case DType::F32:
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  case DType::F64:
    return std::bit_cast<double>(bits);
  case DType::U64:
    return static_cast<double>(bits);
  default:
    return static_cast<double>(toInt());
  }
}

std::int64_t Scalar::toInt() const {
  int spare = isSigned(dtype) ? 64 - 8 * byteWidth(dtype) : 0;
  return static_cast<std::int64_t>(bits << spare) >> spare;
}

Scalar Scalar::castTo(DType target) const {
  if (isFloat(dtype))
    return fromDouble(target, toDouble());
  if (dtype == DType::U64 && isFloat(target))
    return roundToFloat(target, bits);
  return fromInt(target, toInt());
}

} // namespace tj
