// An instruction's memory operand: the base is its last register, and its mode tells the space.
#pragma once

#include "test/cuda/driver/ptx/Statement.h"

namespace tj::driver {

constexpr uint32_t kSpaceMask = 7, kNarrowBase = 8;

inline void setAddress(Instruction &in, Space space, const Operand &address) {
  if (address.kind != Operand::Address)
    reject("expected an address");
  bool isArgument = space == Space::Param && address.space == Space::Local;
  if (address.space != Space::Generic) {
    if (space != address.space && space != Space::Generic && !isArgument)
      reject("the variable is in another space");
    space = address.space;
  }
  in.operands.back() = address.reg;
  in.offset = address.offset;
  in.mode |= static_cast<uint32_t>(space) | (address.bits == 32 ? kNarrowBase : 0);
}

inline std::byte *locateOperand(const Instruction &in, const Thread &thread, size_t size, Access access) {
  uint64_t address = thread.registers[in.operands.back()] + in.offset;
  return thread.locate(static_cast<Space>(in.mode & kSpaceMask),
                       in.mode & kNarrowBase ? static_cast<uint32_t>(address) : address, size, access);
}

} // namespace tj::driver
