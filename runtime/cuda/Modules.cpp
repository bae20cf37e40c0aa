#include "runtime/cuda/Modules.h"

namespace tj::runtime::cuda {

Modules::~Modules() {
  const Gpu *drained = nullptr;
  for (const auto &[key, module] : loaded) {
    if (key.first != drained)
      drain(*(drained = key.first));
    const ContextScope scope(*key.first);
    driver().cuModuleUnload(module.handle);
  }
}

CUfunction Modules::kernel(const Stream &stream, std::size_t number) {
  std::lock_guard guard(mutex);
  if (auto found = loaded.find({&stream.gpu, number}); found != loaded.end())
    return found->second.entry;

  char log[800] = "";
  int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
  Module module = {};
  CUresult result =
      driver().cuModuleLoadDataEx(&module.handle, source(number).c_str(), std::size(options), options, values);
  if (result != CUDA_SUCCESS)
    failDriver(result, "load a kernel", log);
  result = driver().cuModuleGetFunction(&module.entry, module.handle, "tj_kernel");
  if (result != CUDA_SUCCESS) {
    driver().cuModuleUnload(module.handle);
    failDriver(result, "find a kernel's entry");
  }
  loaded.emplace(std::pair(&stream.gpu, number), module);
  return module.entry;
}

} // namespace tj::runtime::cuda
