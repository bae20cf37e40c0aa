// Vectors as wide as the target's registers.
#pragma once

#include "passes/routines/Scalars.h"

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

/// Put before a plain loop, so that its last elements also go in one step.
#ifdef __AVX512F__
#define TJ_VECTORIZED _Pragma("clang loop vectorize_predicate(enable) interleave_count(1)")
#else
#define TJ_VECTORIZED _Pragma("clang loop interleave_count(1)")
#endif

namespace tj::routines {

// SSE2 cannot shuffle by a variable, so its vectors have one lane.
#if defined(__AVX512F__)
template <typename T> constexpr int kLanes = 64 / sizeof(T);
#elif defined(__AVX2__)
template <typename T> constexpr int kLanes = 32 / sizeof(T);
#elif defined(__ARM_NEON)
template <typename T> constexpr int kLanes = 16 / sizeof(T);
#else
template <typename T> constexpr int kLanes = 1;
#endif

template <typename T, int Lanes = kLanes<T>> using Vector [[clang::ext_vector_type(Lanes)]] = T;

/// Calls `body` with the constants from 0 to `Count`.
template <int Count, typename Body> TJ_INLINE void unroll(Body body) {
  [&]<int... Step>(std::integer_sequence<int, Step...>) __attribute__((always_inline, flatten)) {
    (body(std::integral_constant<int, Step>()), ...);
  }(std::make_integer_sequence<int, Count>());
}

template <typename T, int Lanes = kLanes<T>> TJ_INLINE Vector<T, Lanes> load(const T *from) {
  Vector<T, Lanes> vector;
  __builtin_memcpy_inline(&vector, from, sizeof vector);
  return vector;
}

template <typename V> TJ_INLINE void store(V vector, void *to) { __builtin_memcpy_inline(to, &vector, sizeof vector); }

/// Lane i of the result is lane `Pick(i)` of `a` followed by `b`.
template <auto Pick, typename V> TJ_INLINE V shuffle(V a, V b) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
    return __builtin_shufflevector(a, b, Pick(Lane)...);
  }(std::make_integer_sequence<int, __builtin_vectorelements(V)>());
}

/// True in the first `count` lanes, which may be any number that fits 32 bits.
template <typename T> TJ_INLINE auto firstLanes(Index count) {
  constexpr std::int32_t kSteps[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  using Counter = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  auto lanes = __builtin_convertvector(load<std::int32_t, kLanes<T>>(kSteps), Vector<Counter>);
  return __builtin_convertvector(lanes < static_cast<Counter>(count), Vector<bool, kLanes<T>>);
}

/// The other lanes touch no memory, and hold `rest`.
template <typename T> TJ_INLINE Vector<T> loadFirst(const T *from, Index count, T rest) {
  return __builtin_masked_load(firstLanes<T>(count), from, Vector<T>(rest));
}

template <typename T> TJ_INLINE void storeFirst(Vector<T> vector, T *to, Index count) {
  __builtin_masked_store(firstLanes<T>(count), vector, to);
}

/// A bit for each lane of a comparison.
template <typename V> TJ_INLINE std::uint64_t bitsOf(V comparison) {
  constexpr int kCount = __builtin_vectorelements(V);
  auto flags = __builtin_convertvector(comparison, Vector<bool, kCount>);
  std::uint64_t bits = 0;
  __builtin_memcpy_inline(&bits, &flags, sizeof flags);
  return bits & (~std::uint64_t{0} >> (64 - kCount));
}

/// For each set of `Lanes` lanes: those in it, in order, and then the others. A lane is `Words` of what a shuffle
/// moves.
template <int Lanes, int Words = 1>
constexpr auto kChosenFirst = [] {
  std::array<std::array<std::uint8_t, Lanes * Words>, 1 << Lanes> table{};
  for (int set = 0; set < 1 << Lanes; ++set) {
    int next = 0;
    for (int isChosen : {1, 0})
      for (int word = 0; word < Lanes * Words; ++word)
        if ((set >> (word / Words) & 1) == isChosen)
          table[set][next++] = word;
  }
  return table;
}();

} // namespace tj::routines
