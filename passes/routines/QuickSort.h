// Sorts signed integers in place, a vector at a time and with no branch on a comparison.
#pragma once

#include "passes/routines/Network.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

namespace tj::routines {

/// Fills a gap from both ends: keys up to the pivot at the front, and greater ones at the back.
template <typename Key> struct Divider {
  static constexpr int kWidth = kLanes<Key>;

  Key pivot;
  Key *front, *back;

  /// Takes the first `count` lanes. It may write over a whole vector at each end of the gap, so those two must be
  /// apart or the same.
  TJ_INLINE void add(Vector<Key> keys, int count = kWidth) {
    std::uint64_t present = (1U << count) - 1, high = bitsOf(keys > pivot) & present;
    int numHigh = kWidth == 1 ? static_cast<int>(high) : std::popcount(high);
#ifdef __AVX512F__
    if constexpr (kWidth == 16) { // Too many lanes for a table.
      store(_mm512_mask_compress_epi32(__m512i(keys), ~high, __m512i(keys)), front);
      _mm512_mask_storeu_epi32(back - numHigh, (1U << numHigh) - 1,
                               _mm512_mask_compress_epi32(__m512i(keys), high, __m512i(keys)));
    } else
#endif
    {
      keys = highLast(keys, high);
      store(keys, front);
      store(keys, back - kWidth);
    }
    front += count - numHigh;
    back -= numHigh;
  }

  TJ_INLINE static Vector<Key> highLast(Vector<Key> keys, [[maybe_unused]] std::uint64_t high) {
#if defined(__AVX512F__)
    auto picks = load<std::uint8_t, 8>(kChosenFirst<8>[high ^ 0xff].data());
    return Vector<Key>(_mm512_permutexvar_epi64(__builtin_convertvector(picks, __m512i), __m512i(keys)));
#elif defined(__AVX2__)
    auto picks = load<std::uint8_t, 8>(kChosenFirst<kWidth, 8 / kWidth>[high ^ ((1 << kWidth) - 1)].data());
    return Vector<Key>(
        _mm256_permutevar8x32_epi32(__m256i(keys), __m256i(__builtin_convertvector(picks, Vector<int>))));
#elif defined(__ARM_NEON)
    auto picks = load<std::uint8_t, 16>(kChosenFirst<kWidth, 16 / kWidth>[high ^ ((1 << kWidth) - 1)].data());
    return Vector<Key>(vqtbl1q_u8(uint8x16_t(keys), uint8x16_t(picks)));
#else
    return keys;
#endif
  }
};

/// Moves the keys up to `pivot` to the front, and counts them. There must be more than `kMaxForNetwork`.
template <typename Key> [[gnu::noinline]] Index partition(Key *keys, Index count, Key pivot) {
  // Choosing the end to read from is the one branch that cannot be predicted, so it is made for a block at a time.
  constexpr int kWidth = kLanes<Key>, kBlockVectors = 8, kBlock = kBlockVectors * kWidth;
  static_assert(2 * kBlock <= kMaxForNetwork<Key>);
  // A block from each end is set aside, which makes room to write.
  Vector<Key> aside[2 * kBlockVectors];
  unroll<kBlockVectors>([&](int i) {
    aside[i] = load(keys + i * kWidth);
    aside[kBlockVectors + i] = load(keys + count - kBlock + i * kWidth);
  });
  Divider<Key> divider{pivot, keys, keys + count};
  Key *first = keys + kBlock, *last = keys + count - kBlock;

  // What is not a whole block goes first, while the back has room for all of it.
  divider.add(load(first), count % kWidth);
  for (first += count % kWidth; (last - first) % kBlock != 0; first += kWidth)
    divider.add(load(first));
  while (first != last) {
    bool readsFront = first - divider.front <= divider.back - last;
    const Key *from = readsFront ? first : last - kBlock;
    first += readsFront ? kBlock : 0;
    last -= readsFront ? 0 : kBlock;
    Vector<Key> block[kBlockVectors];
    unroll<kBlockVectors>([&](int i) { block[i] = load(from + i * kWidth); });
    unroll<kBlockVectors>([&](int i) { divider.add(block[i]); });
  }
#pragma clang loop unroll(disable)
  for (Vector<Key> vector : aside)
    divider.add(vector);
  return divider.front - keys;
}

template <typename Key> [[gnu::noinline]] Key medianOfSample(const Key *keys, Index count) {
  constexpr int kSamples = kLanes<Key> == 1 ? 4 : 16;
  Key sample[kSamples];
  Index step = (count / kSamples - 1) | 1; // Odd, so that columns of a flattened table differ.
  for (int i = 0; i < kSamples; ++i)
    sample[i] = keys[i * step + step / 2];
  sortFew(sample, kSamples);
  return sample[kSamples / 2 - 1];
}

/// The keys lie from `least` to `most`. Once `patience` has run out, pivots halve that range, so no input takes more
/// passes than that plus the bits in a key.
template <typename Key> void quickSort(Key *keys, Index count, Index wanted, Key least, Key most, int patience) {
  while (least != most && wanted > 0 && count > 1) {
    if (count <= kMaxForNetwork<Key>)
      return sortFew(keys, count);
    Key pivot =
        --patience > 0 ? min<Key>(medianOfSample(keys, count), most - 1) : (least & most) + ((least ^ most) >> 1);
    Index low = partition(keys, count, pivot);
    quickSort(keys, low, wanted, least, pivot, patience);
    keys += low;
    count -= low;
    wanted -= low;
    least = pivot + 1;
  }
}

/// Puts the `wanted` smallest keys first, in order.
template <typename Key> TJ_INLINE void sortKeys(Key *keys, Index count, Index wanted) {
  using Limits = std::numeric_limits<Key>;
  quickSort(keys, count, wanted, Limits::min(), Limits::max(), 2 * std::bit_width<std::uint64_t>(count));
}

} // namespace tj::routines
