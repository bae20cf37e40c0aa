// The CUDA driver, which is opened at its first use, and its GPUs. Everything here throws a `Failure`.
#pragma once

#include "runtime/base/Failure.h"
#include "runtime/cuda/DriverApi.h"

namespace tj::runtime::cuda {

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
  Event(const Stream &stream, unsigned flags);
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
