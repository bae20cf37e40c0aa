// The process's pool of memory for results, arenas and prepared weights.
#pragma once

#include "tracejit/runtime.h"

#include <memory>

namespace tj::runtime {

/// 64-byte aligned and uninitialized; null if there is no memory.
void *poolAllocate(std::size_t bytes) noexcept;
/// Takes null.
void poolRelease(void *data) noexcept;
/// It takes the place of the pool; null restores that.
void setHostAllocator(const tj_allocator *allocator) noexcept;
void poolTrim() noexcept;
tj_pool_stats poolStats() noexcept;

/// The bytes of the size class that serves a request.
std::size_t capacityFor(std::size_t bytes);

struct PoolDeleter {
  void operator()(void *data) const noexcept { poolRelease(data); }
};
using Block = std::unique_ptr<void, PoolDeleter>;

/// Throws a `Failure` if there is no memory.
Block allocateBlock(std::size_t bytes);

/// The most that an idle thread keeps in one `GrowingBlock`. The pool, which is bounded, keeps what is larger.
constexpr std::size_t kMaxIdleBytes = std::size_t{1} << 20;

/// A block that is replaced only when it is too small.
class GrowingBlock {
public:
  /// At least `bytes`, without what the block held; null if there is no memory.
  void *tryToReserve(std::size_t bytes) noexcept;
  /// The same, but throws a `Failure`.
  void *reserve(std::size_t bytes);
  /// Gives the block back to the pool if it is larger than `bytes`.
  void shrinkTo(std::size_t bytes) noexcept {
    if (capacity > bytes)
      *this = {};
  }

private:
  Block block;
  std::size_t capacity = 0;
};

} // namespace tj::runtime
