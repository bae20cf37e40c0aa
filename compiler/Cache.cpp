// An entry on disk is a checksum and then the bytes. It appears by a rename, so no process needs a lock.
#include "compiler/Cache.h"

#include "compiler/ForkSafeMutex.h"

#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

/// The linker's name for the start of the binary that holds this code.
extern "C" [[gnu::visibility("hidden")]] const llvm::ELF::Elf64_Ehdr __ehdr_start;

namespace tj::compiler {
namespace {

namespace fs = std::filesystem;

/// Marks the files that eviction may remove: the folder may hold the user's too.
constexpr std::string_view kExtension = ".tjcache";
constexpr std::size_t kDiskBlockBytes = 4096;

/// The notes of this binary, which is position-independent. They include the linker's hash of it.
std::string buildId() {
  const auto *start = reinterpret_cast<const char *>(&__ehdr_start);
  const auto *segments = reinterpret_cast<const llvm::ELF::Elf64_Phdr *>(start + __ehdr_start.e_phoff);
  std::string notes;
  for (const auto &segment : std::span(segments, __ehdr_start.e_phnum))
    if (segment.p_type == llvm::ELF::PT_NOTE)
      notes.append(start + segment.p_vaddr, segment.p_memsz);
  return notes;
}

Hash diskKey(Hash key) {
  key.add(buildId());
  return key;
}

fs::path pathOf(const fs::path &folder, Hash name) { return folder / name.hex().append(kExtension); }

/// It covers the name too, so an entry is good under no other.
Hash checksum(Hash name, std::span<const std::uint8_t> bytes) {
  name.add(std::string_view(reinterpret_cast<const char *>(bytes.data()), bytes.size()));
  return name;
}

std::optional<std::vector<std::uint8_t>> readEntry(const fs::path &folder, Hash name) {
  fs::path path = pathOf(folder, name);
  auto file = llvm::MemoryBuffer::getFile(path.native(), false, false, /*IsVolatile=*/true);
  if (!file || (*file)->getBufferSize() < sizeof(Hash))
    return std::nullopt;
  Hash expected;
  std::memcpy(&expected, (*file)->getBufferStart(), sizeof expected);
  std::vector<std::uint8_t> bytes((*file)->getBufferStart() + sizeof expected, (*file)->getBufferEnd());
  if (checksum(name, bytes) != expected)
    return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored); // Eviction takes the oldest.
  return bytes;
}

void writeEntry(const fs::path &folder, Hash name, std::span<const std::uint8_t> bytes) {
  std::string temporary = folder / std::string("XXXXXX").append(kExtension);
  auto create = [&] {
    temporary.replace(temporary.size() - kExtension.size() - 6, 6, "XXXXXX");
    return mkostemps(temporary.data(), static_cast<int>(kExtension.size()), O_CLOEXEC);
  };
  int file = create();
  // Entries are code that we will run, so the folder is the user's alone.
  if (file < 0 && !llvm::sys::fs::create_directories(folder.native(), true, llvm::sys::fs::owner_all))
    file = create();
  if (file < 0)
    return;
  Hash sum = checksum(name, bytes);
  iovec parts[] = {{&sum, sizeof sum}, {const_cast<std::uint8_t *>(bytes.data()), bytes.size()}};
  bool isWhole = std::cmp_equal(writev(file, parts, 2), sizeof sum + bytes.size());
  if (close(file) != 0 || !isWhole || rename(temporary.c_str(), pathOf(folder, name).c_str()) != 0)
    unlink(temporary.c_str());
}

std::size_t onDisk(std::size_t bytes) { return llvm::alignTo(bytes, kDiskBlockBytes); }

fs::path defaultFolder() {
  std::error_code ignored;
  if (const char *chosen = std::getenv("TRACEJIT_CACHE_DIR"); chosen && *chosen)
    return fs::absolute(chosen, ignored);
  llvm::SmallString<128> base;
  return llvm::sys::path::cache_directory(base) && !base.empty() ? fs::path(base.c_str()) / "tracejit" : fs::path();
}

} // namespace

Cache::Cache(fs::path folder, Limits limits) : folder(std::move(folder)), limits(limits) {}

Cache &Cache::global() {
  static auto *cache = new Cache(defaultFolder(), {}); // Never destroyed: a thread may compile during exit.
  return *cache;
}

std::optional<std::vector<std::uint8_t>> Cache::find(Hash key) {
  {
    std::lock_guard lock(forkSafeMutex());
    if (auto found = entries.find(key); found != entries.end()) {
      newestFirst.splice(newestFirst.begin(), newestFirst, found->second);
      return found->second->bytes;
    }
  }
  if (folder.empty())
    return std::nullopt;
  auto bytes = readEntry(folder, diskKey(key));
  if (bytes)
    remember(key, *bytes);
  return bytes;
}

void Cache::store(Hash key, std::span<const std::uint8_t> bytes) {
  remember(key, bytes);
  if (folder.empty())
    return;
  Hash name = diskKey(key);
  writeEntry(folder, name, bytes);
  // Listing the folder is slow, and processes share no counter. So the name serves as a die, cast to evict once per
  // sixteenth of the limit written.
  if (name.high % (limits.diskBytes / 16 + 1) < onDisk(sizeof(Hash) + bytes.size()))
    evictFromDisk();
}

void Cache::remember(Hash key, std::span<const std::uint8_t> bytes) {
  std::lock_guard lock(forkSafeMutex());
  if (entries.contains(key))
    return;
  newestFirst.push_front({key, {bytes.begin(), bytes.end()}});
  entries[key] = newestFirst.begin();
  memoryBytes += bytes.size();
  while (memoryBytes > limits.memoryBytes) {
    memoryBytes -= newestFirst.back().bytes.size();
    entries.erase(newestFirst.back().key);
    newestFirst.pop_back();
  }
}

void Cache::evictFromDisk() const {
  struct File {
    llvm::sys::TimePoint<> used;
    std::size_t bytes;
    std::string path;
  };
  std::vector<File> files;
  std::error_code error;
  for (llvm::sys::fs::directory_iterator entry(folder.native(), error), end; !error && entry != end;
       entry.increment(error))
    if (auto status = entry->status(); status && entry->path().ends_with(kExtension))
      files.push_back({status->getLastModificationTime(), onDisk(status->getSize()), entry->path()});
  std::ranges::sort(files, std::greater(), &File::used);
  std::size_t total = 0;
  for (const File &file : files) {
    total += file.bytes;
    if (total > limits.diskBytes / 4 * 3) // The rest is room for what is written until the next eviction.
      unlink(file.path.c_str());
  }
}

} // namespace tj::compiler
