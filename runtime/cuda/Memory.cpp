// The driver's addresses are unique across GPUs, so one table says where each block came from.
#include "runtime/cuda/Memory.h"

#include "runtime/base/Pool.h"

#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace tj::runtime::cuda {
namespace {

/// What a pool may keep however little the process has used.
constexpr std::size_t kMinGpuRetention = std::size_t{256} << 20;

struct IdleBlock {
  unsigned long long stream;
  std::size_t capacity;
  CUdeviceptr address;

  auto operator<=>(const IdleBlock &) const = default;
};

struct GpuPool {
  const Gpu *gpu = nullptr;
  /// The lowest address serves first, so that a call that is repeated gets the same ones, and its graph needs no
  /// update.
  std::set<IdleBlock> idle;
  tj_pool_stats stats = {};
  std::size_t peakBytes = 0;
};

struct Origin {
  GpuPool *pool;
  IdleBlock block;
  CUstream stream;
  /// Zeros if the block is the pool's.
  tj_allocator allocator;
};

class GpuMemory {
public:
  void *allocate(const Stream &stream, std::size_t bytes) {
    std::unique_lock guard(mutex);
    GpuPool &pool = pools[stream.gpu.device];
    pool.gpu = &stream.gpu;
    Origin origin{&pool, {stream.id, allocator.allocate ? bytes : capacityFor(bytes), 0}, stream.handle, allocator};
    IdleBlock &block = origin.block;
    auto found = pool.idle.lower_bound(block);
    if (!allocator.allocate && found != pool.idle.end() && found->stream == block.stream &&
        found->capacity == block.capacity) {
      block = pool.idle.extract(found).value();
      pool.stats.retained_bytes -= block.capacity;
    } else {
      ++pool.stats.system_allocations;
      const bool keepsTooMuch = pool.stats.retained_bytes > std::max(kMinGpuRetention, 2 * pool.peakBytes);
      guard.unlock();
      if (keepsTooMuch)
        trim(pool);
      block.address = create(origin);
      if (block.address == 0)
        fail(TJ_ERROR_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes on ", nameOf(stream.gpu.device));
      guard.lock();
    }
    live.emplace(block.address, origin);
    pool.stats.live_bytes += block.capacity;
    pool.peakBytes = std::max(pool.peakBytes, pool.stats.live_bytes);
    return reinterpret_cast<void *>(block.address);
  }

  void release(void *data) {
    std::unique_lock guard(mutex);
    auto entry = live.extract(addressOf(data));
    if (!entry)
      return;
    const auto &[pool, block, stream, owner] = entry.mapped();
    pool->stats.live_bytes -= block.capacity;
    if (!owner.release) {
      pool->idle.insert(block);
      pool->stats.retained_bytes += block.capacity;
      return;
    }
    guard.unlock();
    const ContextScope scope(*pool->gpu);
    owner.release(owner.user, pool->gpu->device, data, stream);
  }

  void trimAll() {
    std::unique_lock guard(mutex);
    for (auto &[device, pool] : pools) {
      guard.unlock();
      trim(pool);
      guard.lock();
    }
  }

  void setAllocator(const tj_allocator &given) {
    std::lock_guard guard(mutex);
    allocator = given;
  }

  tj_pool_stats statsOf(tj_device device) {
    std::lock_guard guard(mutex);
    auto found = pools.find(device);
    return found == pools.end() ? tj_pool_stats{} : found->second.stats;
  }

private:
  /// 0 if there is no memory.
  CUdeviceptr create(const Origin &origin) {
    const tj_allocator &owner = origin.allocator;
    if (owner.allocate)
      return addressOf(owner.allocate(owner.user, origin.pool->gpu->device, origin.block.capacity, origin.stream));
    CUdeviceptr address = 0;
    CUresult result = driver().cuMemAlloc(&address, origin.block.capacity);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      trim(*origin.pool);
      result = driver().cuMemAlloc(&address, origin.block.capacity);
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
      return 0;
    check(result, "allocate memory on the GPU");
    return address;
  }

  void trim(GpuPool &pool) {
    std::unique_lock guard(mutex);
    const std::set<IdleBlock> idle = std::exchange(pool.idle, {});
    pool.stats.retained_bytes = 0;
    guard.unlock();
    if (idle.empty())
      return;
    drain(*pool.gpu);
    const ContextScope scope(*pool.gpu);
    for (const IdleBlock &block : idle)
      driver().cuMemFree(block.address);
  }

  std::mutex mutex;
  std::map<tj_device, GpuPool> pools;
  std::map<CUdeviceptr, Origin> live;
  tj_allocator allocator = {};
};

/// It is never destroyed, so blocks may be freed during exit.
GpuMemory &gpuMemory() {
  static auto &memory = *new GpuMemory;
  return memory;
}

} // namespace

GpuBlock allocate(const Stream &stream, std::size_t bytes) {
  return GpuBlock(gpuMemory().allocate(stream, std::max<std::size_t>(bytes, 1)));
}

void release(void *data) noexcept {
  if (data)
    gpuMemory().release(data);
}

void setAllocator(const tj_allocator *allocator) noexcept {
  gpuMemory().setAllocator(allocator ? *allocator : tj_allocator{});
}

void trimPools() noexcept { gpuMemory().trimAll(); }
tj_pool_stats statsOf(tj_device device) noexcept { return gpuMemory().statsOf(device); }

} // namespace tj::runtime::cuda
