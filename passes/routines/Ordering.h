// Sorts numbers of any type, by mapping them to signed integers in the same order.
#pragma once

#include "passes/routines/QuickSort.h"

namespace tj::routines {

/// Finds the first `wanted` of a row's numbers.
template <typename T> class RowSorter {
public:
  using Key = Order<T>::Key;

  RowSorter(const T *row, Index length, Index wanted, bool isDescending)
      : row(reinterpret_cast<const Key *>(row)), length(length), wanted(wanted), order(isDescending) {}

  // `scratch` has room for `length` places, unless all are wanted.

  void writeValues(T *values, Index *scratch) const {
    auto *result = reinterpret_cast<Key *>(values),
         *keys = wanted == length ? result : reinterpret_cast<Key *>(scratch);
    Index count = length;
    if (isWorthSieving()) {
      count = sieve(scratch);
#pragma clang loop vectorize(disable)
      for (Index i = 0; i < count; ++i)
        keys[i] = order.keyOf(row[scratch[i]]);
    } else {
      mapAll(row, keys, count, [order = order](Key bits) { return order.keyOf(bits); });
    }
    sortKeys(keys, count, wanted);
    mapAll(keys, result, wanted, [order = order](Key key) { return order.numberOf(key); });
  }

  void writePlaces(Index *result, Index *scratch) const {
    Index *places = wanted == length ? result : scratch;
    if (isWorthSieving())
      sortPlaces<false>(places, sieve(places), wanted);
    else
      sortPlaces<true>(places, length, wanted);
    if (places != result)
      mapAll(places, result, wanted, [](Index place) { return place; });
  }

private:
  static constexpr int kWidth = kLanes<Key>;

  /// `to` is `from`, or apart from it.
  template <typename K, typename Map> TJ_INLINE static void mapAll(const K *from, K *to, Index count, Map map) {
#pragma clang loop vectorize(assume_safety)
    TJ_VECTORIZED
    for (Index i = 0; i < count; ++i)
      to[i] = map(from[i]);
  }

  /// With twice as many groups as are wanted, about 1.4 times as many pass the sieve.
  Index numGroups() const { return (max<Index>(2 * wanted, 32) + kWidth - 1) / kWidth * kWidth; }
  bool isWorthSieving() const { return 3 * numGroups() <= length; }

  /// Lists, in order, the places of some numbers that include the wanted ones, and counts them.
  Index sieve(Index *places) const {
    const auto [row, length, wanted, order] = *this; // Copies, which no store can change.
    // The best of each group are different elements, so the last wanted one is no worse than the last wanted of them.
    Index groups = numGroups();
    auto *best = reinterpret_cast<Key *>(places);
    for (Index group = 0; group < groups; group += kWidth)
      store(order.rankOf(load(row + group)), best + group);
    for (Index start = groups; start + groups <= length; start += groups)
      for (Index group = 0; group < groups; group += kWidth)
        store(__builtin_elementwise_min(load(best + group), order.rankOf(load(row + start + group))), best + group);
    sortKeys(best, groups, wanted);
    Key bound = best[wanted - 1];

    Index count = 0;
    for (Index start = 0; start < length; start += kBlock) {
      std::uint64_t passed = 0;
      auto test = [&](int at, Vector<Key> bits) {
        // Once there are enough, a later tie cannot be among the wanted.
        passed |= bitsOf(count < wanted ? order.rankOf(bits) <= bound : order.rankOf(bits) < bound) << at;
      };
      if (Index left = length - start; left >= kBlock) {
        unroll<kBlock / kWidth>([&](int i) { test(i * kWidth, load(row + start + i * kWidth)); });
      } else {
        for (int at = 0; at < left; at += kWidth)
          test(at, loadFirst<Key>(row + start + at, left - at, 0));
        passed &= (std::uint64_t{1} << left) - 1;
      }
      for (; passed != 0; passed &= passed - 1)
        places[count++] = start + std::countr_zero(passed);
    }
    return count;
  }

  /// Sorts ascending places by their numbers. Each place is packed below as many leading bits of its rank as fit, which
  /// also keeps ties in order; the few runs that need the other bits are then sorted again. If `IsWholeRow`, the places
  /// need not be written yet.
  template <bool IsWholeRow> void sortPlaces(Index *places, Index count, Index needed) const {
    const auto [row, length, wanted, order] = *this;
    using Unsigned = std::make_unsigned_t<Key>;
    auto placeAt = [&](Index i) { return IsWholeRow ? i : places[i]; };
    int placeBits = std::bit_width<std::uint64_t>(length - 1);
    Key least = std::numeric_limits<Key>::min(), most = std::numeric_limits<Key>::max();
    if (8 * sizeof(Key) + placeBits > 63) {
      std::swap(least, most);
      for (Index i = 0; i < count; ++i) {
        least = min(least, order.rankOf(row[placeAt(i)]));
        most = max(most, order.rankOf(row[placeAt(i)]));
      }
      if (least == most && !IsWholeRow)
        return;
    }
    int dropped = max<int>(0, std::bit_width(Unsigned(most) - Unsigned(least)) + placeBits - 63);
#pragma clang loop vectorize(assume_safety)
    TJ_VECTORIZED
    for (Index i = 0; i < count; ++i)
      places[i] =
          Index((Unsigned(order.rankOf(row[placeAt(i)])) - Unsigned(least)) >> dropped) << placeBits | placeAt(i);
    sortKeys(places, count, needed);

    Index placeMask = (Index{1} << placeBits) - 1;
    if (dropped == 0)
      return mapAll(places, places, needed, [=](Index packed) { return packed & placeMask; });
    auto isTied = [&](Index a, Index b) { return (places[a] ^ places[b]) <= placeMask; };
    // The last run may go on among the unsorted rest.
    Index total = needed;
    for (Index i = needed; i < count; ++i)
      if (isTied(i, needed - 1))
        std::swap(places[i], places[total++]);
    sortKeys(places + needed, total - needed, total - needed);
    for (Index start = 0, end = 1; start < total; start = end++) {
      for (; end < total && isTied(start, end); ++end)
        places[end] &= placeMask;
      places[start] &= placeMask;
      if (end - start > 1)
        sortPlaces<false>(places + start, end - start, min(end, needed) - start);
    }
  }

  static constexpr int kBlock = min(64, 8 * kWidth);

  const Key *row;
  Index length, wanted;
  Order<T> order;
};

/// For each of `values`: how many in the sorted `table` are less or, if `IsRight`, not greater.
template <bool IsRight, typename T>
void searchSorted(const T *table, const T *values, Index *result, Index length, Index count) {
  // Several searches in step overlap their waits for memory.
  constexpr int kTogether = 8;
  for (Index start = 0; start < count; start += kTogether) {
    T sought[kTogether];
    const T *first[kTogether];
    unroll<kTogether>([&](int i) {
      sought[i] = values[min<Index>(start + i, count - 1)];
      first[i] = table;
    });
    auto isBefore = [&](T entry, int i) { return IsRight ? entry <= sought[i] : entry < sought[i]; };
    for (Index left = length; left > 1; left -= left / 2)
      unroll<kTogether>([&](int i) {
        const T *middle = first[i] + left / 2;
        first[i] = __builtin_unpredictable(isBefore(*middle, i)) ? middle : first[i];
      });
    unroll<kTogether>([&](int i) {
      result[min<Index>(start + i, count - 1)] = first[i] - table + (length > 0 && isBefore(*first[i], i));
    });
  }
  if constexpr (std::is_floating_point_v<T>) {
    // NaN comes after infinity.
    const T infinity = std::numeric_limits<T>::infinity();
    for (Index i = 0; i < count; ++i) {
      if (__builtin_isnan(values[i]) && IsRight)
        result[i] = length;
      else if (__builtin_isnan(values[i]))
        searchSorted<true>(table, &infinity, result + i, length, 1);
    }
  }
}

} // namespace tj::routines
