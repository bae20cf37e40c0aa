// The memory pool.
#include "tracejit/runtime.h"

#include <catch2/catch.hpp>

#include <cstring>
#include <set>

namespace {

TEST_CASE("blocks are aligned, whole and reused") {
  for (std::size_t bytes : {0, 1, 64, 65, 257, 5000, 128 << 10, (2 << 20) + 1}) {
    void *block = tj_alloc(bytes);
    REQUIRE(block != nullptr);
    CHECK(reinterpret_cast<std::uintptr_t>(block) % 64 == 0);
    std::memset(block, 1, bytes);
    tj_free(block);
    CHECK(tj_alloc(bytes) == block);
    tj_free(block);
  }
}

TEST_CASE("large blocks start at different places in a page") {
  tj_pool_trim();
  std::vector<void *> blocks(8);
  std::set<std::uintptr_t> offsets;
  for (void *&block : blocks) {
    block = tj_alloc(1 << 20);
    offsets.insert(reinterpret_cast<std::uintptr_t>(block) % 4096);
  }
  CHECK(offsets.size() == blocks.size());
  std::ranges::for_each(blocks, tj_free);
}

TEST_CASE("ever larger blocks do not pile up") {
  constexpr std::size_t kLargest = 64 << 20;
  std::size_t live = tj_pool_get_stats().live_bytes;
  for (std::size_t bytes = kLargest / 100; bytes <= kLargest; bytes += kLargest / 100)
    tj_free(tj_alloc(bytes));
  CHECK(tj_pool_get_stats().retained_bytes <= 2 * (live + kLargest));
  tj_pool_trim();
  CHECK(tj_pool_get_stats().retained_bytes == 0);
  CHECK(tj_pool_get_stats().live_bytes == live);
}

TEST_CASE("a size that cannot be met gives null") {
  CHECK(tj_alloc(SIZE_MAX) == nullptr);
  CHECK(tj_alloc(std::size_t{1} << 55) == nullptr);
}

} // namespace
