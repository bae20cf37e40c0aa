#include "runtime/collectives/Watchdog.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace tj::collectives {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Long enough for one rank to evaluate a model or write a checkpoint while the others wait.
constexpr Seconds kDefaultLimit = std::chrono::minutes(30);

/// As the `timeout` command has it.
constexpr int kTimeoutStatus = 124;

struct Watched {
  std::mutex mutex;
  std::string wait; ///< Empty between waits.
  Clock::time_point since;
};

/// It polls, so that a collective need not wake it.
[[noreturn]] void patrol(Watched *watched, Seconds limit) {
  while (true) {
    std::this_thread::sleep_for(std::min(limit / 4, Seconds(1)));
    const std::scoped_lock lock(watched->mutex);
    if (!watched->wait.empty() && Clock::now() - watched->since > limit) {
      std::fprintf(stderr, "tracejit: %s for over %g s (TRACEJIT_COLLECTIVE_TIMEOUT); another rank never came\n",
                   watched->wait.c_str(), limit.count());
      std::_Exit(kTimeoutStatus);
    }
  }
}

Watched &watched() {
  static auto *const state = [] {
    const char *given = std::getenv("TRACEJIT_COLLECTIVE_TIMEOUT");
    const Seconds limit(given ? std::strtod(given, nullptr) : 0);
    auto *fresh = new Watched;
    std::thread(patrol, fresh, limit > Seconds(0) ? limit : kDefaultLimit).detach();
    return fresh;
  }();
  return *state;
}

} // namespace

Watchdog::Watchdog(std::string wait) {
  const std::scoped_lock lock(watched().mutex);
  watched().wait = std::move(wait);
  watched().since = Clock::now();
}

Watchdog::~Watchdog() {
  const std::scoped_lock lock(watched().mutex);
  watched().wait.clear();
}

} // namespace tj::collectives
