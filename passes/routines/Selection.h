// Routines that keep some elements and drop the rest.
#pragma once

#include "passes/routines/Vector.h"

namespace tj::routines {

/// Writes the places of the first `limit` bytes that are not 0.
inline void compact(const std::uint8_t *mask, Index *places, Index length, Index limit) {
  constexpr int kBlock = 64, kGroup = 8;
  Index count = 0, start = 0;
  for (; start + kBlock <= length; start += kBlock) {
    std::uint64_t bits = bitsOf(load<std::uint8_t, kBlock>(mask + start) != 0);
    if (std::popcount(bits) > kBlock / kGroup && count + kBlock <= limit) {
      // A whole group is written each time, and the next one starts over the part that does not count.
      unroll<kBlock / kGroup>([&](int group) {
        std::uint8_t set = bits >> (group * kGroup);
        auto lanes = load<std::uint8_t, kGroup>(kChosenFirst<kGroup>[set].data());
        store(__builtin_convertvector(lanes, Vector<Index, kGroup>) + (start + group * kGroup), places + count);
        count += std::popcount(set);
      });
      continue;
    }
    for (; bits != 0 && count < limit; bits &= bits - 1)
      places[count++] = start + std::countr_zero(bits);
  }
  for (; start < length && count < limit; ++start) {
    places[count] = start;
    count += mask[start] != 0;
  }
}

/// Marks, in order and up to `limit`, each box whose overlap with every marked one is at most `threshold` of their
/// union. `scratch` has room for five rows of `count + 16`.
template <typename T>
void suppressOverlaps(const T *boxes, T threshold, bool *isKept, Index count, Index limit, T *scratch) {
  constexpr int kWidth = max<int>(kLanes<T>, 16 / sizeof(T));
  using Numbers = Vector<T, kWidth>;
  Index stride = (count + kWidth - 1) / kWidth * kWidth, numKept = 0;
  T *lefts = scratch, *tops = lefts + stride, *rights = tops + stride, *bottoms = rights + stride,
    *areas = bottoms + stride;
  for (Index box = 0; box < count; ++box, boxes += 4) {
    T left = boxes[0], top = boxes[1], right = boxes[2], bottom = boxes[3], area = (right - left) * (bottom - top);
    bool keeps = numKept < limit;
    for (Index at = 0; keeps && at < numKept; at += kWidth) {
      auto shared = [&](const T *starts, T start, const T *ends, T end) {
        return max(Numbers(0),
                   min(load<T, kWidth>(ends + at), Numbers(end)) - max(load<T, kWidth>(starts + at), Numbers(start)));
      };
      Numbers overlap = shared(lefts, left, rights, right) * shared(tops, top, bottoms, bottom);
      keeps = bitsOf(overlap / (load<T, kWidth>(areas + at) + area - overlap) > threshold) == 0;
    }
    isKept[box] = keeps;
    if (!keeps)
      continue;
    // The lanes after the last box hold copies of a kept one.
    for (auto [row, value] : {std::pair(lefts, left), {tops, top}, {rights, right}, {bottoms, bottom}, {areas, area}}) {
      if (numKept % kWidth == 0)
        store(Numbers(value), row + numKept);
      row[numKept] = value;
    }
    ++numKept;
  }
}

} // namespace tj::routines
