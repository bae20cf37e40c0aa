// Free lists by size class. malloc would hand large blocks back to the kernel, and each call would fault them in again.
#include "runtime/base/Pool.h"

#include "runtime/base/Failure.h"
#include "runtime/base/Host.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <mutex>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

namespace tj::runtime {
namespace {

constexpr std::size_t kLine = 64, kPage = 4096, kHugePage = std::size_t{2} << 20;
/// From here on a block has pages of its own, and does not pin malloc's heap.
constexpr std::size_t kMappedBytes = std::size_t{128} << 10;
/// More than any address space.
constexpr std::size_t kMaxBytes = std::size_t{1} << 56;
/// What the pool may keep however little the process has used.
constexpr std::size_t kMinRetention = std::size_t{32} << 20;
const std::size_t maxRetention = usableMemory() / 8;

/// 1 to 4 cache lines, then four classes in each doubling: at most a fifth of a block is waste.
constexpr std::size_t classOf(std::size_t bytes) {
  std::size_t lastLine = (std::max<std::size_t>(bytes, 1) - 1) / kLine;
  std::size_t shift = std::bit_width(lastLine | 4) - 3;
  return 4 * shift + (lastLine >> shift);
}

constexpr std::size_t capacityOf(std::size_t sizeClass) {
  return kLine * (sizeClass < 4 ? sizeClass + 1 : (sizeClass % 4 + 5) << (sizeClass / 4 - 1));
}

static_assert(capacityOf(classOf(0)) == 64 && capacityOf(classOf(257)) == 320 && capacityOf(classOf(4096)) == 4096);

/// Lies just before a block's data.
struct alignas(kLine) BlockHeader {
  BlockHeader *next;
  std::size_t sizeClass, capacity;
  /// Null for a block from malloc.
  void *mapping;
  /// Its `release` is null for a block of the pool's own.
  tj_allocator origin = {};
};

/// A load waits for an earlier store whose address has the same low 12 bits. So successive blocks start at different
/// places in their page, and all well away from its start, where other allocators put large arrays.
std::size_t staggeredOffset(std::uint64_t serial) { return kLine * (12 + serial * 17 % 44); }

void *mapPages(std::size_t bytes) {
  bytes += -bytes % getpagesize(); // Some AArch64 systems have larger pages than `kPage`.
  std::size_t slack = bytes > kHugePage ? kHugePage : 0;
  int populate = slack == 0 ? MAP_POPULATE : 0; // One call costs less than a fault for each small page.
  void *start = mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
  if (start == MAP_FAILED)
    return nullptr;
  if (slack == 0)
    return start;
  std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  char *aligned = static_cast<char *>(start) + skipped;
  if (skipped != 0)
    munmap(start, skipped);
  munmap(aligned + bytes, slack - skipped);
  madvise(aligned, bytes, MADV_HUGEPAGE);
  return aligned;
}

BlockHeader *createBlock(std::size_t sizeClass, std::uint64_t serial) {
  std::size_t capacity = capacityOf(sizeClass);
  if (capacity < kMappedBytes) {
    void *memory = std::aligned_alloc(kLine, sizeof(BlockHeader) + capacity);
    return memory ? new (memory) BlockHeader{nullptr, sizeClass, capacity, nullptr} : nullptr;
  }
  auto *mapping = static_cast<char *>(mapPages(kPage + capacity));
  return mapping ? new (mapping + staggeredOffset(serial)) BlockHeader{nullptr, sizeClass, capacity, mapping} : nullptr;
}

void *takeFrom(const tj_allocator &origin, std::size_t capacity) {
  void *memory = origin.allocate(origin.user, TJ_HOST, sizeof(BlockHeader) + capacity, nullptr);
  return memory ? new (memory) BlockHeader{nullptr, 0, capacity, nullptr, origin} + 1 : nullptr;
}

void destroyBlock(BlockHeader *block) {
  if (block->mapping)
    munmap(block->mapping, kPage + block->capacity);
  else
    std::free(block);
}

/// Held for a few instructions at a time. It costs one atomic operation, where a mutex costs two and two calls.
class SpinLock {
public:
  void lock() {
    while (isHeld.exchange(true, std::memory_order_acquire))
      for (int spins = 0; isHeld.load(std::memory_order_relaxed); ++spins)
        spins < 64 ? relax() : void(sched_yield());
  }
  void unlock() { isHeld.store(false, std::memory_order_release); }

private:
  std::atomic<bool> isHeld = false;
};

class Pool {
public:
  void *allocate(std::size_t bytes) {
    if (bytes > kMaxBytes)
      return nullptr;
    std::size_t sizeClass = classOf(bytes);
    std::unique_lock guard(lock);
    if (hook.allocate) [[unlikely]] {
      const tj_allocator origin = hook;
      guard.unlock();
      return takeFrom(origin, capacityOf(sizeClass));
    }
    BlockHeader *block = pop(lists[sizeClass]);
    if (!block) {
      std::uint64_t serial = stats.system_allocations++;
      guard.unlock();
      block = createOrMakeRoom(sizeClass, serial);
      if (!block)
        return nullptr;
      guard.lock();
    }
    stats.live_bytes += block->capacity;
    peakBytes = std::max(peakBytes, stats.live_bytes);
    return block + 1;
  }

