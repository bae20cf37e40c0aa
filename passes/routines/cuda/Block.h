// How the threads of a block work together. All of them must reach each call of these functions.
#pragma once

#include "passes/routines/Scalars.h"
#include "passes/routines/cuda/Limits.h"

namespace tj::routines::cuda {

constexpr int kWarp = 32, kWarps = kThreads / kWarp;

TJ_INLINE int threadIndex() {
  int index = __nvvm_read_ptx_sreg_tid_x();
  __builtin_assume(index < kThreads);
  return index;
}

TJ_INLINE void barrier() { __syncthreads(); }
/// A bit for each thread of the warp.
TJ_INLINE uint32_t ballot(bool vote) { return __nvvm_vote_ballot_sync(~0U, vote); }

/// Uninitialized memory of the block. Each call with the same type and count gives the same array.
template <typename T, int Count> TJ_INLINE T *sharedArray() {
  [[clang::loader_uninitialized]] alignas(16) static T __attribute__((address_space(3))) array[Count];
  return (T *)array; // No named cast changes the address space.
}

/// Gives each warp's `word` to all threads. It lasts until a barrier, which must come before the next call.
TJ_INLINE const uint32_t *shareAmongWarps(uint32_t word) {
  auto *words = sharedArray<uint32_t, kWarps>();
  if (threadIndex() % kWarp == 0)
    words[threadIndex() / kWarp] = word;
  barrier();
  return words;
}

/// For each `i` below `Count`, one thread calls `make(i)`. Then it calls `take(i, made, rank)` if `isChosen(i, made)`,
/// where `rank` counts the chosen ones before `i`. Returns how many there are. What the calls wrote is seen afterwards.
template <int Count, typename Make, typename IsChosen, typename Take>
TJ_INLINE int takeChosen(Make make, IsChosen isChosen, Take take) {
  constexpr int kSteps = Count / kThreads;
  const int lane = threadIndex() % kWarp, warp = threadIndex() / kWarp, first = warp * kWarp * kSteps + lane;
  // The loads go first, so that their waits overlap.
  decltype(make(0)) made[kSteps];
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
    made[step] = make(first + step * kWarp);
  uint32_t votes[kSteps], inWarp = 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    votes[step] = ballot(isChosen(first + step * kWarp, made[step]));
    inWarp += __builtin_popcount(votes[step]);
  }

  const uint32_t *counts = shareAmongWarps(inWarp);
  int before = 0, total = 0;
#pragma unroll
  for (int other = 0; other < kWarps; ++other) {
    before = other == warp ? total : before;
    total += counts[other];
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    if (votes[step] >> lane & 1)
      take(first + step * kWarp, made[step], before + __builtin_popcount(votes[step] & ((1U << lane) - 1)));
    before += __builtin_popcount(votes[step]);
  }
  barrier();
  return total;
}

/// The lowest thread that votes true, or `kThreads`.
TJ_INLINE int firstVoter(bool vote) {
  uint32_t votes = ballot(vote);
  const uint32_t *firsts =
      shareAmongWarps(votes != 0 ? threadIndex() / kWarp * kWarp + __builtin_ctz(votes) : kThreads);
  uint32_t first = kThreads;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp)
    first = min(first, firsts[warp]);
  barrier();
  return first;
}

/// Shares the calls of `body` with the numbers below `count` among the threads, and waits for all.
template <typename Count, typename Body> TJ_INLINE void forEach(Count count, Body body) {
  for (Count i = threadIndex(); i < count; i += kThreads)
    body(i);
  barrier();
}

} // namespace tj::routines::cuda
