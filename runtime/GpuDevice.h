// The executor's device for one call on a GPU. CpuDevice.h says what each method does.
#pragma once

#include "runtime/Call.h"
#include "runtime/base/Layout.h"
#include "runtime/cuda/Code.h"
#include "runtime/cuda/Memory.h"
#include "runtime/format/ProductPhase.h"

namespace tj::runtime::cuda {

/// Launches gather in a batch, which goes to the GPU when the host needs a value, a loop's round ends, or the call
/// does. Throws a `Failure`.
class GpuDevice {
public:
  static constexpr bool kIsAsynchronous = true;
  static constexpr std::size_t kAlignment = 256;

  /// The results go to `call.options.device`.
  GpuDevice(const Call &call, const Stream &stream);
  GpuDevice(const GpuDevice &) = delete;
  GpuDevice &operator=(const GpuDevice &) = delete;
  ~GpuDevice();

  void placeArguments(void **addresses, std::span<const std::uint32_t> irregular);
  void *reserveArena(std::size_t bytes) { return reserve(arena, bytes); }
  void *allocate(std::size_t bytes) { return cuda::allocate(stream, bytes).release(); }
  void release(void *data) { retired.push_back(GpuBlock(data)); }

  void launch(const format::LaunchT &step, const Job &job, const std::int64_t *slots);
  void copy(const format::CopyT &step, void *to, void *from, std::size_t bytes);
  void invoke(const Callee &callee, std::span<tj_tensor> operands);
  void read(void *to, const void *from, std::size_t bytes);
  void endRound() { submit(); }
  void finish();
  void deliver();

private:
  struct Reserved {
    GpuBlock block;
    std::size_t bytes = 0;
  };
  struct WriteBack {
    Layout host, gpu;
  };

  void *reserve(Reserved &space, std::size_t bytes);
  void *stage(const Layout &given, bool makesDense);
  void enqueue(const format::LaunchT &step, const Job &job, const std::int64_t *slots);
  void addKernel(const format::LaunchT &step, const Job &job, const std::int64_t *slots, void *working,
                 format::ProductPhase phase);
  /// False if the launch is left to its own kernel.
  bool multiplyByLibrary(const format::LaunchT &step, const Job &job, const std::int64_t *slots);
  void *nextStatus(const format::LaunchT &step);
  void beforeWriting(std::span<const format::Buffer> buffers);
  void submit();
  /// Waits for all that was launched, and throws the first failure that a kernel found.
  void wait();
  void writeBack();

  const Call &call;
  const Stream &stream;
  Code &code;
  Batch batch;

  Reserved arena, scratch;
  std::vector<GpuBlock> staged;
  /// Freed, but named by the batch. The pool could give them to another thread, whose work would go first.
  std::vector<GpuBlock> retired;
  std::vector<WriteBack> writeBacks;
  /// True while a copy may still be using the host's memory.
  bool isHostInUse = false;

  /// A word for each launch in `unchecked`.
  GpuBlock statuses;
  std::vector<const format::LaunchT *> unchecked;
};

} // namespace tj::runtime::cuda
