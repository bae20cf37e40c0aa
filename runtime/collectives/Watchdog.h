// Ends a rank that waits too long for the others, and with it the job. A blocked MPI call cannot be cancelled.
#pragma once

#include <string>

namespace tj::collectives {

/// Covers the wait of one thread at a time. The limit is TRACEJIT_COLLECTIVE_TIMEOUT, in seconds.
class Watchdog {
public:
  /// Such as "rank 1 has waited in all_reduce".
  explicit Watchdog(std::string wait);
  Watchdog(const Watchdog &) = delete;
  Watchdog &operator=(const Watchdog &) = delete;
  ~Watchdog();
};

} // namespace tj::collectives
