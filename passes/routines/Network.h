// Sorts as many integers as fit in the registers, with a bitonic network.
//
// Neighbours in the order lie in one lane of neighbouring registers, so that most steps compare whole registers and
// need no shuffle. A transposition then puts them in the order of memory.
#pragma once

#include "passes/routines/Vector.h"

#include <limits>

namespace tj::routines {

constexpr int kMaxRegisters = 16;
template <typename Key> constexpr Index kMaxForNetwork = kMaxRegisters * kLanes<Key>;

template <typename Key, int Registers> class Network {
public:
  /// More than half of the registers must be needed.
  [[gnu::noinline]] static void sort(Key *keys, Index count) {
    Network network;
    auto &rows = network.rows;
    unroll<Registers>([&](int row) {
      Key *from = keys + row * kWidth;
      rows[row] =
          row < Registers / 2 ? load(from) : loadFirst(from, count - row * kWidth, std::numeric_limits<Key>::max());
    });
    unroll<std::countr_zero<unsigned>(Registers * kWidth)>([&](auto level) { network.template merge<2 << level>(); });
    if constexpr (kWidth > 1)
      unroll<std::countr_zero<unsigned>(Registers)>([&](int) { network.interleave(); });
    unroll<Registers>([&](int row) {
      if (row < Registers / 2)
        store(rows[row], keys + row * kWidth);
      else
        storeFirst(rows[row], keys + row * kWidth, count - row * kWidth);
    });
  }

private:
  static constexpr int kWidth = kLanes<Key>;

  /// Orders each element and the one whose number differs in the bits of `Flip`.
  template <unsigned Flip> TJ_INLINE void exchange() {
    constexpr int kRowFlip = Flip % Registers, kLaneFlip = Flip / Registers, kUpper = std::bit_floor(Flip);
    const Network old = *this;
    unroll<Registers>([&](auto row) {
      constexpr int kRow = row;
      Vector<Key> own = old.rows[kRow], other = old.rows[kRow ^ kRowFlip];
      other = shuffle<[](int lane) { return lane ^ kLaneFlip; }>(other, other);
      rows[kRow] = shuffle<[](int lane) { return (lane * Registers + kRow) & kUpper ? kWidth + lane : lane; }>(
          __builtin_elementwise_min(own, other), __builtin_elementwise_max(own, other));
    });
  }

  /// Makes sorted runs of `Length` from those of half that.
  template <unsigned Length> TJ_INLINE void merge() {
    exchange<Length - 1>();
    unroll<std::countr_zero(Length) - 1>([&](auto step) { exchange<(Length / 4 >> step)>(); });
  }

  /// A perfect shuffle of all elements.
  TJ_INLINE void interleave() {
    const Network old = *this;
    unroll<Registers>([&](auto row) {
      constexpr int kFirst = row % 2 * kWidth / 2;
      rows[row] = shuffle<[](int lane) { return lane % 2 * kWidth + kFirst + lane / 2; }>(
          old.rows[row / 2], old.rows[(row + Registers) / 2]);
    });
  }

  Vector<Key> rows[Registers];
};

/// At most `kMaxForNetwork`.
template <typename Key, int Registers = 1> TJ_INLINE void sortFew(Key *keys, Index count) {
  if (Registers == kMaxRegisters || count <= Registers * kLanes<Key>)
    Network<Key, Registers>::sort(keys, count);
  else if constexpr (Registers < kMaxRegisters)
    sortFew<Key, 2 * Registers>(keys, count);
}

} // namespace tj::routines
