// Runs a kernel's range of tasks, on the caller and on the process's workers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tj::runtime {

/// Does the tasks in [begin, end). Returns 0, or 1 for an index out of range.
using Kernel = std::int32_t (*)(void *const *buffers, const std::int64_t *sizes, std::int64_t begin, std::int64_t end,
                                void *scratch);

struct Job {
  Kernel kernel;
  void *const *buffers;
  const std::int64_t *sizes;
  /// Positive.
  std::int64_t tasks;
  /// Rough cycles on one core, for all tasks.
  std::int64_t work;
  /// The fewest tasks that are worth a call.
  std::int64_t grain;
  std::size_t scratchBytes;
  /// The most threads to use; 0 for `threadCount()`.
  int threads = 0;
};

/// A fork and join with a spinning worker takes about 1,500 cycles. This much work for each thread repays it.
constexpr std::int64_t kMinWorkPerThread = 4000;

/// Splits the job if the workers are free, and else does it alone. Returns a nonzero status if any call did.
std::int32_t runOnThreads(const Job &job, void *callerScratch);

inline std::int32_t runJob(const Job &job, void *callerScratch) {
  if (job.work < 2 * kMinWorkPerThread || job.tasks == 1)
    return job.kernel(job.buffers, job.sizes, 0, job.tasks, callerScratch);
  return runOnThreads(job, callerScratch);
}

constexpr int kMaxThreads = 256;

int threadCount();
/// At most `kMaxThreads`; 0 restores the default.
void setThreadCount(int count);

} // namespace tj::runtime
