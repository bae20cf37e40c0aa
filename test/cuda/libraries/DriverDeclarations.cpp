// Fails to compile unless the runtime's own declarations of the driver agree with NVIDIA's header.

#include "runtime/cuda/DriverApi.h"

namespace ours = tj::runtime::cuda;

// NVIDIA's header turns some of the names into macros, so these come first.
#define TJ_KEEP(name, ...) using Our_##name = decltype(ours::Driver::name);
TJ_DRIVER_FUNCTIONS(TJ_KEEP)
#undef TJ_KEEP

#include "test/cuda/libraries/StandIn.h"

#define TJ_COMPARE(name, version, ...)                                                                                 \
  static_assert(std::is_same_v<decltype(asPassed(Our_##name{})), decltype(asPassed(PFN_##name##_v##version{}))>);
TJ_DRIVER_FUNCTIONS(TJ_COMPARE)
#undef TJ_COMPARE
static_assert(std::is_same_v<decltype(asPassed(ours::LookUp{})), decltype(asPassed(PFN_cuGetProcAddress_v12000{}))>);

#define TJ_COMPARE(name, value) static_assert(::name == (value));
TJ_DRIVER_CONSTANTS(TJ_COMPARE)
#undef TJ_COMPARE

#define TJ_SAME_PLACE(field)                                                                                           \
  (offsetof(ours::CUDA_KERNEL_NODE_PARAMS_v2, field) == offsetof(::CUDA_KERNEL_NODE_PARAMS_v2, field))
static_assert(sizeof(ours::CUDA_KERNEL_NODE_PARAMS_v2) == sizeof(::CUDA_KERNEL_NODE_PARAMS_v2));
static_assert(TJ_SAME_PLACE(func) && TJ_SAME_PLACE(gridDimX) && TJ_SAME_PLACE(gridDimY) && TJ_SAME_PLACE(gridDimZ));
static_assert(TJ_SAME_PLACE(blockDimX) && TJ_SAME_PLACE(blockDimY) && TJ_SAME_PLACE(blockDimZ) &&
              TJ_SAME_PLACE(kernelParams));
#undef TJ_SAME_PLACE
