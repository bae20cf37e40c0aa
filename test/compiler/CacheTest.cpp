// The cache of compiled code. A second `Cache` on the same folder stands for another process.
#include "compiler/Cache.h"

#include "test/TemporaryFolder.h"

#include <catch2/catch.hpp>

#include <fstream>

namespace tj::compiler {
namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<std::uint8_t>;

Hash keyOf(int number) {
  Hash key;
  key.add(number);
  return key;
}

TEST_CASE("an entry outlives its cache, in a folder made for it") {
  test::TemporaryFolder parent;
  fs::path folder = parent.path / "a" / "b";
  Cache(folder, {}).store(keyOf(1), Bytes{1, 2, 3});
  CHECK(Cache(folder, {}).find(keyOf(1)) == Bytes{1, 2, 3});
  CHECK_FALSE(Cache(folder, {}).find(keyOf(2)));
  CHECK(fs::status(folder).permissions() == fs::perms::owner_all);
}

TEST_CASE("a damaged entry is a miss, and can be replaced") {
  test::TemporaryFolder folder;
  const Bytes bytes(100, 7);
  Cache(folder.path, {}).store(keyOf(1), bytes);
  fs::path entry = folder.files().at(0);
  SECTION("truncated") { fs::resize_file(entry, GENERATE(0, 5, 16, 60)); }
  SECTION("changed") { std::fstream(entry).seekp(GENERATE(0, 50)).write("damage", 6); }
  SECTION("another key's") {
    test::TemporaryFolder other;
    Cache(other.path, {}).store(keyOf(2), bytes);
    fs::copy_file(other.files().at(0), entry, fs::copy_options::overwrite_existing);
  }
  CHECK_FALSE(Cache(folder.path, {}).find(keyOf(1)));
  Cache(folder.path, {}).store(keyOf(1), bytes);
  CHECK(Cache(folder.path, {}).find(keyOf(1)) == bytes);
}

TEST_CASE("a folder that cannot be made leaves a cache in memory") {
  test::TemporaryFolder folder;
  std::ofstream(folder.path / "file") << "in the way";
  Cache cache(folder.path / "file" / "cache", {});
  cache.store(keyOf(1), Bytes{4});
  CHECK(cache.find(keyOf(1)) == Bytes{4});
}

TEST_CASE("memory drops what was used longest ago") {
  Cache cache({}, {.memoryBytes = 250});
  cache.store(keyOf(1), Bytes(100));
  cache.store(keyOf(2), Bytes(100));
  CHECK(cache.find(keyOf(1)));
  cache.store(keyOf(3), Bytes(100));
  CHECK(cache.find(keyOf(1)));
  CHECK_FALSE(cache.find(keyOf(2)));
  CHECK(cache.find(keyOf(3)));
}

TEST_CASE("the disk is bounded, and other files are left alone") {
  test::TemporaryFolder folder;
  std::ofstream(folder.path / "notes.txt") << "mine";
  constexpr std::size_t kMaxEntries = 16;
  Cache cache(folder.path, {.diskBytes = kMaxEntries * 4096});
  for (int i = 0; i < 100; ++i)
    cache.store(keyOf(i), Bytes(1000));
  CHECK(folder.files().size() <= kMaxEntries);
  CHECK(folder.files().size() > kMaxEntries / 2);
  CHECK(fs::exists(folder.path / "notes.txt"));
}

} // namespace
} // namespace tj::compiler
