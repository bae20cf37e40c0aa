// A PTX module, decoded for the interpreter.
#pragma once

#include "test/cuda/driver/Memory.h"

#include <array>
#include <string>
#include <string_view>

namespace tj::driver {

/// An index into a thread's 64-bit registers. Constants and special registers are among them, so that an instruction
/// has one kind of operand. A narrower value is in the low bits, and readers ignore the rest.
using Register = uint32_t;

/// The registers that every program has. Those of a vector are x, y and z in turn.
enum FixedRegister : Register {
  kThreadIndex = 0,
  kBlockSize = 3,
  kBlockIndex = 6,
  kGridSize = 9,
  kLane = 12,
  kCarry,
  kDiscard,
  kNumFixedRegisters
};

/// `Param` is a kernel's parameters. Those of other functions are local variables.
enum class Space : uint8_t { Generic, Shared, Local, Const, Param, Global };

struct Thread;
struct Instruction;

/// Executes an instruction. Returns the next one, or null if the thread has ended or has to wait.
using Handler = const Instruction *(*)(const Instruction *, uint64_t *registers, Thread &);

struct Instruction {
  Handler run = nullptr;
  std::array<Register, 6> operands{};
  /// Of an address, of a branch's target from the branch, or into `Program::lists`.
  int64_t offset = 0;
  /// The modifiers that `run` is not specialized for.
  uint32_t mode = 0;
  uint32_t line = 0;
};

/// A variable outside global memory. Its address holds its number, so that each is checked against its own bounds,
/// and is aligned no better than declared.
struct Variable {
  static constexpr int kOffsetBits = 20;
  /// A generic address has the space above this bit.
  static constexpr int kSpaceShift = 48;

  std::string_view name;
  Space space = Space::Generic;
  uint64_t address = 0;
  /// Where it is in the storage of its space.
  uint32_t position = 0;
  uint32_t size = 0;
};

/// What is added to an address in `space` to make it generic.
constexpr uint64_t windowOf(Space space) {
  return space == Space::Global ? 0 : static_cast<uint64_t>(space) << Variable::kSpaceShift;
}

struct Kernel {
  std::string_view name;
  size_t start = 0;
  std::vector<Variable> parameters;
  uint32_t parameterBytes = 0;
  uint32_t maxThreads = 1024;
  /// From .reqntid, or zeros.
  std::array<uint32_t, 3> requiredBlock{};
};

/// Functions may not recurse, so the registers and local variables of them all have fixed places in one frame.
struct Program {
  static constexpr uint32_t kMaxSharedBytes = 48 << 10;

  /// Throws CUDA_ERROR_INVALID_PTX for whatever the interpreter does not know.
  Program(std::string ptx, Memory &memory);
  Program(const Program &) = delete;

  /// Names in the other members point into this.
  const std::string text;
  std::vector<Kernel> kernels;
  std::vector<Instruction> code;
  /// Operands and branch targets that do not fit in their instructions.
  std::vector<uint32_t> lists;
  /// As a thread starts: poison and constants.
  std::vector<uint64_t> registers;
  /// The first is empty, so that null points at nothing.
  std::vector<Variable> variables{1};
  std::vector<std::byte> constants;
  /// Device allocations, for the owner to free.
  std::vector<uint64_t> globals;
  uint32_t sharedBytes = 0;
  uint32_t localBytes = 0;
};

} // namespace tj::driver
