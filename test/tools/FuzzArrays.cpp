// Reads any bytes as an .npy or .npz file. What is accepted must survive being written and read again.
#include "tools/tj-run/Npy.h"
#include "tools/tj-run/Npz.h"

#include <sys/mman.h>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
  using namespace tj::tools;
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("arrays", 0));
  const std::string_view bytes(reinterpret_cast<const char *>(data), size);
  std::vector<NamedArray> arrays;
  try {
    if (bytes.starts_with("PK")) {
      writeFile(path, bytes);
      arrays = readArrays(path);
    } else {
      arrays.push_back({"", parseNpy(bytes, "")}); // In place, so that a read past the end is seen.
    }
  } catch (const std::runtime_error &) {
    return 0;
  }
  for (const auto &[name, array] : arrays)
    if (!compare(parseNpy(formatNpy(array), name), array, {0, 0}).empty())
      std::abort();
  return 0;
}
