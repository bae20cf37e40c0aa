// Flattens ELF objects and resolves their PC-relative references.
#include "compiler/Linker.h"

#include "ops/Error.h"

#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/Endian.h"

#include <map>

namespace tj::compiler {
namespace {

using llvm::object::ObjectFile;
using llvm::object::SectionRef;
using llvm::object::SymbolRef;

constexpr std::uint64_t kMaxAlignment = 64;

[[noreturn]] void fail(const llvm::Twine &reason) {
  throw Error(ErrorKind::Internal, ("cannot link a kernel: " + reason).str());
}

template <typename T> T take(llvm::Expected<T> value) {
  if (!value)
    fail(llvm::toString(value.takeError()));
  return std::move(*value);
}

class Linker {
public:
  Linker(std::string_view object, std::string_view library) {
    for (std::string_view bytes : {object, library})
      if (!bytes.empty())
        objects.push_back(take(ObjectFile::createELFObjectFile(llvm::MemoryBufferRef(bytes, "kernel"))));
  }

  Blob run(llvm::StringRef entry) {
    std::optional<SymbolRef> function = findDefinition(entry);
    if (!function || place(*function) != 0)
      fail("no section begins with the function '" + entry + "'");
    return std::move(blob);
  }

private:
  static bool isDefined(SymbolRef symbol) { return take(symbol.getSection()) != symbol.getObject()->section_end(); }

  std::optional<SymbolRef> findDefinition(llvm::StringRef name) const {
    for (const auto &object : objects)
      for (SymbolRef symbol : object->symbols())
        if (take(symbol.getName()) == name && isDefined(symbol))
          return symbol;
    return std::nullopt;
  }

  /// Gives the offset in the blob.
  std::uint64_t place(SymbolRef symbol) {
    std::optional<SymbolRef> definition = isDefined(symbol) ? symbol : findDefinition(take(symbol.getName()));
    if (!definition)
      fail("undefined symbol '" + take(symbol.getName()) + "'; kernels may call nothing outside themselves");
    return place(*take(definition->getSection())) + take(definition->getValue());
  }

  std::uint64_t place(SectionRef section) {
    std::pair key(section.getObject(), section.getIndex());
    if (auto placed = offsets.find(key); placed != offsets.end())
      return placed->second;
    if (llvm::object::ELFSectionRef(section).getFlags() & llvm::ELF::SHF_WRITE)
      fail("section " + take(section.getName()) + " is writable");
    if (section.getAlignment() > kMaxAlignment)
      fail("section " + take(section.getName()) + " needs more than 64-byte alignment");
    blob.resize(llvm::alignTo(blob.size(), section.getAlignment()));
    std::uint64_t offset = offsets[key] = blob.size();
    llvm::StringRef contents = take(section.getContents());
    blob.insert(blob.end(), contents.bytes_begin(), contents.bytes_end());
    for (SectionRef relocations : section.getObject()->sections())
      if (take(relocations.getRelocatedSection()) == llvm::object::section_iterator(section))
        for (llvm::object::ELFRelocationRef relocation : relocations.relocations())
          apply(relocation, offset);
    return offset;
  }

  void apply(llvm::object::ELFRelocationRef relocation, std::uint64_t sectionOffset) {
    std::uint64_t destination = place(*relocation.getSymbol()), at = sectionOffset + relocation.getOffset();
    const auto distance = static_cast<std::int64_t>(destination + take(relocation.getAddend()) - at);
    auto patch = [&](int shift, int bits, std::int64_t value) {
      const std::uint32_t mask = llvm::maskTrailingOnes<std::uint32_t>(bits) << shift;
      const std::uint32_t word = llvm::support::endian::read32le(&blob[at]);
      llvm::support::endian::write32le(&blob[at], (word & ~mask) | (static_cast<std::uint32_t>(value) << shift & mask));
    };
    auto patchSigned = [&](int shift, int bits, std::int64_t value) {
      if (!llvm::isIntN(bits, value))
        fail("it is too large for the reach of an instruction");
      patch(shift, bits, value);
    };
    switch (relocation.getType()) { // The numbers of the two architectures do not meet.
    case llvm::ELF::R_X86_64_PC32:
    case llvm::ELF::R_X86_64_PLT32:
    case llvm::ELF::R_AARCH64_PREL32:
      return patchSigned(0, 32, distance);
    case llvm::ELF::R_AARCH64_CALL26:
    case llvm::ELF::R_AARCH64_JUMP26:
      return patchSigned(0, 26, distance >> 2);
    case llvm::ELF::R_AARCH64_LD_PREL_LO19:
      return patchSigned(5, 19, distance >> 2);
    case llvm::ELF::R_AARCH64_ADR_PREL_LO21:
      patch(29, 2, distance);
      return patchSigned(5, 19, distance >> 2);
    default:
      llvm::SmallString<32> type;
      relocation.getTypeName(type);
      fail("relocation " + type + " depends on the load address");
    }
  }

  llvm::SmallVector<std::unique_ptr<ObjectFile>, 2> objects;
  std::map<std::pair<const ObjectFile *, std::uint64_t>, std::uint64_t> offsets;
  Blob blob;
};

} // namespace

Blob link(std::string_view object, std::string_view entry, std::string_view library) {
  return Linker(object, library).run(entry);
}

} // namespace tj::compiler
