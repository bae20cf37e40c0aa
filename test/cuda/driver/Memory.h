// The memory that kernels can reach: device allocations and pinned host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <span>
#include <vector>

namespace tj::driver {

/// What was never written. It is a NaN in every floating-point type.
constexpr uint64_t kPoison = 0xfffbfffbfffbfffb;

void poison(std::span<std::byte> bytes);

/// A device address holds its allocation's number above the offset. So the host crashes if it follows one, and an
/// access past the end, or after the free, never lands in another allocation.
class Memory {
public:
  static constexpr size_t kCapacity = size_t{4} << 30;

  struct Range {
    uint64_t address = 0;
    size_t size = 0;
  };

  explicit Memory(int device) : firstAddress(static_cast<uint64_t>(device + 1) << kDeviceShift) {}

  uint64_t allocate(size_t size);
  void free(uint64_t address);
  void *allocatePinned(size_t size);
  void freePinned(void *pointer);

  /// Negative for an address on the host.
  static int deviceOf(uint64_t address) { return static_cast<int>(address >> kDeviceShift) - 1; }
  static bool isDeviceAddress(uint64_t address) { return deviceOf(address) >= 0; }
  bool isPinned(uint64_t address) const { return !isDeviceAddress(address) && rangeOf(address).size; }

  /// The allocation that holds `address`, or an empty range.
  Range rangeOf(uint64_t address) const;

  /// Where the bytes are kept. Throws CUDA_ERROR_ILLEGAL_ADDRESS unless one allocation holds them all.
  std::byte *at(uint64_t address, size_t size) const {
    uint64_t number = (address - firstAddress) >> kOffsetBits, offset = address & kOffsetMask;
    if (number < allocations.size() && size <= kCapacity && offset + size <= allocations[number].size)
      return allocations[number].bytes.get() + offset;
    return pinnedAt(address, size);
  }

  size_t bytesInUse() const { return used; }

private:
  static constexpr int kOffsetBits = 36;
  static constexpr uint64_t kOffsetMask = (uint64_t{1} << kOffsetBits) - 1;
  static constexpr int kDeviceShift = 60;

  struct Allocation {
    Allocation() = default;
    explicit Allocation(size_t size);

    std::unique_ptr<std::byte, decltype(&std::free)> bytes{nullptr, std::free};
    size_t size = 0;
  };

  std::byte *pinnedAt(uint64_t address, size_t size) const;

  uint64_t firstAddress;
  std::vector<Allocation> allocations;
  std::map<uint64_t, Allocation> pinned;
  size_t used = 0;
};

} // namespace tj::driver
