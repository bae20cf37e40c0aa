// Compiled bytes by content hash, in memory and on disk.
#pragma once

#include "ops/Hash.h"

#include <filesystem>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

namespace tj::compiler {

/// Any number of threads and processes may share a folder. It is only ever an aid: a folder that is missing,
/// read-only or full, and an entry that is damaged or from another build, cost a compile and nothing more.
class Cache {
public:
  struct Limits {
    std::size_t memoryBytes = std::size_t{16} << 20;
    std::size_t diskBytes = std::size_t{256} << 20;
  };

  /// With an empty `folder`, nothing goes to disk.
  Cache(std::filesystem::path folder, Limits limits);

  /// The process's cache: in `TRACEJIT_CACHE_DIR`, or else `tracejit` under the XDG cache folder.
  static Cache &global();

  /// `key` must cover all that the bytes depend on, except for the compiler's own build.
  std::optional<std::vector<std::uint8_t>> find(Hash key);
  void store(Hash key, std::span<const std::uint8_t> bytes);

private:
  void remember(Hash key, std::span<const std::uint8_t> bytes);
  void evictFromDisk() const;

  struct Entry {
    Hash key;
    std::vector<std::uint8_t> bytes;
  };

  std::filesystem::path folder;
  Limits limits;
  std::list<Entry> newestFirst;
  std::unordered_map<Hash, std::list<Entry>::iterator> entries;
  std::size_t memoryBytes = 0;
};

} // namespace tj::compiler
