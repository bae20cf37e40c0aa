// Sorts integers with a block of threads: a tile at a time by a bitonic network, and then by merging.
#pragma once

#include "passes/routines/cuda/Block.h"

namespace tj::routines::cuda {

template <typename Item> class Sorter {
public:
  /// Calls `write(i, item)` with each of the `wanted` least of `read(0)` to `read(length - 1)`. If `length` exceeds
  /// `kTile` and `wanted` exceeds `kMaxSieved`, `scratch` has room for twice `length`.
  template <typename Read, typename Write>
  TJ_INLINE static void sort(Index length, Index wanted, Item *scratch, Read read, Write write) {
    Item *tile = sharedTile();
    if (wanted <= kMaxSieved) {
      sieve(length, wanted, read);
    } else {
      for (Index start = 0; start < length; start += kTile) {
        int count = min<Index>(length - start, kTile);
        forEach(count, [&](int i) { tile[i] = read(start + i); });
        sortTile(count);
        if (length > kTile)
          forEach(count, [&](int i) { scratch[start + i] = tile[i]; });
      }
      if (length > kTile) {
        const Item *sorted = mergeAll(scratch, scratch + length, length, wanted);
        return forEach(wanted, [&](Index i) { write(i, sorted[i]); });
      }
    }
    forEach<int>(wanted, [&](int i) { write(i, tile[i]); });
  }

private:
  static constexpr Item kGreatest = ~(Item{1} << (8 * sizeof(Item) - 1));

  TJ_INLINE static Item *sharedTile() { return sharedArray<Item, kTile>(); }

  /// Of a tile whose runs of `2 * half` each rise and then fall, or if `isFolded` rise twice: sorts these runs. The
  /// lesser item always goes first, so those from `count` on need not exist.
  TJ_INLINE static void mergeInTile(int count, int half, bool isFolded) {
    Item *tile = sharedTile();
    for (int distance = half; distance > 0; distance /= 2, isFolded = false) {
      for (int pair = threadIndex();; pair += kThreads) {
        int low = 2 * pair - (pair & (distance - 1)), high = low ^ (isFolded ? 2 * distance - 1 : distance);
        if (low >= count)
          break;
        if (high >= count)
          continue;
        if (Item first = tile[low], second = tile[high]; second < first) {
          tile[low] = second;
          tile[high] = first;
        }
      }
      barrier();
    }
  }

  TJ_INLINE static void sortTile(int count) {
    for (int half = 1; half < count; half *= 2)
      mergeInTile(count, half, /*isFolded=*/true);
  }

  /// Leaves the wanted items in the tile, in order. It gathers those that beat the last wanted one so far, and sorts
  /// only when half of the tile is full.
  template <typename Read> TJ_INLINE static void sieve(Index length, int wanted, Read read) {
    constexpr int kRound = kTile / 2;
    Item *tile = sharedTile(), bound = kGreatest;
    int held = 0;
    for (Index start = 0; start < length; start += kRound) {
      int count = min<Index>(length - start, kRound);
      held += takeChosen<kRound>([&](int i) { return read(start + min(i, count - 1)); },
                                 [&](int i, Item item) { return i < count && (start == 0 || item < bound); },
                                 [&](int, Item item, int rank) { tile[held + rank] = item; });
      if (held >= kRound || start + count == length) {
        sortTile(held);
        held = wanted;
        bound = tile[wanted - 1];
      }
    }
  }

  /// Writes the least `count` of two sorted runs. The lesser of each pair from the next tile of `a`, and that of `b`
  /// backwards, are the next tile of the result: they rise while they come from `a`, and then fall.
  TJ_INLINE static void merge(const Item *a, Index leftInA, const Item *b, Index leftInB, Item *to, Index count) {
    struct Pair {
      Item ofA, ofB;
    };
    Item *tile = sharedTile();
    for (Index done = 0; done < count; done += kTile) {
      int fromA = takeChosen<kTile>(
          [&](int i) {
            return Pair{i < leftInA ? a[i] : kGreatest, kTile - i <= leftInB ? b[kTile - 1 - i] : kGreatest};
          },
          [&](int i, Pair pair) {
            tile[i] = min(pair.ofA, pair.ofB);
            return pair.ofA <= pair.ofB;
          },
          [](int, Pair, int) {});
      mergeInTile(kTile, kTile / 2, /*isFolded=*/false);
      forEach<int>(min<Index>(count - done, kTile), [&](int i) { to[done + i] = tile[i]; });
      a += fromA;
      leftInA -= fromA;
      b += kTile - fromA;
      leftInB -= kTile - fromA;
    }
  }

  /// Merges sorted tiles back and forth between the two arrays, and returns the one that starts with the result.
  TJ_INLINE static const Item *mergeAll(Item *from, Item *to, Index length, Index wanted) {
    for (Index run = kTile; run < length; run *= 2) {
      for (Index start = 0; start < length; start += 2 * run) {
        Index inA = min(min(run, wanted), length - start), inB = min(min(run, wanted), length - start - run);
        merge(from + start, inA, from + start + run, inB, to + start, min(inA + max<Index>(inB, 0), wanted));
      }
      Item *merged = to;
      to = from;
      from = merged;
    }
    return from;
  }
};

} // namespace tj::routines::cuda
