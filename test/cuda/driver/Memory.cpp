#include "test/cuda/driver/Memory.h"

#include "test/cuda/driver/Error.h"

#include <cstring>

namespace tj::driver {

void poison(std::span<std::byte> bytes) {
  size_t whole = bytes.size() & ~size_t{7};
  for (size_t i = 0; i < whole; i += 8)
    std::memcpy(&bytes[i], &kPoison, 8);
  for (size_t i = whole; i < bytes.size(); ++i)
    bytes[i] = static_cast<std::byte>(kPoison >> i % 8 * 8);
}

Memory::Allocation::Allocation(size_t size) : size(size) {
  if (size == 0)
    fail(CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
  if (size <= kCapacity)
    bytes.reset(static_cast<std::byte *>(std::aligned_alloc(256, (size + 255) / 256 * 256)));
  if (!bytes)
    fail(CUDA_ERROR_OUT_OF_MEMORY, "no room for ", size, " bytes");
  poison({bytes.get(), size});
}

uint64_t Memory::allocate(size_t size) {
  if (size > kCapacity - used)
    fail(CUDA_ERROR_OUT_OF_MEMORY, "no room for ", size, " bytes beside the ", used, " in use");
  allocations.emplace_back(size);
  used += size;
  return firstAddress + ((allocations.size() - 1) << kOffsetBits);
}

void Memory::free(uint64_t address) {
  Range range = rangeOf(address);
  if (!isDeviceAddress(address) || range.address != address)
    fail(CUDA_ERROR_INVALID_VALUE, hex(address), " is not the start of a live device allocation");
  used -= range.size;
  allocations[(address - firstAddress) >> kOffsetBits] = {};
}

void *Memory::allocatePinned(size_t size) {
  Allocation allocation(size);
  void *pointer = allocation.bytes.get();
  pinned[reinterpret_cast<uint64_t>(pointer)] = std::move(allocation);
  return pointer;
}

void Memory::freePinned(void *pointer) {
  if (!pinned.erase(reinterpret_cast<uint64_t>(pointer)))
    fail(CUDA_ERROR_INVALID_VALUE, pointer, " is not the start of a live pinned allocation");
}

Memory::Range Memory::rangeOf(uint64_t address) const {
  Range nearest;
  if (uint64_t number = (address - firstAddress) >> kOffsetBits; number < allocations.size())
    nearest = {address & ~kOffsetMask, allocations[number].size};
  else if (auto after = pinned.upper_bound(address); after != pinned.begin())
    nearest = {std::prev(after)->first, std::prev(after)->second.size};
  return address - nearest.address < nearest.size ? nearest : Range{};
}

std::byte *Memory::pinnedAt(uint64_t address, size_t size) const {
  if (!isDeviceAddress(address)) {
    Range range = rangeOf(address);
    if (range.size == 0 || size > range.address + range.size - address)
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, size, " bytes at ", hex(address), " are neither device nor pinned memory");
    return reinterpret_cast<std::byte *>(address);
  }
  // The nearest start, so that an address just before an allocation is told as a negative offset into it.
  uint64_t start = (address + kOffsetMask / 2) & ~kOffsetMask;
  size_t allocated = rangeOf(start).size;
  if (allocated == 0)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, hex(address), " was freed, was never allocated, or is on another device");
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, size, " bytes at offset ", static_cast<int64_t>(address - start),
       " are outside a device allocation of ", allocated, " bytes");
}

} // namespace tj::driver
