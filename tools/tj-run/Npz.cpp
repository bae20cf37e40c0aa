#include "tools/tj-run/Npz.h"

#include "tools/tj-run/Npy.h"

#include <cstring>
#include <fstream>
#include <minizip/unzip.h>
#include <minizip/zip.h>

namespace tj::tools {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr unsigned kChunkBytes = 1 << 16;

[[noreturn]] void failAt(const std::string &path, const std::string &reason) {
  throw std::runtime_error(path + ": " + reason);
}

/// Empty if the member is damaged. It does not trust the size that the archive states.
std::optional<std::string> readMember(unzFile archive) {
  if (unzOpenCurrentFile(archive) != UNZ_OK)
    return std::nullopt;
  std::string bytes;
  char chunk[kChunkBytes];
  int count = 0;
  while ((count = unzReadCurrentFile(archive, chunk, sizeof chunk)) > 0)
    bytes.append(chunk, count);
  if (unzCloseCurrentFile(archive) != UNZ_OK || count < 0)
    return std::nullopt;
  return bytes;
}

std::vector<NamedArray> readNpz(const std::string &path) {
  const std::unique_ptr<void, decltype(&unzClose)> archive(unzOpen64(path.c_str()), unzClose);
  unz_global_info64 whole;
  if (!archive || unzGetGlobalInfo64(archive.get(), &whole) != UNZ_OK)
    failAt(path, "the archive is truncated or damaged, or is a pipe");
  std::vector<NamedArray> arrays;
  for (ZPOS64_T i = 0; i < whole.number_entry; ++i) {
    std::string name(UINT16_MAX, '\0');
    unz_file_info64 member;
    if ((i > 0 && unzGoToNextFile(archive.get()) != UNZ_OK) ||
        unzGetCurrentFileInfo64(archive.get(), &member, name.data(), name.size(), nullptr, 0, nullptr, 0) != UNZ_OK)
      failAt(path, "the archive's directory is damaged");
    name.resize(member.size_filename);
    const std::optional<std::string> bytes = readMember(archive.get());
    if (!bytes)
      failAt(path, "the member '" + name + "' is damaged, or not compressed as NumPy does");
    Array array = parseNpy(*bytes, path + ": " + name);
    arrays.push_back({name.substr(0, name.size() - (name.ends_with(kSuffix) ? kSuffix.size() : 0)), std::move(array)});
  }
  return arrays;
}

} // namespace

std::vector<NamedArray> readArrays(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  char chunk[kChunkBytes];
  while (file.read(chunk, sizeof chunk).gcount() > 0)
    if (bytes.append(chunk, file.gcount()).starts_with("PK"))
      return readNpz(path);
  if (!file.eof())
    failAt(path, std::strerror(errno));
  std::vector<NamedArray> only;
  only.push_back({"", parseNpy(bytes, path)});
  return only;
}

void writeNpz(const std::string &path, const std::vector<NamedArray> &arrays) {
  zipFile archive = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  bool isWritten = archive != nullptr;
  for (const auto &[name, array] : arrays) {
    const std::string bytes = formatNpy(array), member = name + std::string(kSuffix);
    constexpr uLong kNameIsUtf8 = 1 << 11;
    isWritten = isWritten && zipOpenNewFileInZip4_64(archive, member.c_str(), nullptr, nullptr, 0, nullptr, 0, nullptr,
                                                     /*method=*/0, 0, 0, 0, 0, 0, nullptr, 0, 0, kNameIsUtf8,
                                                     /*zip64=*/1) == ZIP_OK;
    for (std::size_t done = 0; isWritten && done < bytes.size(); done += kChunkBytes)
      isWritten =
          zipWriteInFileInZip(archive, &bytes[done], std::min<std::size_t>(kChunkBytes, bytes.size() - done)) == ZIP_OK;
    isWritten = isWritten && zipCloseFileInZip(archive) == ZIP_OK;
  }
  if (!archive || zipClose(archive, nullptr) != ZIP_OK || !isWritten)
    failAt(path, std::string("cannot write: ") + std::strerror(errno));
}

void writeFile(const std::string &path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (!file)
    failAt(path, std::string("cannot write: ") + std::strerror(errno));
}

} // namespace tj::tools
