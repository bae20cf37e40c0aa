// The library's functions: a `tj_custom_fn` for the host and GPUs, and one through which Python learns its place in the
// job.
#include "runtime/base/Failure.h"
#include "runtime/collectives/Mpi.h"
#include "runtime/collectives/Nccl.h"
#include "runtime/collectives/Watchdog.h"

#include <cstdio>
#include <mutex>
#include <tuple>

using namespace tj::collectives;

static std::mutex turn;

/// `error` has `TJ_MAX_ERROR` bytes.
static int asRank(char *error, const auto &action) {
  std::string prefix;
  try {
    const std::scoped_lock lock(turn);
    const mpi::Job job = mpi::join();
    prefix = "rank " + std::to_string(job.rank) + ": ";
    action(job);
    return 0;
  } catch (const std::exception &failure) {
    std::snprintf(error, TJ_MAX_ERROR, "%s%s", prefix.c_str(), failure.what());
    return 1;
  }
}

// NOLINTBEGIN(readability-identifier-naming): this is C.
extern "C" {

TJ_API int tj_collective(const tj_call *call) {
  return asRank(call->error, [&](mpi::Job job) {
    const Collective collective(*call, job.rank, job.size);
    const Watchdog watchdog(tj::runtime::concat("rank ", job.rank, " has waited in ", collective.name));
    call->device == TJ_HOST ? mpi::run(collective) : nccl::run(collective, call->device, call->stream);
  });
}

TJ_API int tj_join_job(int *rank, int *size, char *error) {
  return asRank(error, [&](mpi::Job job) { std::tie(*rank, *size) = std::tie(job.rank, job.size); });
}
}
// NOLINTEND(readability-identifier-naming)
