// The lock for the compiler's process-wide state.
#pragma once

#include <mutex>
#include <pthread.h>

namespace tj::compiler {

/// `fork` takes it too, so a child never inherits it from a thread that it lacks. Hold it only briefly.
inline std::mutex &forkSafeMutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

} // namespace tj::compiler
