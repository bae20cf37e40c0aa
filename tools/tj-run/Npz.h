// Files of arrays: an .npy file, or the zip archive of them that an .npz file is.
// Everything here throws `std::runtime_error` with the path and the cause.
#pragma once

#include "tools/tj-run/Array.h"

namespace tj::tools {

struct NamedArray {
  /// Empty for the array of an .npy file.
  std::string name;
  Array array;
};

/// It tells the two kinds apart by content. Only an .npy file may be a pipe.
std::vector<NamedArray> readArrays(const std::string &path);
void writeNpz(const std::string &path, const std::vector<NamedArray> &arrays);
void writeFile(const std::string &path, std::string_view bytes);

} // namespace tj::tools
