// The API for modules and launches.

#include "test/cuda/driver/Driver.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace tj::driver {
namespace {

/// Writes a module to the folder that TJ_TEST_DRIVER_MODULES names, for an assembler or a person to read.
void saveModule(std::string_view text) {
  if (const char *folder = std::getenv("TJ_TEST_DRIVER_MODULES"))
    std::ofstream(std::filesystem::path(folder) / (std::to_string(std::hash<std::string_view>{}(text)) + ".ptx"))
        << text;
}

void loadModule(CUmodule *handle, const void *image, unsigned numOptions, CUjit_option *options, void **values) {
  Context &context = currentContext();
  char *log = nullptr;
  size_t logSize = 0;
  for (unsigned i = 0; i < numOptions; ++i) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
      log = static_cast<char *>(values[i]);
    else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      logSize = reinterpret_cast<uintptr_t>(values[i]);
    else
      fail(CUDA_ERROR_NOT_SUPPORTED, "the stand-in does not know JIT option ", options[i]);
  }
  const auto *text = static_cast<const char *>(image);
  saveModule(text);
  try {
    *handle = driver().modules.add({&context, std::make_shared<Program>(text, context.memory)});
  } catch (const Error &error) {
    if (log)
      std::snprintf(log, logSize, "%s", error.reason.c_str());
    throw;
  }
}

void unloadModule(CUmodule handle) {
  const Module &module = driver().modules[handle];
  synchronize(currentContext());
  for (uint64_t address : module.program->globals)
    module.context->memory.free(address);
  std::erase_if(driver().functions.objects, [&](const auto &entry) { return entry.second.module == handle; });
  driver().modules.remove(handle);
}

void getFunction(CUfunction *function, CUmodule module, const char *name) {
  const std::vector<Kernel> &kernels = driver().modules[module].program->kernels;
  auto found = std::ranges::find(kernels, name, &Kernel::name);
  if (found == kernels.end())
    fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel ", name);
  *function = driver().functions.add({module, &*found});
}

/// Launches take turns, unless TJ_TEST_DRIVER_ORDER is "forward" or "reverse".
Order nextOrder() {
  bool odd = driver().kernelsRun++ % 2 == 1;
  const char *fixed = std::getenv("TJ_TEST_DRIVER_ORDER");
  return (fixed ? std::string_view(fixed) == "reverse" : odd) ? Order::Reverse : Order::Forward;
}

void launchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY,
                  unsigned blockZ, unsigned sharedBytes, CUstream stream, void **arguments, void **extra) {
  submit(stream, prepareLaunch({function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, arguments, extra,
                                nullptr, nullptr}));
}

} // namespace

Work prepareLaunch(const CUDA_KERNEL_NODE_PARAMS &parameters) {
  const Function &function = driver().functions[parameters.func];
  const Module &module = driver().modules[function.module];
  if (module.context != &currentContext())
    fail(CUDA_ERROR_INVALID_HANDLE, "the kernel was loaded in another context");
  if (parameters.extra || parameters.sharedMemBytes)
    fail(CUDA_ERROR_NOT_SUPPORTED, "the stand-in has neither `extra` nor dynamic shared memory");
  const Kernel &kernel = *function.kernel;
  if (!parameters.kernelParams && !kernel.parameters.empty())
    fail(CUDA_ERROR_INVALID_VALUE, "the kernel's arguments are missing");
  Launch launch{module.program,
                &kernel,
                {parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ},
                {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ},
                std::vector<std::byte>(kernel.parameterBytes)};
  launch.check();
  for (size_t i = 0; const Variable &parameter : kernel.parameters)
    std::memcpy(&launch.parameters[parameter.position], parameters.kernelParams[i++], parameter.size);

  return [launch = std::move(launch), context = module.context, handle = parameters.func] {
    try {
      if (!driver().functions.objects.contains(handle))
        fail(CUDA_ERROR_INVALID_PC, "a graph runs a kernel whose module was unloaded");
      launch.run(context->memory, driver().statistics, nextOrder());
    } catch (const Error &error) {
      context->fault = error;
      throw;
    }
  };
}

void offerModuleApi(EntryPoints &table) {
  TJ_OFFER(table, cuModuleLoadDataEx, 2010, loadModule);
  TJ_OFFER(table, cuModuleUnload, 2000, unloadModule);
  TJ_OFFER(table, cuModuleGetFunction, 2000, getFunction);
  TJ_OFFER(table, cuLaunchKernel, 4000, launchKernel);
}

} // namespace tj::driver
