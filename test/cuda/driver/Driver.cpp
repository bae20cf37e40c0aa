// The library's exports.

#include "test/cuda/driver/Driver.h"

#include "test/cuda/driver/Inspection.h"

#include <cstdio>
#include <utility>

namespace tj::driver {
namespace {

constexpr int kApiVersion = 12000;

CUresult getErrorName(CUresult code, const char **name) {
#define TJ_ERROR(error)                                                                                                \
  {                                                                                                                    \
    CUDA_ERROR_##error, "CUDA_ERROR_" #error                                                                           \
  }
  static const std::map<CUresult, const char *> kNames = {{CUDA_SUCCESS, "CUDA_SUCCESS"},
                                                          TJ_ERROR(INVALID_VALUE),
                                                          TJ_ERROR(OUT_OF_MEMORY),
                                                          TJ_ERROR(NOT_INITIALIZED),
                                                          TJ_ERROR(NO_DEVICE),
                                                          TJ_ERROR(INVALID_DEVICE),
                                                          TJ_ERROR(INVALID_CONTEXT),
                                                          TJ_ERROR(INVALID_PTX),
                                                          TJ_ERROR(UNSUPPORTED_PTX_VERSION),
                                                          TJ_ERROR(INVALID_HANDLE),
                                                          TJ_ERROR(ILLEGAL_STATE),
                                                          TJ_ERROR(NOT_FOUND),
                                                          TJ_ERROR(NOT_READY),
                                                          TJ_ERROR(ILLEGAL_ADDRESS),
                                                          TJ_ERROR(ILLEGAL_INSTRUCTION),
                                                          TJ_ERROR(MISALIGNED_ADDRESS),
                                                          TJ_ERROR(INVALID_PC),
                                                          TJ_ERROR(LAUNCH_FAILED),
                                                          TJ_ERROR(NOT_SUPPORTED),
                                                          TJ_ERROR(STREAM_CAPTURE_UNSUPPORTED),
                                                          TJ_ERROR(STREAM_CAPTURE_INVALIDATED),
                                                          TJ_ERROR(STREAM_CAPTURE_IMPLICIT)};
#undef TJ_ERROR
  auto found = kNames.find(code);
  *name = found == kNames.end() ? nullptr : found->second;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/// The reason of the last error says more than a fixed text for its code would.
CUresult getErrorString(CUresult code, const char **text) {
  CUresult known = getErrorName(code, text);
  if (known == CUDA_SUCCESS)
    *text = tj_test_driver_last_error();
  return known;
}

EntryPoints allEntryPoints() {
  EntryPoints table = {{"cuGetErrorName", reinterpret_cast<void *>(PFN_cuGetErrorName_v6000{getErrorName})},
                       {"cuGetErrorString", reinterpret_cast<void *>(PFN_cuGetErrorString_v6000{getErrorString})}};
  for (auto offer : {offerContextApi, offerMemoryApi, offerStreamApi, offerModuleApi, offerGraphApi})
    offer(table);
  return table;
}

const EntryPoints &entryPoints() {
  static const auto *table = new EntryPoints(allEntryPoints());
  return *table;
}

[[noreturn]] void abortOnUnknownName(const char *name) {
  std::fprintf(stderr, "stand-in CUDA driver: nothing is counted under the name \"%s\"\n", name);
  std::abort();
}

} // namespace

Driver &driver() {
  static auto *instance = new Driver;
  return *instance;
}

CUresult guardCall(const char *name, const std::function<void()> &call) {
  Driver &state = driver();
  std::lock_guard lock(state.mutex);
  ++state.calls[name];
  try {
    if (state.forked)
      fail(CUDA_ERROR_NOT_INITIALIZED, "CUDA does not survive a fork");
    if (!state.initialized && std::string_view(name) != "cuInit")
      fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    call();
    return CUDA_SUCCESS;
  } catch (const Error &error) {
    if (std::exchange(state.lastError, error.reason) != error.reason)
      std::fprintf(stderr, "stand-in CUDA driver: %s: %s\n", name, error.reason.c_str());
    return error.code;
  }
}

} // namespace tj::driver

using namespace tj::driver;

/// A name can mean another signature at another version, so only one version is served.
__attribute__((visibility("default"))) CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion,
                                                                    cuuint64_t flags,
                                                                    CUdriverProcAddressQueryResult *symbolStatus) {
  if (cudaVersion != kApiVersion || flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
    return CUDA_ERROR_INVALID_VALUE;
  auto found = entryPoints().find(symbol);
  *pfn = found == entryPoints().end() ? nullptr : found->second;
  if (symbolStatus)
    *symbolStatus = *pfn ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

uint64_t tj_test_driver_calls(const char *baseName) {
  if (!entryPoints().contains(baseName))
    abortOnUnknownName(baseName);
  std::lock_guard lock(driver().mutex);
  return driver().calls[baseName];
}

uint64_t tj_test_driver_count(const char *name) {
  Driver &state = driver();
  std::lock_guard lock(state.mutex);
  const std::map<std::string_view, uint64_t> counts = {
      {"kernels", state.kernelsRun},
      {"branches", state.branchesRun},
      {"bytes", state.contexts[0].memory.bytesInUse() + state.contexts[1].memory.bytesInUse()},
      {"modules", state.modules.objects.size()},
      {"global accesses", state.statistics.globalAccesses},
      {"128-bit global accesses", state.statistics.wideGlobalAccesses},
      {"sectors", state.statistics.sectors},
      {"shuffles", state.statistics.shuffles},
      {"mma", state.statistics.matrixMultiplies}};
  if (!counts.contains(name))
    abortOnUnknownName(name);
  return counts.at(name);
}

const char *tj_test_driver_last_error() {
  thread_local std::string copy;
  std::lock_guard lock(driver().mutex);
  return (copy = driver().lastError).c_str();
}
