// The bytes of a graph file: a header, the metadata, and then sections of code and weights.
// Each part is padded with zeros to a multiple of 64 bytes. All numbers are little-endian.
#pragma once

#include "runtime/format/Schema_generated.h"

#include <functional>
#include <map>
#include <span>

namespace tj::format {

using Bytes = std::span<const std::uint8_t>;

/// As in PNG, the odd bytes reveal a transfer that took the file for text.
constexpr std::array<std::uint8_t, 8> kMagic = {0x89, 'T', 'J', 'G', '\r', '\n', 0x1a, '\n'};
constexpr std::uint32_t kFormatVersion = 1;
/// Of the kernels' calling convention.
constexpr std::uint32_t kAbiVersion = 1;
constexpr std::size_t kAlignment = 64;

constexpr std::size_t padded(std::size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

struct Header {
  /// These three keep their places in every version.
  std::array<std::uint8_t, 8> magic = kMagic;
  std::uint32_t formatVersion = kFormatVersion;
  std::uint32_t abiVersion = kAbiVersion;

  std::uint64_t fileSize = 0;
  std::uint64_t metadataSize = 0;
  std::uint64_t metadataChecksum = 0;
  std::array<std::uint64_t, 2> reserved = {};
  /// Of the fields above.
  std::uint64_t checksum = 0;
};
static_assert(sizeof(Header) == kAlignment);

class ContainerWriter {
public:
  /// Borrows `bytes` until `write` returns. Equal bytes are stored once.
  Section addSection(Bytes bytes);
  /// Passes the whole file to `sink`, in order.
  void write(const FileT &file, const std::function<void(Bytes)> &sink) const;

private:
  std::vector<Bytes> sections;
  std::size_t sectionBytes = 0;
  std::multimap<std::uint64_t, std::pair<Section, Bytes>> byChecksum;
};

/// Throws a `Failure` that says whether bytes are foreign, truncated, corrupt or of another version.
class ContainerReader {
public:
  /// Borrows `file`, which must be 64-byte aligned. Checks the header and the metadata's checksum and encoding.
  explicit ContainerReader(Bytes file);

  /// A copy, whose indices are not checked yet.
  FileT metadata() const;
  /// `what` names the section in an error. The first reads none of its bytes.
  void checkPlace(const Section &section, std::string_view what) const;
  void checkContents(const Section &section, std::string_view what) const;
  /// Of a section whose place has been checked.
  Bytes bytesOf(const Section &section) const { return sections.subspan(section.offset(), section.size()); }

private:
  Bytes encoded, sections;
};

} // namespace tj::format
