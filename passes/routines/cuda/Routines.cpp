// The routines of ../Routines.cpp for a GPU, with the same arguments and results. All `kThreads` threads of a block
// make each call together, and pass the scratch memory that passes/cuda/RoutineScratch.h asks for.
#include "passes/routines/cuda/Sorter.h"

namespace tj::routines::cuda {

template <typename T> using Bits = Order<T>::Key;

template <typename T>
TJ_INLINE void sortValues(const Bits<T> *row, Bits<T> *values, Index length, Index wanted, Order<T> order,
                          Bits<T> *scratch) {
  Sorter<Bits<T>>::sort(
      length, wanted, scratch, [&](Index i) { return order.keyOf(row[i]); },
      [&](Index i, Bits<T> key) { values[i] = order.numberOf(key); });
}

/// Each place is packed below its number's rank, which keeps ties in order.
template <typename T>
TJ_INLINE void sortPlaces(const Bits<T> *row, Index *places, Index length, Index wanted, Order<T> order,
                          __int128 *scratch) {
  Sorter<__int128>::sort(
      length, wanted, scratch, [&](Index i) { return __int128{order.rankOf(row[i])} << 64 | static_cast<uint64_t>(i); },
      [&](Index i, __int128 packed) { places[i] = static_cast<Index>(packed); });
}

template <typename T>
TJ_INLINE void searchEach(const Bits<T> *table, const Bits<T> *values, Index *result, Index length, Index count,
                          bool isRight) {
  const Order<T> order(/*isDescending=*/false);
  forEach(count, [&](Index i) {
    const Bits<T> sought = order.rankOf(values[i]);
    auto isBefore = [&](Index place) {
      Bits<T> entry = order.rankOf(table[place]);
      return isRight ? entry <= sought : entry < sought;
    };
    Index first = 0;
    for (Index left = length; left > 1; left -= left / 2)
      first += isBefore(first + left / 2) ? left / 2 : 0;
    result[i] = first + (length > 0 && isBefore(first));
  });
}

TJ_INLINE void compactMask(const uint8_t *mask, Index *places, Index length, Index limit) {
  constexpr int kRound = 8 * kThreads;
  for (Index start = 0, found = 0; start < length && found < limit; start += kRound) {
    int count = min<Index>(length - start, kRound);
    found += takeChosen<kRound>([&](int i) { return mask[start + min(i, count - 1)]; },
                                [&](int i, uint8_t byte) { return i < count && byte != 0; },
                                [&](int i, uint8_t, int rank) {
                                  if (found + rank < limit)
                                    places[found + rank] = start + i;
                                });
  }
}

template <typename T> struct Box {
  T left, top, right, bottom;

  TJ_INLINE T area() const { return (right - left) * (bottom - top); }
  /// The overlap, as a part of the union.
  TJ_INLINE T shareWith(const Box &later) const {
    T overlap = max(T{0}, min(right, later.right) - max(left, later.left)) *
                max(T{0}, min(bottom, later.bottom) - max(top, later.top));
    return overlap / (area() + later.area() - overlap);
  }
};

/// Each thread takes a box and tests it against those kept so far. Then the first box that is left is kept, and the
/// others are tested against it, until none is left. `kept` has room for `count`.
template <typename T>
TJ_INLINE void suppressBoxes(const Box<T> *boxes, T threshold, bool *isKept, Index count, Index limit, Box<T> *kept) {
  Index numKept = 0;
  for (Index start = 0; start < count; start += kThreads) {
    const Index place = start + threadIndex();
    const Box<T> own = boxes[min(place, count - 1)];
    bool isOpen = place < count, keeps = false;
    for (Index other = 0; isOpen && other < numKept && numKept < limit; ++other)
      isOpen = !(kept[other].shareWith(own) > threshold);
    for (int first = 0; numKept < limit && (first = firstVoter(isOpen)) < kThreads; ++numKept) {
      if (first == threadIndex()) {
        kept[numKept] = own;
        keeps = true;
      }
      isOpen = isOpen && !keeps && !(boxes[start + first].shareWith(own) > threshold);
    }
    if (place < count)
      isKept[place] = keeps;
    barrier();
  }
}

#define TJ_ORDERING_ROUTINES(name, T)                                                                                  \
  [[gnu::always_inline]] void tj_sort_##name(const Bits<T> *row, Bits<T> *values, Index length, Index wanted,          \
                                             Index isDescending, Bits<T> *scratch) {                                   \
    if (wanted > 0)                                                                                                    \
      sortValues(row, values, length, wanted, Order<T>(isDescending != 0), scratch);                                   \
  }                                                                                                                    \
  [[gnu::always_inline]] void tj_arg_sort_##name(const Bits<T> *row, Index *places, Index length, Index wanted,        \
                                                 Index isDescending, __int128 *scratch) {                              \
    if (wanted > 0)                                                                                                    \
      sortPlaces(row, places, length, wanted, Order<T>(isDescending != 0), scratch);                                   \
  }                                                                                                                    \
  [[gnu::always_inline]] void tj_search_sorted_##name(const Bits<T> *table, const Bits<T> *values, Index *result,      \
                                                      Index length, Index count, Index isRight, void *) {              \
    searchEach<T>(table, values, result, length, count, isRight != 0);                                                 \
  }

#define TJ_FLOAT_ROUTINES(name, T)                                                                                     \
  TJ_ORDERING_ROUTINES(name, T)                                                                                        \
  [[gnu::always_inline]] void tj_nms_##name(const Box<T> *boxes, const T *threshold, bool *isKept, Index count,        \
                                            Index limit, Box<T> *scratch) {                                            \
    suppressBoxes(boxes, *threshold, isKept, count, limit, scratch);                                                   \
  }

extern "C" {

TJ_ORDERING_ROUTINES(i32, int32_t)
TJ_ORDERING_ROUTINES(i64, int64_t)
TJ_ORDERING_ROUTINES(u32, uint32_t)
TJ_ORDERING_ROUTINES(u64, uint64_t)
TJ_FLOAT_ROUTINES(f32, float)
TJ_FLOAT_ROUTINES(f64, double)

[[gnu::always_inline]] void tj_compact_bool(const uint8_t *mask, Index *places, Index length, Index limit, void *) {
  compactMask(mask, places, length, limit);
}
}

} // namespace tj::routines::cuda
