// Mapped memory, and files that are replaced all at once. Everything here throws a `Failure`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace tj::runtime {

/// Read-only pages.
class Mapping {
public:
  Mapping() = default;
  Mapping(Mapping &&other) noexcept : pages(std::exchange(other.pages, {})) {}
  Mapping &operator=(Mapping &&other) noexcept {
    std::swap(pages, other.pages);
    return *this;
  }
  ~Mapping();

  static Mapping ofFile(const std::string &path);
  /// A copy that can be executed. It is never writable and executable at once.
  static Mapping ofCode(std::span<const std::uint8_t> code);

  std::span<const std::uint8_t> bytes() const { return pages; }

private:
  Mapping(void *start, std::size_t size) : pages(static_cast<std::uint8_t *>(start), size) {}

  std::span<std::uint8_t> pages;
};

/// Writes beside `path`, and takes its place on `commit`. A pipe or a device is written directly.
class AtomicFile {
public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  void write(std::span<const std::uint8_t> bytes);
  void commit();

private:
  std::string path;
  /// Empty if there is none to remove.
  std::string temporary;
  int descriptor = -1;
};

} // namespace tj::runtime
