// The POSIX calls behind Files.h.
#include "runtime/base/Files.h"

#include "runtime/base/Failure.h"

#include <atomic>
#include <climits>
#include <fcntl.h>
#include <memory>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tj::runtime {

Mapping::~Mapping() {
  if (!pages.empty())
    munmap(pages.data(), pages.size());
}

Mapping Mapping::ofFile(const std::string &path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); // Opening a pipe must not wait.
  if (descriptor < 0)
    failIo("open", path);
  std::unique_ptr<int, decltype([](const int *file) { close(*file); })> closer(&descriptor);
  struct stat status = {};
  if (fstat(descriptor, &status) != 0)
    failIo("read", path);
  if (!S_ISREG(status.st_mode)) {
    errno = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    failIo("map", path);
  }
  if (status.st_size == 0)
    return {};
  void *start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED)
    failIo("map", path);
  return {start, static_cast<std::size_t>(status.st_size)};
}

Mapping Mapping::ofCode(std::span<const std::uint8_t> code) {
  if (code.empty())
    return {};
  void *start = mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (start == MAP_FAILED)
    fail(TJ_ERROR_OUT_OF_MEMORY, "cannot map ", code.size(), " bytes for code");
  Mapping mapping(start, code.size());
  std::memcpy(start, code.data(), code.size());
  __builtin___clear_cache(static_cast<char *>(start), static_cast<char *>(start) + code.size());
  if (mprotect(start, code.size(), PROT_READ | PROT_EXEC) != 0)
    fail(errno == ENOMEM ? TJ_ERROR_OUT_OF_MEMORY : TJ_ERROR_UNSUPPORTED,
         "cannot make code executable: ", std::strerror(errno));
  return mapping;
}

AtomicFile::AtomicFile(std::string destination) : path(std::move(destination)) {
  struct stat existing = {};
  bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (char resolved[PATH_MAX]; realpath(path.c_str(), resolved)) // Replace what a link names, not the link.
      path = resolved;
    // Not mkstemp: its files are private, whatever the umask says.
    static std::atomic<unsigned> serial = 0;
    do {
      temporary = concat(path.substr(0, path.rfind('/') + 1), ".tracejit-", getpid(), "-", serial++, ".tmp");
      descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor < 0 && errno == EEXIST);
    if (descriptor >= 0 && exists)
      fchmod(descriptor, existing.st_mode & 0777);
  }
  if (descriptor < 0)
    failIo("write", path);
}

AtomicFile::~AtomicFile() {
  if (descriptor >= 0)
    close(descriptor);
  if (!temporary.empty())
    unlink(temporary.c_str());
}

void AtomicFile::write(std::span<const std::uint8_t> bytes) {
  while (!bytes.empty()) {
    ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0)
      bytes = bytes.subspan(written);
    else if (errno != EINTR)
      failIo("write", path);
  }
}

void AtomicFile::commit() {
  if (temporary.empty())
    return;
  if (fsync(descriptor) != 0 || close(std::exchange(descriptor, -1)) != 0 ||
      rename(temporary.c_str(), path.c_str()) != 0)
    failIo("write", path);
  temporary.clear();
}

} // namespace tj::runtime
