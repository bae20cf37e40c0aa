// The keys of random draws. Kernels compute all of a draw's numbers from its key and their places.
#include "tracejit/runtime.h"

#include <atomic>
#include <chrono>
#include <sys/random.h>

namespace {

/// The output function of SplitMix64.
std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

/// The seed is mixed first, so that the sequences of nearby seeds are unrelated.
std::uint64_t keyOf(std::uint64_t seed, std::uint64_t draw) { return mix(mix(seed) + (draw + 1) * 0x9E3779B97F4A7C15); }

std::uint64_t unpredictableSeed() {
  std::uint64_t seed = 0;
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) != sizeof seed)
    seed = std::chrono::system_clock::now().time_since_epoch().count();
  return seed;
}

// Made when the library is loaded: a guard around a later first use could be held across a fork.
std::atomic<std::uint64_t> processSeed = unpredictableSeed(); // NOLINT(cert-err58-cpp): it cannot throw.
std::atomic<std::uint64_t> processDraws = 0;

} // namespace

void tj_set_seed(uint64_t seed) {
  processSeed = seed;
  processDraws = 0;
}

uint64_t tj_draw_key(tj_generator *generator) {
  return generator ? keyOf(generator->seed, generator->draws++) : keyOf(processSeed, processDraws++);
}
