// The executor's device for one call on the CPU. It is all inline, since a small call takes tens of nanoseconds.
#pragma once

#include "runtime/Call.h"
#include "runtime/base/Failure.h"
#include "runtime/base/Layout.h"

namespace tj::runtime {

constexpr std::int64_t kBytesCopiedPerCycle = 16;

/// Throws a `Failure`.
class CpuDevice {
public:
  /// True for a device whose steps may not be done on return. It calls `on_long_call` itself, and takes its own tensors
  /// as well as the host's.
  static constexpr bool kIsAsynchronous = false;
  /// Of the blocks that kernels are given.
  static constexpr std::size_t kAlignment = 64;

  CpuDevice(const Call &call, Context &context) : call(call), context(context) {
    if (call.options.device != TJ_HOST)
      fail(TJ_ERROR_USAGE, "the call is for GPU ", call.options.device - TJ_GPU(0),
           ", but the graph was compiled for the CPU");
  }
  CpuDevice(const CpuDevice &) = delete;
  CpuDevice &operator=(const CpuDevice &) = delete;

  ~CpuDevice() {
    context.denseCopies.clear();
    if (!call.options.context) {
      context.arena.shrinkTo(kMaxIdleBytes);
      context.scratch.shrinkTo(kMaxIdleBytes);
    }
  }

  /// Changes the address of each input that kernels cannot use where it is. `irregular` lists those to make dense.
  void placeArguments(void **addresses, std::span<const std::uint32_t> irregular) {
    for (std::uint32_t index : irregular)
      addresses[index] = denseCopyOf(call.inputs[index]);
  }

  void *reserveArena(std::size_t bytes) { return context.arena.reserve(bytes); }
  void *allocate(std::size_t bytes) { return allocateBlock(bytes).release(); }
  void release(void *data) { poolRelease(data); }

  /// `job` lacks its kernel.
  void launch(const format::LaunchT &step, Job &job, const std::int64_t * /*slots*/) {
    job.kernel = call.profile.kernel(step.kernel);
    void *scratch = job.scratchBytes == 0 ? nullptr : context.scratch.reserve(job.scratchBytes);
    if ((call.options.on_launch ? runTimed(step, job, scratch) : runJob(job, scratch)) != 0)
      failIndex(step);
  }

  void copy(const format::CopyT &, void *to, void *from, std::int64_t bytes) {
    void *const ends[] = {to, from};
    Kernel copyRange = [](void *const *buffers, const std::int64_t *, std::int64_t begin, std::int64_t end, void *) {
      std::memcpy(static_cast<char *>(buffers[0]) + begin, static_cast<char *>(buffers[1]) + begin, end - begin);
      return 0;
    };
    runJob({copyRange, ends, nullptr, bytes, bytes / kBytesCopiedPerCycle, 1, 0, call.options.num_threads}, nullptr);
  }

  /// Makes a custom call, whose operands are in this device's memory.
  void invoke(const Callee &callee, std::span<tj_tensor> operands) { callee.invoke(operands, TJ_HOST, nullptr); }

  /// Brings a flag or a size to the host.
  void read(void *to, const void *from, std::size_t bytes) { std::memcpy(to, from, bytes); }
  /// After each round of a loop.
  void endRound() {}
  /// After the last step, or the one that failed: reports what has not been, and gives the caller its written inputs.
  void finish() {}
  /// Moves the call's outputs to where the caller wants them. If it fails, it has released them.
  void deliver() {}

private:
  [[gnu::noinline]] void *denseCopyOf(const tj_tensor &input) {
    const Layout given(input);
    void *copy = context.denseCopies.emplace_back(allocateBlock(given.bytes)).get();
    copyOnHost(given.denseAt(copy, TJ_HOST), given);
    return copy;
  }

  [[gnu::cold, gnu::noinline]] std::int32_t runTimed(const format::LaunchT &step, const Job &job, void *scratch) const {
    const std::uint64_t start = monotonicNanoseconds();
    const std::int32_t status = runJob(job, scratch);
    call.reportLaunch(step, start, monotonicNanoseconds() - start);
    return status;
  }

  const Call &call;
  Context &context;
};

} // namespace tj::runtime
