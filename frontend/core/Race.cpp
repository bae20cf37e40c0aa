#include "frontend/core/Race.h"

#include <cmath>

namespace tj::frontend {

using namespace std::chrono_literals;

/// Shorter calls are hard to time, and not worth a warning until they add up.
static constexpr Seconds kLongCall = 200us, kManyShortCalls = 20ms;
/// NumPy must be clearly faster. Its first call may be slow, as it starts threads and touches new memory.
static constexpr double kNumPyWinsBelow = 0.9, kNumPyLosesAbove = 2;
static constexpr int kMaxPlainCalls = 2;

bool Race::isInDoubt(const Ledger &ledger, Seconds cost, bool skippable) {
  return ledger.isNumPyOnly && cost > ledger.numPyTime() && (!skippable || cost >= kLongCall);
}

bool Race::isNumPysTurn() const {
  if (!isOpen())
    return isLost();
  return tracedCalls >= 2 && matters() && (plainCalls == 0 || hasReplied);
}

bool Race::matters() const { return traced >= kLongCall || traced * tracedCalls >= kManyShortCalls; }

void Race::addTraced(Seconds time) {
  traced = std::min(traced, time);
  ++tracedCalls;
  hasReplied = plainCalls > 0;
  judge();
}

void Race::addPlain(Seconds time) {
  plain = std::min(plain, time);
  ++plainCalls;
  judge();
}

void Race::judge() {
  if (!isOpen())
    return;
  if (traced <= estimate || (skippable && traced < kLongCall) || (plainCalls > 0 && plain > kNumPyLosesAbove * traced))
    verdict = Verdict::Won;
  else if (hasReplied && matters() && plain < kNumPyWinsBelow * traced)
    verdict = Verdict::Lost;
  else if (plainCalls >= kMaxPlainCalls)
    verdict = Verdict::Won;
}

std::string Race::reason() const {
  auto shown = [](Seconds time) { return std::to_string(std::llround(time / 1us)) + " µs"; };
  return line + " (" + shown(traced) + " a call, where NumPy takes " + shown(plain) + ")";
}

} // namespace tj::frontend
