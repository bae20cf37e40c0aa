// What the routines of CPUs and GPUs share. It includes no C++ library, as there is none for a GPU.
#pragma once

#include <stdint.h>

#define TJ_INLINE [[gnu::always_inline]] inline

namespace tj::routines {

using Index = int64_t;

template <typename T> TJ_INLINE constexpr T min(T a, T b) { return b < a ? b : a; }
template <typename T> TJ_INLINE constexpr T max(T a, T b) { return b > a ? b : a; }

/// Maps numbers of any type to signed integers in the same order. They are passed as their bits, in a `Key` or a vector
/// of them.
template <typename T> class Order {
public:
  using Key = decltype(__builtin_choose_expr(sizeof(T) == 4, int32_t{}, int64_t{}));

  explicit Order(bool isDescending) : flip((__is_unsigned(T) ? kSign : 0) ^ (isDescending ? -1 : 0)) {}

  /// `numberOf` undoes this, except for the bits of a NaN. So -0.0 comes before 0.0.
  template <typename K> TJ_INLINE K keyOf(K bits) const {
    if constexpr (kIsFloat)
      bits = (bits & ~kSign) > kInfinity ? K(kNan) : flipNegative(bits);
    return bits ^ flip;
  }

  TJ_INLINE Key numberOf(Key key) const { return kIsFloat ? flipNegative(key ^ flip) : key ^ flip; }

  /// The same for equal numbers.
  template <typename K> TJ_INLINE K rankOf(K bits) const {
    return keyOf(kIsFloat ? (bits == kSign ? K(0) : bits) : bits);
  }

private:
  template <typename K> TJ_INLINE static K flipNegative(K bits) {
    return bits ^ (bits >> (8 * sizeof(T) - 1) & ~kSign);
  }

  static constexpr bool kIsFloat = __is_floating_point(T);
  static constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  static constexpr Key kInfinity = __builtin_bit_cast(Key, T(kIsFloat ? __builtin_inf() : 0));
  static constexpr Key kNan = __builtin_bit_cast(Key, T(kIsFloat ? __builtin_nan("") : 0));

  Key flip;
};

} // namespace tj::routines
