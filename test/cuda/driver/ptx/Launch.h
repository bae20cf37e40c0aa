// Runs a kernel's threads, one at a time.
#pragma once

#include "test/cuda/driver/ptx/Thread.h"

namespace tj::driver {

/// The order of blocks, of a block's warps and of a warp's lanes. Each thread runs until it has to wait, so code that
/// lacks a barrier reads what is not yet written in at least one of the orders.
enum class Order : uint8_t { Forward, Reverse };

struct Launch {
  /// Throws what cuLaunchKernel returns for a grid or block that the device or the kernel does not allow.
  void check() const;

  /// Odd blocks run their threads against `order`. A fault is thrown, with its line and thread.
  void run(const Memory &memory, Statistics &statistics, Order order) const;

  std::shared_ptr<const Program> program;
  const Kernel *kernel = nullptr;
  std::array<uint32_t, 3> grid{}, block{};
  std::vector<std::byte> parameters;
};

} // namespace tj::driver
