// What an instruction sees while it runs.
#pragma once

#include "test/cuda/driver/Error.h"
#include "test/cuda/driver/ptx/Program.h"

namespace tj::driver {

constexpr unsigned kWarpSize = 32, kSectorBytes = 32;

/// How many instructions of some kinds were executed, counted once for each thread.
struct Statistics {
  uint64_t globalAccesses = 0;
  uint64_t wideGlobalAccesses = 0;
  uint64_t sectors = 0;
  uint64_t shuffles = 0;
  uint64_t matrixMultiplies = 0;
};

/// What the threads of a launch share.
struct Machine {
  const Program &program;
  const Memory &memory;
  Statistics &statistics;
  /// Those that the running warp has touched, with repeats.
  std::vector<uint64_t> &sectors;
  /// By space. Each thread has its own for `Local`.
  std::array<std::byte *, 5> storage{};
};

/// Completes an instruction for all the threads that have met at it: of `threads`, a warp or a block, those whose
/// lanes are in `members`.
using Collective = void (*)(const Instruction &, std::span<Thread> threads, uint32_t members);

enum class Access : uint8_t { Read, Write };

struct Thread {
  enum class State : uint8_t { Ready, WaitsForWarp, WaitsForBlock, Ended };

  /// A cp.async that has not been waited for.
  struct Copy {
    std::byte *destination;
    std::array<std::byte, 16> bytes;
    uint32_t size;
    uint32_t group;
  };

  /// Where the bytes are kept, after checking their space, bounds and alignment.
  std::byte *locate(Space space, uint64_t address, size_t size, Access access) const {
    if (address & (size - 1))
      fail(CUDA_ERROR_MISALIGNED_ADDRESS, "an access of ", size, " bytes at ", hex(address), " is misaligned");
    if (space == Space::Generic) {
      uint64_t window = address >> Variable::kSpaceShift;
      space = window == 0 || window > static_cast<uint64_t>(Space::Param) ? Space::Global : static_cast<Space>(window);
      address -= windowOf(space);
    }
    if (space != Space::Global)
      return locateInVariable(space, address, size, access);
    ++machine->statistics.globalAccesses;
    machine->statistics.wideGlobalAccesses += size == 16;
    if (machine->sectors.empty() || machine->sectors.back() != address / kSectorBytes)
      machine->sectors.push_back(address / kSectorBytes);
    return machine->memory.at(address, size);
  }

  std::byte *locateInVariable(Space space, uint64_t address, size_t size, Access access) const;

  const Machine *machine = nullptr;
  uint64_t *registers = nullptr;
  std::byte *local = nullptr;
  State state = State::Ready;
  /// The instruction that it waits at, or else goes on from.
  const Instruction *at = nullptr;
  Collective collective = nullptr;
  uint32_t members = 0;
  uint32_t committedGroups = 0;
  std::vector<Copy> copies;
};

} // namespace tj::driver
