// Writes and reads the frame of a graph file.
#include "runtime/format/Container.h"

#include "runtime/base/Failure.h"

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tj::format {
namespace {

using runtime::fail;

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr bool kComparesChecksums = false; // They would turn away all that a fuzzer tries.
#else
constexpr bool kComparesChecksums = true;
#endif

std::uint64_t checksumOf(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Bytes bytesOf(const Header &header) { return {reinterpret_cast<const std::uint8_t *>(&header), sizeof header}; }

std::uint64_t checksumOf(const Header &header) { return checksumOf(bytesOf(header).first(offsetof(Header, checksum))); }

void checkVersion(std::string_view what, std::uint32_t found, std::uint32_t known) {
  if (found != known)
    fail(TJ_ERROR_VERSION, "the graph file is ", found > known ? "newer" : "older", " than this runtime: its ", what,
         " version is ", found, ", not ", known);
}

Header readHeader(Bytes file) {
  if (file.empty())
    fail(TJ_ERROR_TRUNCATED, "the graph file is truncated: it is empty");
  if (std::memcmp(file.data(), kMagic.data(), std::min(file.size(), kMagic.size())) != 0)
    fail(TJ_ERROR_FOREIGN_FILE, "not a tracejit graph file");
  Header header;
  if (file.size() < sizeof header)
    fail(TJ_ERROR_TRUNCATED, "the graph file is truncated: it ends at byte ", file.size(), ", inside the header");
  std::memcpy(&header, file.data(), sizeof header);
  checkVersion("format", header.formatVersion, kFormatVersion);
  checkVersion("kernel ABI", header.abiVersion, kAbiVersion);
  if (kComparesChecksums && header.checksum != checksumOf(header))
    fail(TJ_ERROR_CORRUPT, "the graph file is corrupt: wrong checksum of the header");
  if (file.size() < header.fileSize)
    fail(TJ_ERROR_TRUNCATED, "the graph file is truncated: it has ", file.size(), " of ", header.fileSize, " bytes");
  const Bytes rest = file.subspan(header.fileSize);
  const bool hasAnotherGraph = rest.size() >= kMagic.size() && std::ranges::equal(rest.first(kMagic.size()), kMagic);
  if (!rest.empty() && (!hasAnotherGraph || header.fileSize < sizeof header))
    fail(TJ_ERROR_CORRUPT, "the graph file is corrupt: ", file.size() - header.fileSize, " bytes follow its end");
  return header;
}

void checkPlaceIn(Bytes whole, const Section &part, std::string_view what) {
  if (part.offset() % kAlignment != 0 || part.offset() > whole.size() || part.size() > whole.size() ||
      padded(part.size()) > whole.size() - part.offset())
    fail(TJ_ERROR_CORRUPT, "the graph file is corrupt: ", what, " is misaligned or lies outside the file");
}

void checkContentsIn(Bytes whole, const Section &part, std::string_view what) {
  checkPlaceIn(whole, part, what);
  Bytes bytes = whole.subspan(part.offset(), padded(part.size()));
  if (kComparesChecksums && (checksumOf(bytes.first(part.size())) != part.checksum() ||
                             std::ranges::any_of(bytes.subspan(part.size()), std::identity())))
    fail(TJ_ERROR_CORRUPT, "the graph file is corrupt: wrong checksum of ", what);
}

/// The verifier checks the alignment of a vector's length, which is less than that of 64-bit elements.
bool areWideVectorsAligned(const File &file) {
  bool areAligned = true;
  auto check = [&](const auto *vector) {
    areAligned &= !vector || vector->size() == 0 || reinterpret_cast<std::uintptr_t>(vector->Data()) % 8 == 0;
  };
  for (const auto *tensors : {file.inputs(), file.outputs(), file.sources()})
    for (flatbuffers::uoffset_t i = 0; tensors && i < tensors->size(); ++i)
      check(tensors->Get(i)->shape());
  for (const Variant *variant : *file.variants()) {
    check(variant->kernels());
    for (const Program *program : {variant->main(), variant->prepare()})
      check(program ? program->slots() : nullptr);
  }
  return areAligned;
}

} // namespace

Section ContainerWriter::addSection(Bytes bytes) {
  Section section(sectionBytes, bytes.size(), checksumOf(bytes));
  for (auto [known, end] = byChecksum.equal_range(section.checksum()); known != end; ++known)
    if (std::ranges::equal(known->second.second, bytes))
      return known->second.first;
  byChecksum.emplace(section.checksum(), std::pair(section, bytes));
  sections.push_back(bytes);
  sectionBytes += padded(bytes.size());
  return section;
}

void ContainerWriter::write(const FileT &file, const std::function<void(Bytes)> &sink) const {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(File::Pack(builder, &file));
  Bytes metadata(builder.GetBufferPointer(), builder.GetSize());

  Header header;
  header.fileSize = sizeof header + padded(metadata.size()) + sectionBytes;
  header.metadataSize = metadata.size();
  header.metadataChecksum = checksumOf(metadata);
  header.checksum = checksumOf(header);

  auto writePadded = [&](Bytes bytes) {
    static constexpr std::array<std::uint8_t, kAlignment> kZeros = {};
    for (Bytes part : {bytes, Bytes(kZeros).first(padded(bytes.size()) - bytes.size())})
      if (!part.empty())
        sink(part);
  };
  writePadded(bytesOf(header));
  writePadded(metadata);
  std::ranges::for_each(sections, writePadded);
}

ContainerReader::ContainerReader(Bytes file) {
  Header header = readHeader(file);
  file = file.first(header.fileSize);
  checkContentsIn(file, Section(sizeof header, header.metadataSize, header.metadataChecksum), "the metadata");
  encoded = file.subspan(sizeof header, header.metadataSize);
  sections = file.subspan(sizeof header + padded(encoded.size()));

  // Each loop nests two tables. No table takes less than 4 bytes, unless it is shared, as ours never are.
  constexpr flatbuffers::uoffset_t kMaxDepth = 256;
  bool isWellFormed =
      encoded.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
      flatbuffers::Verifier(encoded.data(), encoded.size(), kMaxDepth, encoded.size() / 4).VerifyBuffer<File>() &&
      areWideVectorsAligned(*GetFile(encoded.data()));
  if (!isWellFormed)
    fail(TJ_ERROR_CORRUPT, "the graph file is corrupt: its metadata is malformed");
}

FileT ContainerReader::metadata() const {
  FileT file;
  GetFile(encoded.data())->UnPackTo(&file);
  return file;
}

void ContainerReader::checkPlace(const Section &section, std::string_view what) const {
  checkPlaceIn(sections, section, what);
}

void ContainerReader::checkContents(const Section &section, std::string_view what) const {
  checkContentsIn(sections, section, what);
}

} // namespace tj::format
