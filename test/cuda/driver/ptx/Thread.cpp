#include "test/cuda/driver/ptx/Thread.h"

namespace tj::driver {

std::byte *Thread::locateInVariable(Space space, uint64_t address, size_t size, Access access) const {
  static constexpr std::array kNames = {"generic", "shared", "local", "const", "param"};
  const std::vector<Variable> &variables = machine->program.variables;
  auto index = static_cast<size_t>(space);
  uint64_t number = address >> Variable::kOffsetBits;
  if (number >= variables.size() || variables[number].space != space)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, hex(address), " is in no ", kNames[index], " variable");
  const Variable &variable = variables[number];
  auto offset = static_cast<int64_t>(address - variable.address);
  if (offset < 0 || offset + size > variable.size)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, size, " bytes at offset ", offset, " are outside the ", variable.size, " of the ",
         kNames[index], " variable ", variable.name);
  if (access == Access::Write && (space == Space::Const || space == Space::Param))
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, variable.name, " is read-only");
  return (space == Space::Local ? local : machine->storage[index]) + variable.position + offset;
}

} // namespace tj::driver
