// The locks that make `fork` safe beside threads that compile.
#pragma once

#include <mutex>
#include <new>
#include <pthread.h>
#include <shared_mutex>

namespace tj::compiler {

/// `fork` takes both, so a child never inherits them from a thread that it lacks.
struct ForkLocks {
  std::shared_mutex compiling;
  std::mutex state;

  static ForkLocks &get() {
    static ForkLocks locks;
    return locks;
  }

private:
  static void lock() {
    get().compiling.lock();
    get().state.lock();
  }
  static void unlock() {
    get().state.unlock();
    get().compiling.unlock();
  }
  /// Only its owner can unlock a shared mutex, and the child's thread has another id.
  static void renew() { new (&get()) ForkLocks; }

  static inline const int registered = pthread_atfork(lock, unlock, renew);
};

/// For the compiler's process-wide state. Hold it only briefly.
inline std::mutex &forkSafeMutex() { return ForkLocks::get().state; }

/// MLIR and LLVM have global locks too, so `fork` waits for threads that are inside them. A thread may hold this twice:
/// glibc lets readers pass a writer that waits.
inline std::shared_lock<std::shared_mutex> holdOffForks() { return std::shared_lock(ForkLocks::get().compiling); }

} // namespace tj::compiler
