// Element types, and single values of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tj {

/// Graph files and the C API store these numbers, so only append.
enum class DType : std::uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, C64, C128, BF16 };
constexpr int kNumDTypes = static_cast<int>(DType::BF16) + 1;

constexpr bool isHalf(DType t) { return t == DType::F16 || t == DType::BF16; }
constexpr bool isFloat(DType t) { return isHalf(t) || t == DType::F32 || t == DType::F64; }
constexpr bool isSigned(DType t) { return t >= DType::I8 && t <= DType::I64; }
constexpr bool isUnsigned(DType t) { return t >= DType::U8 && t <= DType::U64; }
constexpr bool isInteger(DType t) { return isSigned(t) || isUnsigned(t); }
constexpr bool isComplex(DType t) { return t == DType::C64 || t == DType::C128; }
/// The type of a complex type's parts. Any other type is its own.
constexpr DType realOf(DType t) { return t == DType::C64 ? DType::F32 : t == DType::C128 ? DType::F64 : t; }
/// What a type is computed and summed in: f32 for the 16-bit floats.
constexpr DType workingTypeOf(DType t) { return isHalf(t) ? DType::F32 : t; }
/// The complex type whose parts are f32 or f64.
constexpr DType complexOf(DType part) { return part == DType::F64 ? DType::C128 : DType::C64; }

/// Bytes per element in memory. A bool is one byte, and any but 0 reads as true.
constexpr int byteWidth(DType t) {
  constexpr int kWidths[kNumDTypes] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 8, 16, 2};
  return kWidths[static_cast<int>(t)];
}

/// "bool", "i8", "u16", "f32" and so on.
std::string_view nameOf(DType t);
std::optional<DType> parseDType(std::string_view name);

/// One value that is not complex, held as the zero-extended bits of its type.
struct Scalar {
  DType dtype = DType::F32;
  std::uint64_t bits = 0;

  /// Rounds to a float type; saturates to an integer type, where NaN gives 0.
  static Scalar fromDouble(DType dtype, double value);
  /// Rounds to a float type; wraps to an integer type.
  static Scalar fromInt(DType dtype, std::int64_t value);

  double toDouble() const;
  /// The value of a bool or an integer; a u64 above the signed range wraps.
  std::int64_t toInt() const;
  /// The same conversion as the `cast` primitive.
  Scalar castTo(DType target) const;

  bool operator==(const Scalar &) const = default;
};

} // namespace tj
