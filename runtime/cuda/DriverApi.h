// The part of the CUDA driver's interface that the runtime calls, under NVIDIA's names. It is declared here so that the
// runtime builds without CUDA. The tests' stand-in for the driver checks it against NVIDIA's header.
#pragma once

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming)
namespace tj::runtime::cuda {

using CUresult = int;
using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUcontext = struct CUctx_st *;
using CUmodule = struct CUmod_st *;
using CUfunction = struct CUfunc_st *;
using CUstream = struct CUstream_st *;
using CUevent = struct CUevent_st *;
using CUgraph = struct CUgraph_st *;
using CUgraphNode = struct CUgraphNode_st *;
using CUgraphExec = struct CUgraphExec_st *;

#define TJ_DRIVER_CONSTANTS(X)                                                                                         \
  X(CUDA_SUCCESS, 0)                                                                                                   \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                                       \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                                  \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                                                  \
  X(CU_EVENT_DEFAULT, 0)                                                                                               \
  X(CU_EVENT_DISABLE_TIMING, 2)                                                                                        \
  X(CU_EVENT_WAIT_DEFAULT, 0)                                                                                          \
  X(CU_GET_PROC_ADDRESS_LEGACY_STREAM, 1)                                                                              \
  X(CU_JIT_ERROR_LOG_BUFFER, 5)                                                                                        \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                                                             \
  X(CU_STREAM_CAPTURE_STATUS_NONE, 0)

#define TJ_DEFINE(name, value) constexpr int name = value;
TJ_DRIVER_CONSTANTS(TJ_DEFINE)
#undef TJ_DEFINE

struct CUDA_KERNEL_NODE_PARAMS_v2 {
  CUfunction func;
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  void **kernelParams, **extra;
  void *kern;
  CUcontext ctx;
};

/// Each with the version that gave it the signature that it has in CUDA 12.0, and its parameters.
#define TJ_DRIVER_FUNCTIONS(X)                                                                                         \
  X(cuInit, 2000, unsigned)                                                                                            \
  X(cuGetErrorName, 6000, CUresult, const char **)                                                                     \
  X(cuGetErrorString, 6000, CUresult, const char **)                                                                   \
  X(cuDeviceGetCount, 2000, int *)                                                                                     \
  X(cuDeviceGet, 2000, CUdevice *, int)                                                                                \
  X(cuDeviceGetName, 2000, char *, int, CUdevice)                                                                      \
  X(cuDeviceGetAttribute, 2000, int *, int, CUdevice)                                                                  \
  X(cuDevicePrimaryCtxRetain, 7000, CUcontext *, CUdevice)                                                             \
  X(cuCtxPushCurrent, 4000, CUcontext)                                                                                 \
  X(cuCtxPopCurrent, 4000, CUcontext *)                                                                                \
  X(cuCtxSynchronize, 2000, void)                                                                                      \
  X(cuModuleLoadDataEx, 2010, CUmodule *, const void *, unsigned, int *, void **)                                      \
  X(cuModuleGetFunction, 2000, CUfunction *, CUmodule, const char *)                                                   \
  X(cuModuleUnload, 2000, CUmodule)                                                                                    \
  X(cuMemAlloc, 3020, CUdeviceptr *, std::size_t)                                                                      \
  X(cuMemFree, 3020, CUdeviceptr)                                                                                      \
  X(cuMemcpyHtoDAsync, 3020, CUdeviceptr, const void *, std::size_t, CUstream)                                         \
  X(cuMemcpyDtoHAsync, 3020, void *, CUdeviceptr, std::size_t, CUstream)                                               \
  X(cuMemsetD32Async, 3020, CUdeviceptr, unsigned, std::size_t, CUstream)                                              \
  X(cuLaunchKernel, 4000, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,  \
    void **, void **)                                                                                                  \
  X(cuStreamSynchronize, 2000, CUstream)                                                                               \
  X(cuStreamIsCapturing, 10000, CUstream, int *)                                                                       \
  X(cuStreamGetId, 12000, CUstream, unsigned long long *)                                                              \
  X(cuStreamWaitEvent, 3020, CUstream, CUevent, unsigned)                                                              \
  X(cuEventCreate, 2000, CUevent *, unsigned)                                                                          \
  X(cuEventRecord, 2000, CUevent, CUstream)                                                                            \
  X(cuEventSynchronize, 2000, CUevent)                                                                                 \
  X(cuEventElapsedTime, 2000, float *, CUevent, CUevent)                                                               \
  X(cuEventDestroy, 4000, CUevent)                                                                                     \
  X(cuGraphCreate, 10000, CUgraph *, unsigned)                                                                         \
  X(cuGraphAddKernelNode, 12000, CUgraphNode *, CUgraph, const CUgraphNode *, std::size_t,                             \
    const CUDA_KERNEL_NODE_PARAMS_v2 *)                                                                                \
  X(cuGraphInstantiateWithFlags, 11040, CUgraphExec *, CUgraph, unsigned long long)                                    \
  X(cuGraphExecKernelNodeSetParams, 12000, CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS_v2 *)               \
  X(cuGraphLaunch, 10000, CUgraphExec, CUstream)                                                                       \
  X(cuGraphExecDestroy, 10000, CUgraphExec)                                                                            \
  X(cuGraphDestroy, 10000, CUgraph)

struct Driver {
#define TJ_DECLARE(name, version, ...) CUresult (*name)(__VA_ARGS__);
  TJ_DRIVER_FUNCTIONS(TJ_DECLARE)
#undef TJ_DECLARE
};

/// `cuGetProcAddress_v2`, which finds the others.
using LookUp = CUresult (*)(const char *, void **, int, std::uint64_t, int *);

} // namespace tj::runtime::cuda
// NOLINTEND(readability-identifier-naming)
