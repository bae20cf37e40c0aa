// Runs a program's steps.
#pragma once

#include "runtime/Image.h"
#include "runtime/TaskQueue.h"

#include <chrono>

namespace tj::runtime {

namespace cuda {
class Stream;
} // namespace cuda

/// The working memory of one call at a time. It only grows, so a warm call allocates nothing but its results.
struct Context {
  std::vector<std::int64_t> slots, launchSizes;
  std::vector<void *> arguments, launchBuffers;
  /// All null between calls.
  std::vector<void *> allocations;
  std::vector<std::uint32_t> irregularInputs;
  std::vector<Block> denseCopies;
  GrowingBlock arena, scratch;
  bool isInUse = false;
};

struct Call {
  const Image &image;
  const Profile &profile;
  const format::ProgramT &program;
  void *const *weights;
  /// One for each of the program's arguments.
  std::span<const tj_tensor> inputs;
  /// One for each of its results. All but their dtypes are filled in.
  tj_result *outputs;
  const tj_run_options &options;

  void reportLaunch(const format::LaunchT &step, std::uint64_t start, std::uint64_t nanoseconds) const {
    options.on_launch(options.user, profile.firstLaunch + step.number, start, nanoseconds);
  }
};

inline std::uint64_t monotonicNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Returns the bytes of arena that the call reserved. Throws a `Failure`, and then leaves nothing allocated.
std::size_t execute(const Call &call);
/// The same for a GPU's program, whose weights are on that GPU. The results go to `call.options.device`.
std::size_t execute(const Call &call, const cuda::Stream &stream);

[[noreturn]] void failIndex(const format::LaunchT &launch);

} // namespace tj::runtime

struct tj_context : tj::runtime::Context { // NOLINT(readability-identifier-naming)
  /// The asynchronous calls. They end before the memory goes.
  tj::runtime::TaskQueue calls;
};
