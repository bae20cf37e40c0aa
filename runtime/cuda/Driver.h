// The CUDA driver, which is opened at its first use, and its GPUs. Everything here throws a `Failure`.
#pragma once

#include "runtime/Failure.h"

#include <cudaTypedefs.h>

namespace tj::runtime::cuda {

/// Each with the version that gave it the signature that it has in CUDA 12.0.
#define TJ_DRIVER_FUNCTIONS(X)                                                                                         \
  X(cuInit, 2000)                                                                                                      \
  X(cuGetErrorName, 6000)                                                                                              \
  X(cuGetErrorString, 6000)                                                                                            \
  X(cuDeviceGetCount, 2000)                                                                                            \
  X(cuDeviceGet, 2000)                                                                                                 \
  X(cuDeviceGetName, 2000)                                                                                             \
  X(cuDeviceGetAttribute, 2000)                                                                                        \
  X(cuDevicePrimaryCtxRetain, 7000)                                                                                    \
  X(cuCtxPushCurrent, 4000)                                                                                            \
  X(cuCtxPopCurrent, 4000)                                                                                             \
  X(cuCtxSynchronize, 2000)                                                                                            \
  X(cuModuleLoadDataEx, 2010)                                                                                          \
  X(cuModuleGetFunction, 2000)                                                                                         \
  X(cuModuleUnload, 2000)                                                                                              \
  X(cuMemAlloc, 3020)                                                                                                  \
  X(cuMemFree, 3020)                                                                                                   \
  X(cuMemcpyHtoDAsync, 3020)                                                                                           \
  X(cuMemcpyDtoHAsync, 3020)                                                                                           \
  X(cuMemsetD32Async, 3020)                                                                                            \
  X(cuLaunchKernel, 4000)                                                                                              \
  X(cuStreamSynchronize, 2000)                                                                                         \
  X(cuStreamIsCapturing, 10000)                                                                                        \
  X(cuStreamGetId, 12000)                                                                                              \
  X(cuStreamWaitEvent, 3020)                                                                                           \
  X(cuEventCreate, 2000)                                                                                               \
  X(cuEventRecord, 2000)                                                                                               \
  X(cuEventSynchronize, 2000)                                                                                          \
  X(cuEventElapsedTime, 2000)                                                                                          \
  X(cuEventDestroy, 4000)                                                                                              \
  X(cuGraphCreate, 10000)                                                                                              \
  X(cuGraphAddKernelNode, 12000)                                                                                       \
  X(cuGraphInstantiateWithFlags, 11040)                                                                                \
  X(cuGraphExecKernelNodeSetParams, 12000)                                                                             \
  X(cuGraphLaunch, 10000)                                                                                              \
  X(cuGraphExecDestroy, 10000)                                                                                         \
  X(cuGraphDestroy, 10000)

struct Driver {
#define TJ_DECLARE(name, version) PFN_##name##_v##version name;
  TJ_DRIVER_FUNCTIONS(TJ_DECLARE)
#undef TJ_DECLARE
};

const Driver &driver();
int gpuCount();
/// False, and no failure, if there is no driver.
bool hasGpu();
/// "the host" or "GPU 0".
std::string nameOf(tj_device device);

[[noreturn]] void failDriver(CUresult result, std::string_view action, std::string_view detail = {});
/// `action` follows "cannot".
inline void check(CUresult result, const char *action) {
  if (result != CUDA_SUCCESS)
    failDriver(result, action);
}

inline CUdeviceptr addressOf(const void *data) { return reinterpret_cast<CUdeviceptr>(data); }

/// A GPU and its primary context, which other libraries share. It lives as long as the process.
struct Gpu {
  static const Gpu &get(tj_device device);

  tj_device device;
  CUcontext context;
  /// 80 for sm_80.
  int capability;
  std::string name;
};

/// Makes a GPU's context current, and then restores the thread's own. For destructors, so it never throws: if the
/// driver has shut down, so that this fails, the calls inside fail too.
class ContextScope {
public:
  explicit ContextScope(const Gpu &gpu) noexcept : result(driver().cuCtxPushCurrent(gpu.context)) {}
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope();

  const CUresult result;
};

/// Waits for every stream, before something that any of them may use is destroyed.
void drain(const Gpu &gpu) noexcept;

/// The caller's stream. Its GPU's context is current for as long as this lives.
class Stream {
public:
  Stream(tj_device device, tj_stream handle);

  void synchronize() const;

  const Gpu &gpu;
  CUstream handle;
  /// A handle may be reused, and one stands for each thread's own stream, but no two streams share this.
  unsigned long long id = 0;

private:
  ContextScope scope;
};

/// A point in a stream. The context must be current for as long as this lives.
class Event {
public:
  Event(const Stream &stream, CUevent_flags flags);
  Event(const Event &) = delete;
  Event &operator=(const Event &) = delete;
  ~Event() { driver().cuEventDestroy(handle); }

  /// Waits for this one.
  std::uint64_t nanosecondsSince(const Event &start) const;
  void holdBack(const Stream &waiter) const;

private:
  CUevent handle = nullptr;
};

} // namespace tj::runtime::cuda
