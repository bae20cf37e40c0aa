#include "compiler/Interruptible.h"

#include "compiler/ForkSafeMutex.h"
#include "passes/Interruption.h"

#include "llvm/Support/SaveAndRestore.h"

#include <chrono>

namespace tj::compiler {

void runInterruptibly(const std::function<void()> &work, const std::function<bool()> &shouldStop) {
  using Clock = std::chrono::steady_clock;
  // Asking may mean waiting for a lock, and most compiles are over by then.
  constexpr std::chrono::milliseconds kInterval(50);
  Clock::time_point next = Clock::now() + kInterval;
  std::shared_lock noForks = holdOffForks();
  const std::function<bool()> askIfDue = [&] {
    if (Clock::now() < next)
      return false;
    noForks.unlock(); // A thread that forks may hold what `shouldStop` waits for.
    const bool stops = shouldStop();
    noForks.lock();
    next = Clock::now() + kInterval;
    return stops;
  };
  const llvm::SaveAndRestore scope(shouldStopCompiling, &askIfDue);
  work();
}

} // namespace tj::compiler
