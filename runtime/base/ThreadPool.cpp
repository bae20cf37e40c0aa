// A fork-join pool built for short jobs.
//
// Thread i always starts on the i-th contiguous share of the range, so its data stays in its cache from one kernel to
// the next. Every other job takes a share's pieces from the last to the first: of a share that is larger than the
// cache, the part that the job before has left there then comes first. A thread that runs out steals from the other end
// of another's share. The caller can thus finish the job alone, and never waits for a worker that is asleep or has no
// core.
#include "runtime/base/ThreadPool.h"

#include "runtime/base/Host.h"
#include "runtime/base/Pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cstring>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utility>

namespace tj::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// Long enough to bridge the Python between two calls, short enough that an idle process is idle.
constexpr auto kSpinTime = std::chrono::microseconds(300);
/// About 50 microseconds. A sleeping worker arrives too late to help with less.
constexpr std::int64_t kWorkWorthWaking = 150'000;
/// Bounds how many calls a share is cut into, at about the logarithm of this.
constexpr std::int64_t kMaxPieces = 64;
/// A call runs forward, so going backward takes short ones: about this many.
constexpr std::int64_t kBackwardSteps = 16;
/// The smallest piece, in cycles. Taking one costs a cache miss or two.
constexpr std::int64_t kMinPieceWork = 8000;
/// x86 fetches cache lines in pairs.
constexpr std::size_t kSharingBytes = 128;

/// Spins, and now and then offers the core to others: the thread that we wait for may need it.
template <typename IsDone> bool spinUntil(IsDone isDone, Clock::duration patience) {
  constexpr int kSpinsPerYield = 256;
  Clock::time_point start;
  while (true) {
    for (int i = 0; i < kSpinsPerYield; ++i, relax())
      if (isDone())
        return true;
    Clock::time_point now = Clock::now();
    if (start == Clock::time_point())
      start = now;
    else if (now - start > patience)
      return false;
    sched_yield();
  }
}

struct Pieces {
  std::uint32_t begin = 0, end = 0;
};

/// The pieces of one thread's share that nobody has taken.
class Share {
public:
  void reset(Pieces pieces) { left.store(pieces, std::memory_order_relaxed); }

  /// Takes up to half of what is left, so calls are few while there is much, and small when balance matters.
  bool take(bool fromFront, std::uint32_t most, Pieces &taken) {
    Pieces seen = left.load(std::memory_order_relaxed), rest;
    do {
      if (seen.begin == seen.end)
        return false;
      std::uint32_t count = std::min(most, (seen.end - seen.begin + 1) / 2);
      taken = fromFront ? Pieces{seen.begin, seen.begin + count} : Pieces{seen.end - count, seen.end};
      rest = fromFront ? Pieces{taken.end, seen.end} : Pieces{seen.begin, taken.begin};
    } while (!left.compare_exchange_weak(seen, rest, std::memory_order_relaxed));
    return true;
  }

private:
  alignas(std::uint64_t) std::atomic<Pieces> left;
};

/// A job, cut into `threads * piecesPerShare` nearly equal pieces.
struct Split {
  Kernel kernel;
  void *const *buffers;
  const std::int64_t *sizes;
  std::int64_t tasks;
  std::size_t scratchBytes;
  std::int16_t threads, piecesPerShare;
  bool isBackward;

  std::int64_t firstTaskOf(std::int64_t piece) const {
    std::int64_t pieces = std::int64_t{threads} * piecesPerShare;
    return tasks / pieces * piece + tasks % pieces * piece / pieces;
  }
};

enum class State : std::uint32_t { Spinning, Offered, Working, Asleep };

/// All that passes between the caller and one thread, in one cache line: each line costs a trip between cores.
struct alignas(kSharingBytes) Mailbox {
  /// Only the caller moves it to `Offered`. The worker accepts, unless the caller has withdrawn first.
  std::atomic<State> state = State::Spinning;
  std::int32_t status = 0;
  Share share;
  Split split = {};

  bool change(State from, State to) { return state.compare_exchange_strong(from, to); }
  void futex(int operation, std::uint32_t value) { syscall(SYS_futex, &state, operation, value, nullptr, nullptr, 0); }
};

class ThreadPool {
public:
  /// One job at a time has the workers. With several callers, the cores are busy anyway.
  bool tryToAcquire() {
    return !isBusy.load(std::memory_order_relaxed) && !isBusy.exchange(true, std::memory_order_acquire);
  }
  void release() { isBusy.store(false, std::memory_order_release); }

  std::int32_t run(const Job &job, int wantedThreads, void *callerScratch) {
    while (workers + 1 < wantedThreads && startWorker(mailboxes[workers + 1]))
      ++workers;
    int threads = std::min(wantedThreads, workers + 1);
    if (threads == 1 || (mailboxes[1].state.load(std::memory_order_relaxed) == State::Asleep && !isWorthWaking(job)))
      return job.kernel(job.buffers, job.sizes, 0, job.tasks, callerScratch);

    std::int64_t pieces =
        std::min(job.tasks / std::max<std::int64_t>(job.grain, 1), job.work / kMinPieceWork) / threads;
    auto piecesPerShare = static_cast<std::int16_t>(std::clamp<std::int64_t>(pieces, 1, kMaxPieces));
    // A kernel with scratch memory has a cost for each call, and may prefetch what follows its range.
    wasBackward = !wasBackward && piecesPerShare > 1 && job.scratchBytes == 0;
    const Split split{job.kernel,     job.buffers,      job.sizes,
                      job.tasks,      job.scratchBytes, static_cast<std::int16_t>(threads),
                      piecesPerShare, wasBackward};
    // Every share is empty between jobs, so a worker that starts early finds nothing stale to steal.
    for (int i = 0; i < threads; ++i) {
      mailboxes[i].share.reset(
          {static_cast<std::uint32_t>(i * piecesPerShare), static_cast<std::uint32_t>((i + 1) * piecesPerShare)});
      if (i != 0)
        offer(mailboxes[i], split);
    }
    std::int32_t status = work(split, 0, callerScratch);
    for (int i = 1; i < threads; ++i)
      status |= join(mailboxes[i]);
    return status;
  }