  void release(void *data) {
    BlockHeader *block = static_cast<BlockHeader *>(data) - 1;
    if (block->origin.release) [[unlikely]]
      return block->origin.release(block->origin.user, TJ_HOST, block, nullptr);
    std::unique_lock guard(lock);
    FreeList &list = lists[block->sizeClass];
    block->next = std::exchange(list.first, block);
    list.lastUse = ++clock;
    stats.live_bytes -= block->capacity;
    stats.retained_bytes += block->capacity;
    if (stats.retained_bytes <= kMinRetention)
      return;
    // A loop can need more than its peak, since blocks of one class cannot serve another.
    std::size_t wanted = 2 * peakBytes;
    guard.unlock();
    trimTo(std::max(kMinRetention, std::min(wanted, maxRetention)));
  }

  /// Drops blocks of the classes that have been idle longest.
  void trimTo(std::size_t limit) {
    while (true) {
      std::unique_lock guard(lock);
      if (stats.retained_bytes <= limit)
        return;
      BlockHeader *block = pop(
          *std::ranges::min_element(lists, {}, [](FreeList &list) { return list.first ? list.lastUse : UINT64_MAX; }));
      guard.unlock();
      destroyBlock(block);
    }
  }

  tj_pool_stats getStats() {
    std::lock_guard guard(lock);
    return stats;
  }

  void setHook(const tj_allocator &allocator) {
    std::lock_guard guard(lock);
    hook = allocator;
  }

  SpinLock lock;

private:
  struct FreeList {
    BlockHeader *first = nullptr;
    std::uint64_t lastUse = 0;
  };

  BlockHeader *pop(FreeList &list) {
    BlockHeader *block = list.first;
    if (block) {
      list.first = block->next;
      stats.retained_bytes -= block->capacity;
    }
    return block;
  }

  BlockHeader *createOrMakeRoom(std::size_t sizeClass, std::uint64_t serial) {
    if (BlockHeader *block = createBlock(sizeClass, serial))
      return block;
    trimTo(0);
    return createBlock(sizeClass, serial);
  }

  tj_allocator hook = {};
  tj_pool_stats stats = {};
  std::size_t peakBytes = 0;
  std::uint64_t clock = 0;
  std::array<FreeList, classOf(kMaxBytes) + 1> lists = {};
};

/// It has no destructor, so blocks may be freed during exit.
constinit Pool pool;

[[maybe_unused]] const int forkHandlers =
    pthread_atfork([] { pool.lock.lock(); }, [] { pool.lock.unlock(); }, [] { pool.lock.unlock(); });

void *orFail(void *data, std::size_t bytes) {
  if (!data)
    fail(TJ_ERROR_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes");
  return data;
}

} // namespace

void *poolAllocate(std::size_t bytes) noexcept { return pool.allocate(bytes); }

void poolRelease(void *data) noexcept {
  if (data)
    pool.release(data);
}

void setHostAllocator(const tj_allocator *allocator) noexcept { pool.setHook(allocator ? *allocator : tj_allocator{}); }
void poolTrim() noexcept { pool.trimTo(0); }
tj_pool_stats poolStats() noexcept { return pool.getStats(); }

std::size_t capacityFor(std::size_t bytes) { return bytes > kMaxBytes ? bytes : capacityOf(classOf(bytes)); }

Block allocateBlock(std::size_t bytes) { return Block(orFail(pool.allocate(bytes), bytes)); }

void *GrowingBlock::tryToReserve(std::size_t bytes) noexcept {
  if (bytes > capacity || !block) {
    block.reset();
    block.reset(pool.allocate(bytes));
    capacity = block ? capacityFor(bytes) : 0;
  }
  return block.get();
}

void *GrowingBlock::reserve(std::size_t bytes) { return orFail(tryToReserve(bytes), bytes); }

} // namespace tj::runtime
