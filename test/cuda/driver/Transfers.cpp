// The API for memory: allocations, copies and fills.

#include "test/cuda/driver/Driver.h"

#include <cstring>

namespace tj::driver {
namespace {

void allocateOnDevice(CUdeviceptr *address, size_t size) {
  refuseDuringAnyCapture();
  *address = currentContext().memory.allocate(size);
}

void freeOnDevice(CUdeviceptr address) {
  synchronize(currentContext());
  currentContext().memory.free(address);
}

void allocateOnHost(void **pointer, size_t size, unsigned) {
  refuseDuringAnyCapture();
  *pointer = currentContext().memory.allocatePinned(size);
}

void freeOnHost(void *pointer) {
  synchronize(currentContext());
  currentContext().memory.freePinned(pointer);
}

/// Bytes of device memory, checked now and again when they are used.
auto deviceBytes(CUdeviceptr address, size_t size) {
  auto locate = [&memory = currentContext().memory, address, size] { return memory.at(address, size); };
  try {
    locate();
  } catch (const Error &error) {
    throw Error{CUDA_ERROR_INVALID_VALUE, error.reason};
  }
  return locate;
}

void checkHostPointer(const void *pointer) {
  if (!pointer || Memory::isDeviceAddress(reinterpret_cast<uint64_t>(pointer)))
    fail(CUDA_ERROR_INVALID_VALUE, pointer, " is not host memory");
}

/// Pageable memory is read before the call returns, and pinned memory when the stream gets there.
void copyToDevice(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  if (size == 0)
    return;
  checkHostPointer(from);
  auto destination = deviceBytes(to, size);
  if (currentContext().memory.isPinned(reinterpret_cast<uint64_t>(from)) || streamOf(stream).capture)
    return submit(stream, [=] { std::memcpy(destination(), from, size); });
  submit(stream, [destination, staged = std::string(static_cast<const char *>(from), size)] {
    std::memcpy(destination(), staged.data(), staged.size());
  });
}

void copyToHost(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  if (size == 0)
    return;
  checkHostPointer(to);
  submit(stream, [=, source = deviceBytes(from, size)] { std::memcpy(to, source(), size); });
}

void fillWords(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  if (to % sizeof value != 0)
    fail(CUDA_ERROR_INVALID_VALUE, hex(to), " is misaligned");
  submit(stream, [=, destination = deviceBytes(to, count * sizeof value)] {
    std::fill_n(reinterpret_cast<unsigned *>(destination()), count, value);
  });
}

} // namespace

void offerMemoryApi(EntryPoints &table) {
  TJ_OFFER(table, cuMemAlloc, 3020, allocateOnDevice);
  TJ_OFFER(table, cuMemFree, 3020, freeOnDevice);
  TJ_OFFER(table, cuMemHostAlloc, 2020, allocateOnHost);
  TJ_OFFER(table, cuMemFreeHost, 2000, freeOnHost);
  TJ_OFFER(table, cuMemcpyHtoDAsync, 3020, copyToDevice);
  TJ_OFFER(table, cuMemcpyDtoHAsync, 3020, copyToHost);
  TJ_OFFER(table, cuMemsetD32Async, 3020, fillWords);
}

} // namespace tj::driver