  /// A child of `fork` has none of the workers.
  void forgetWorkers() { new (this) ThreadPool; }

private:
  /// A short job does not repay a wake-up, but a run of them does.
  bool isWorthWaking(const Job &job) {
    if (job.work >= kWorkWorthWaking)
      return true;
    Clock::time_point now = Clock::now();
    return now - std::exchange(lastShortJob, now) < kSpinTime / 2;
  }

  static void offer(Mailbox &mailbox, const Split &split) {
    mailbox.split = split;
    mailbox.status = 0;
    if (mailbox.state.exchange(State::Offered) == State::Asleep)
      mailbox.futex(FUTEX_WAKE_PRIVATE, 1);
  }

  static std::int32_t join(Mailbox &mailbox) {
    if (mailbox.state.load() == State::Offered && mailbox.change(State::Offered, State::Spinning))
      return 0;
    spinUntil([&] { return mailbox.state.load() != State::Working; }, Clock::duration::max());
    return mailbox.status;
  }

  std::int32_t work(const Split &split, int self, void *scratch) {
    std::int32_t status = 0;
    for (int i = 0; i < split.threads; ++i) {
      bool isOwn = i == 0;
      // A whole share is its owner's to take, unless the caller would otherwise wait for that owner to start.
      if (!isOwn && self != 0 && split.piecesPerShare == 1)
        break;
      Share &share = mailboxes[(self + i) % split.threads].share;
      const std::uint32_t most =
          isOwn && split.isBackward ? 1 + (split.piecesPerShare - 1) / kBackwardSteps : kMaxPieces;
      for (Pieces pieces; share.take(isOwn != split.isBackward, most, pieces);)
        status |= split.kernel(split.buffers, split.sizes, split.firstTaskOf(pieces.begin),
                               split.firstTaskOf(pieces.end), scratch);
    }
    return status;
  }

  [[noreturn]] void serve(Mailbox &mailbox) {
    GrowingBlock scratch;
    while (true) {
      if (!spinUntil([&] { return mailbox.state.load() == State::Offered; }, kSpinTime) &&
          mailbox.change(State::Spinning, State::Asleep)) {
        scratch.shrinkTo(kMaxIdleBytes);
        while (mailbox.state.load() == State::Asleep)
          mailbox.futex(FUTEX_WAIT_PRIVATE, static_cast<std::uint32_t>(State::Asleep));
      }
      if (!mailbox.change(State::Offered, State::Working))
        continue;
      const Split split = mailbox.split;
      // Without scratch, it leaves its share to the others.
      if (void *memory = scratch.tryToReserve(split.scratchBytes))
        mailbox.status = work(split, static_cast<int>(&mailbox - mailboxes.data()), memory);
      mailbox.state.store(State::Spinning, std::memory_order_release);
    }
  }

  static bool startWorker(Mailbox &mailbox);

  std::array<Mailbox, kMaxThreads> mailboxes;
  std::atomic<bool> isBusy = false;
  /// The first mailbox is the caller's.
  int workers = 0;
  bool wasBackward = false;
  Clock::time_point lastShortJob;
};

/// It has no destructor, and workers are never joined: they end with the process. It starts as zeros, which take no
/// room in the library's file.
constinit ThreadPool sharedThreads;

[[maybe_unused]] const int forkHandler = pthread_atfork(nullptr, nullptr, [] { sharedThreads.forgetWorkers(); });

bool ThreadPool::startWorker(Mailbox &mailbox) {
  auto main = [](void *argument) -> void * { sharedThreads.serve(*static_cast<Mailbox *>(argument)); };
  const std::optional<pthread_t> thread = startThread(main, &mailbox);
  if (thread)
    pthread_detach(*thread);
  return thread.has_value();
}

int defaultThreadCount() {
  int count = 0;
  if (const char *text = std::getenv("TRACEJIT_NUM_THREADS"))
    std::from_chars(text, text + std::strlen(text), count);
  return std::min(count > 0 ? count : usableCores(), kMaxThreads);
}

/// 0 until it is first needed.
constinit std::atomic<int> chosenThreadCount = 0;

} // namespace

int threadCount() {
  int count = chosenThreadCount.load(std::memory_order_relaxed);
  if (count == 0)
    chosenThreadCount.compare_exchange_strong(count, defaultThreadCount());
  return count == 0 ? threadCount() : count;
}

void setThreadCount(int count) { chosenThreadCount = count; }

std::int32_t runOnThreads(const Job &job, void *callerScratch) {
  const std::int64_t allowed = job.threads != 0 ? job.threads : threadCount();
  auto threads = static_cast<int>(std::min({allowed, job.tasks, job.work / kMinWorkPerThread}));
  if (threads < 2 || !sharedThreads.tryToAcquire())
    return job.kernel(job.buffers, job.sizes, 0, job.tasks, callerScratch);
  std::int32_t status = sharedThreads.run(job, threads, callerScratch);
  sharedThreads.release();
  return status;
}

} // namespace tj::runtime
