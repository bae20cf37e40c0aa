// Flattens an ELF object and resolves its PC-relative references.
#include "compiler/Linker.h"

#include "ops/Error.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/Endian.h"

namespace tj::compiler {
namespace {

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
  explicit Linker(const llvm::object::ObjectFile &object) : object(object) {}

  Blob run(std::string_view entry) {
    place(findEntry(entry));
    for (SectionRef section : object.sections())
      if (llvm::object::ELFSectionRef(section).getFlags() & llvm::ELF::SHF_ALLOC)
        place(section);
    for (SectionRef relocations : object.sections()) {
      auto patched = take(relocations.getRelocatedSection());
      if (patched != object.section_end() && offsets.contains(patched->getIndex()))
        for (llvm::object::ELFRelocationRef relocation : relocations.relocations())
          apply(relocation, offsets[patched->getIndex()]);
    }
    return std::move(blob);
  }

private:
  SectionRef findEntry(llvm::StringRef entry) const {
    for (SymbolRef symbol : object.symbols()) {
      auto section = take(symbol.getSection());
      if (take(symbol.getName()) == entry && section != object.section_end() && take(symbol.getValue()) == 0)
        return *section;
    }
    fail("no section begins with the function '" + entry + "'");
  }

  void place(SectionRef section) {
    if (offsets.contains(section.getIndex()) || section.getSize() == 0)
      return;
    if (llvm::object::ELFSectionRef(section).getFlags() & llvm::ELF::SHF_WRITE)
      fail("section " + take(section.getName()) + " is writable");
    if (section.getAlignment() > kMaxAlignment)
      fail("section " + take(section.getName()) + " needs more than 64-byte alignment");
    blob.resize(llvm::alignTo(blob.size(), section.getAlignment()));
    offsets[section.getIndex()] = blob.size();
    llvm::StringRef contents = take(section.getContents());
    blob.insert(blob.end(), contents.bytes_begin(), contents.bytes_end());
  }

  void apply(llvm::object::ELFRelocationRef relocation, std::uint64_t sectionOffset) {
    SymbolRef symbol = *relocation.getSymbol();
    auto section = take(symbol.getSection());
    if (section == object.section_end())
      fail("undefined symbol '" + take(symbol.getName()) + "'; kernels may call nothing outside themselves");
    if (relocation.getType() != llvm::ELF::R_X86_64_PC32 && relocation.getType() != llvm::ELF::R_X86_64_PLT32) {
      llvm::SmallString<32> type;
      relocation.getTypeName(type);
      fail("relocation " + type + " depends on the load address");
    }
    std::uint64_t place = sectionOffset + relocation.getOffset();
    std::uint64_t destination = offsets.lookup(section->getIndex()) + take(symbol.getValue());
    llvm::support::endian::write32le(&blob[place], destination + take(relocation.getAddend()) - place);
  }

  const llvm::object::ObjectFile &object;
  llvm::SmallDenseMap<std::uint64_t, std::uint64_t, 8> offsets;
  Blob blob;
};

} // namespace

Blob link(std::string_view object, std::string_view entry) {
  auto file = take(llvm::object::ObjectFile::createELFObjectFile(llvm::MemoryBufferRef(object, "kernel")));
  return Linker(*file).run(entry);
}

} // namespace tj::compiler
