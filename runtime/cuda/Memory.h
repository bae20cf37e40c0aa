// The GPUs' memory, pooled in stream order: a freed block is given out again at once, but only for the stream that it
// was first for, whose later work cannot overtake the work that still uses it.
#pragma once

#include "runtime/cuda/Driver.h"

#include <memory>

namespace tj::runtime::cuda {

/// Takes null.
void release(void *data) noexcept;

struct GpuDeleter {
  void operator()(void *data) const noexcept { release(data); }
};
using GpuBlock = std::unique_ptr<void, GpuDeleter>;

/// 256-byte aligned, uninitialized and never null. Throws a `Failure`.
GpuBlock allocate(const Stream &stream, std::size_t bytes);

/// Null restores the pool.
void setAllocator(const tj_allocator *allocator) noexcept;
void trimPools() noexcept;
tj_pool_stats statsOf(tj_device device) noexcept;

} // namespace tj::runtime::cuda
