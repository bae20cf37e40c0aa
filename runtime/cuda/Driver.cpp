#include "runtime/cuda/Driver.h"

#include <dlfcn.h>
#include <map>
#include <mutex>

namespace tj::runtime::cuda {
namespace {

/// One fixed version, since a later one changes some signatures.
constexpr int kApiVersion = 12000;

std::string describe(const Driver &api, CUresult result) {
  const char *name = nullptr, *text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  return name && text ? concat(text, " (", name, ")") : concat("error ", result);
}

Driver openDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    fail(TJ_ERROR_DEVICE, "a GPU is needed, but no CUDA driver was found: ", dlerror());
  auto lookUp = reinterpret_cast<LookUp>(dlsym(library, "cuGetProcAddress_v2"));
  if (!lookUp)
    fail(TJ_ERROR_DEVICE, "the CUDA driver is too old: it must support CUDA 12.0");
  auto find = [&](const char *name) {
    void *function = nullptr;
    if (lookUp(name, &function, kApiVersion, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr) != CUDA_SUCCESS || !function)
      fail(TJ_ERROR_DEVICE, "the CUDA driver lacks ", name);
    return function;
  };
#define TJ_FIND(name, ...) reinterpret_cast<decltype(Driver::name)>(find(#name)),
  const Driver api{TJ_DRIVER_FUNCTIONS(TJ_FIND)};
#undef TJ_FIND
  if (CUresult result = api.cuInit(0); result != CUDA_SUCCESS)
    fail(TJ_ERROR_DEVICE, "cannot start the CUDA driver: ", describe(api, result));
  return api;
}

Gpu openGpu(tj_device device) {
  if (int count = gpuCount(); device < TJ_GPU(0) || device > TJ_GPU(count - 1))
    fail(TJ_ERROR_DEVICE, "there is no ", nameOf(device), ": this machine has ", count);
  CUdevice handle = 0;
  check(driver().cuDeviceGet(&handle, device - TJ_GPU(0)), "open a GPU");
  auto attribute = [&](int which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, handle), "open a GPU");
    return value;
  };
  char name[256] = "";
  check(driver().cuDeviceGetName(name, sizeof name, handle), "open a GPU");
  Gpu gpu{device, nullptr,
          10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          name};
  check(driver().cuDevicePrimaryCtxRetain(&gpu.context, handle), "open a GPU");
  return gpu;
}

} // namespace

const Driver &driver() {
  static const Driver api = openDriver();
  return api;
}

int gpuCount() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

bool hasGpu() {
  try {
    return gpuCount() > 0;
  } catch (const Failure &) {
    return false;
  }
}

std::string nameOf(tj_device device) {
  return device == TJ_HOST ? "the host" : concat("GPU ", std::int64_t{device} - TJ_GPU(0));
}

void failDriver(CUresult result, std::string_view action, std::string_view detail) {
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TJ_ERROR_OUT_OF_MEMORY : TJ_ERROR_DEVICE, "cannot ", action, ": ",
       describe(driver(), result), detail.empty() ? "" : "\n", detail);
}

const Gpu &Gpu::get(tj_device device) {
  static constinit std::mutex mutex;
  static auto &opened = *new std::map<tj_device, Gpu>; // Never destroyed, so that graphs may be during exit.
  std::lock_guard guard(mutex);
  auto found = opened.find(device);
  return (found != opened.end() ? found : opened.emplace(device, openGpu(device)).first)->second;
}

ContextScope::~ContextScope() {
  CUcontext ours = nullptr;
  if (result == CUDA_SUCCESS)
    driver().cuCtxPopCurrent(&ours);
}

void drain(const Gpu &gpu) noexcept {
  if (const ContextScope scope(gpu); scope.result == CUDA_SUCCESS)
    driver().cuCtxSynchronize();
}

Stream::Stream(tj_device device, tj_stream stream)
    : gpu(Gpu::get(device)), handle(static_cast<CUstream>(stream)), scope(gpu) {
  check(scope.result, "use the GPU's context");
  int capture = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(handle, &capture), "use the stream");
  // The caller's graph would keep addresses that the pool gives out again.
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
    fail(TJ_ERROR_USAGE, "the stream is being captured; call outside the capture: a call replays as a graph by itself");
  check(driver().cuStreamGetId(handle, &id), "use the stream");
}

void Stream::synchronize() const { check(driver().cuStreamSynchronize(handle), "finish the GPU's work"); }

Event::Event(const Stream &stream, unsigned flags) {
  check(driver().cuEventCreate(&handle, flags), "create an event");
  if (CUresult result = driver().cuEventRecord(handle, stream.handle); result != CUDA_SUCCESS) {
    driver().cuEventDestroy(handle);
    failDriver(result, "record an event");
  }
}

std::uint64_t Event::nanosecondsSince(const Event &start) const {
  check(driver().cuEventSynchronize(handle), "finish the GPU's work");
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, start.handle, handle), "time a kernel");
  return static_cast<std::uint64_t>(milliseconds * 1e6);
}

void Event::holdBack(const Stream &waiter) const {
  check(driver().cuStreamWaitEvent(waiter.handle, handle, CU_EVENT_WAIT_DEFAULT), "order two streams");
}

} // namespace tj::runtime::cuda
