// Devices, and their primary contexts.

#include "test/cuda/driver/Driver.h"

#include <cstdio>
#include <pthread.h>

namespace tj::driver {
namespace {

/// Not a vector, which would be destroyed before the static objects that use the driver as the process exits.
struct ContextStack {
  std::array<Context *, 64> contexts;
  size_t depth;
};

thread_local ContextStack contextStack;

Context &contextOf(CUdevice device) {
  if (device < 0 || device >= Driver::kNumDevices)
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device ", device);
  return driver().contexts[device];
}

Context &topContext() {
  if (contextStack.depth == 0)
    fail(CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
  return *contextStack.contexts[contextStack.depth - 1];
}

void initialize(unsigned flags) {
  if (flags != 0)
    fail(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
  if (const char *visible = std::getenv("CUDA_VISIBLE_DEVICES"); visible && !*visible)
    fail(CUDA_ERROR_NO_DEVICE, "CUDA_VISIBLE_DEVICES is empty");
  if (driver().initialized)
    return;
  driver().initialized = true;
  pthread_atfork([] { driver().mutex.lock(); }, [] { driver().mutex.unlock(); },
                 [] {
                   driver().forked = true;
                   driver().mutex.unlock();
                 });
}

void getDeviceCount(int *count) { *count = Driver::kNumDevices; }

void getDevice(CUdevice *device, int ordinal) { *device = contextOf(ordinal).device; }

void getDeviceName(char *name, int size, CUdevice device) {
  contextOf(device);
  std::snprintf(name, size, "Stand-in");
}

void getDeviceAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  contextOf(device);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    *value = 8;
  else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    *value = 0;
  else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    *value = 2;
  else
    fail(CUDA_ERROR_NOT_SUPPORTED, "the stand-in does not know attribute ", attribute);
}

void retainPrimaryContext(CUcontext *handle, CUdevice device) {
  Context &context = contextOf(device);
  context.retained = true;
  *handle = reinterpret_cast<CUcontext>(&context);
}

void pushContext(CUcontext handle) {
  for (Context &context : driver().contexts) {
    if (handle == reinterpret_cast<CUcontext>(&context) && context.retained) {
      if (contextStack.depth == contextStack.contexts.size())
        fail(CUDA_ERROR_NOT_SUPPORTED, "contexts are pushed and not popped");
      contextStack.contexts[contextStack.depth++] = &context;
      return;
    }
  }
  fail(CUDA_ERROR_INVALID_CONTEXT, handle, " is not a retained context");
}

void popContext(CUcontext *handle) {
  Context &context = topContext();
  --contextStack.depth;
  if (handle)
    *handle = reinterpret_cast<CUcontext>(&context);
}

void getCurrentContext(CUcontext *handle) {
  *handle = contextStack.depth ? reinterpret_cast<CUcontext>(&topContext()) : nullptr;
}

void synchronizeContext() { synchronize(currentContext()); }

} // namespace

Context &currentContext() {
  Context &context = topContext();
  if (context.fault)
    throw Error(*context.fault);
  return context;
}

void offerContextApi(EntryPoints &table) {
  TJ_OFFER(table, cuInit, 2000, initialize);
  TJ_OFFER(table, cuDeviceGetCount, 2000, getDeviceCount);
  TJ_OFFER(table, cuDeviceGet, 2000, getDevice);
  TJ_OFFER(table, cuDeviceGetName, 2000, getDeviceName);
  TJ_OFFER(table, cuDeviceGetAttribute, 2000, getDeviceAttribute);
  TJ_OFFER(table, cuDevicePrimaryCtxRetain, 7000, retainPrimaryContext);
  TJ_OFFER(table, cuCtxPushCurrent, 4000, pushContext);
  TJ_OFFER(table, cuCtxPopCurrent, 4000, popContext);
  TJ_OFFER(table, cuCtxGetCurrent, 4000, getCurrentContext);
  TJ_OFFER(table, cuCtxSynchronize, 2000, synchronizeContext);
}

} // namespace tj::driver
