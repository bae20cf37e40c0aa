// One run of a program, as the executor and the devices see it.
#pragma once

#include "runtime/Image.h"
#include "runtime/base/Failure.h"

#include <chrono>

namespace tj::runtime {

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

[[noreturn, gnu::cold]] inline void failIndex(const format::LaunchT &launch) {
  fail(TJ_ERROR_INDEX, prefixOf(launch.location), "index out of range");
}

} // namespace tj::runtime
