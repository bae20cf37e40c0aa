// The format is a magic string, a version, the length of a Python dict literal, that literal, and the data.
#include "tools/tj-run/Npy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <numeric>
#include <sstream>

namespace tj::tools {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
/// NumPy's codes, indexed by `tj_dtype`. It saves bfloat16 as two raw bytes.
constexpr std::array<std::string_view, 15> kTypeCodes = {"b1", "i1", "i2", "i4", "i8", "u1",  "u2", "u4",
                                                         "u8", "f2", "f4", "f8", "c8", "c16", "V2"};

[[noreturn]] void fail(const std::string &path, const std::string &reason) {
  throw std::runtime_error(path + ": " + reason);
}

class Reader {
public:
  explicit Reader(const std::string &path) : path(path), file(path, std::ios::binary) {
    if (!file)
      fail(path, std::strerror(errno));
  }

  Array run() {
    readHeader();
    Array array;
    std::string code = field("descr", '\'', '\'');
    const auto *type =
        std::ranges::find(kTypeCodes, code.substr(std::min(code.size(), code.find_first_not_of("<>|="))));
    if (type == kTypeCodes.end())
      fail(path, "unsupported dtype '" + code + "'");
    array.dtype = static_cast<std::int32_t>(type - kTypeCodes.begin());
    array.shape = parseShape(array.dtype);
    array.data = allocate(array.bytes());
    auto *data = static_cast<char *>(array.data.get());
    read(data, array.bytes(), "data");

    std::size_t width = tj_dtype_size(array.dtype) / (type->starts_with('c') ? 2 : 1); // Each part is swapped alone.
    if (code.starts_with('>'))
      for (char *element = data; element != data + array.bytes(); element += width)
        std::reverse(element, element + width);
    if (valueOf("fortran_order").starts_with("True"))
      array.data = toRowMajor(array);
    return array;
  }

private:
  void read(void *into, std::size_t bytes, const std::string &part) {
    if (!file.read(static_cast<char *>(into), static_cast<std::streamsize>(bytes)))
      fail(path, "truncated: it has " + std::to_string(file.gcount()) + " of the " + std::to_string(bytes) +
                     " bytes of its " + part);
  }

  void readHeader() {
    std::string start(kMagic.size() + 2, '\0');
    if (!file.read(start.data(), std::ssize(start)) || !start.starts_with(kMagic))
      fail(path, start.starts_with("PK") ? "an .npz archive, not an .npy file" : "not an .npy file");
    int version = static_cast<unsigned char>(start[kMagic.size()]);
    if (version < 1 || version > 3)
      fail(path, "unknown .npy version " + std::to_string(version));
    constexpr std::uint32_t kMaxHeaderBytes = 1 << 20;
    std::uint32_t length = 0;
    read(&length, version == 1 ? 2 : 4, "header's length");
    if (length > kMaxHeaderBytes)
      fail(path, "the header is too long");
    header.resize(length);
    read(header.data(), length, "header");
  }

  /// The rest of the header, from the value of `key` on.
  std::string_view valueOf(const std::string &key) const {
    std::size_t place = header.find("'" + key + "':");
    if (place != std::string::npos)
      place = header.find_first_not_of(' ', place + key.size() + 3);
    if (place == std::string::npos)
      fail(path, "the header lacks '" + key + "'");
    return std::string_view(header).substr(place);
  }

  std::string field(const std::string &key, char open, char close) const {
    std::string_view value = valueOf(key);
    std::size_t end = value.find(close, 1);
    if (!value.starts_with(open) || end == std::string::npos)
      fail(path, "unsupported '" + key + "' in the header");
    return std::string(value.substr(1, end - 1));
  }

  std::vector<std::int64_t> parseShape(std::int32_t dtype) const {
    std::string text = field("shape", '(', ')');
    std::vector<std::int64_t> shape;
    auto bytes = static_cast<std::int64_t>(tj_dtype_size(dtype));
    std::istringstream items(text);
    for (std::string item; std::getline(items >> std::ws, item, ',');) {
      std::int64_t &size = shape.emplace_back();
      if (!(std::istringstream(item) >> size) || size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
        fail(path, "impossible shape (" + text + ")");
    }
    return shape;
  }

  PoolMemory allocate(std::size_t bytes) const {
    PoolMemory memory(tj_alloc(bytes));
    if (!memory)
      fail(path, "cannot allocate " + std::to_string(bytes) + " bytes");
    return memory;
  }

  PoolMemory toRowMajor(const Array &array) const {
    PoolMemory result = allocate(array.bytes());
    std::size_t width = tj_dtype_size(array.dtype);
    for (std::size_t to = 0, size = array.size(); to < size; ++to) {
      std::size_t from = 0, rest = to;
      for (std::size_t axis = array.shape.size(); axis-- > 0; rest /= array.shape[axis])
        from = from * array.shape[axis] + rest % array.shape[axis];
      std::memcpy(static_cast<char *>(result.get()) + to * width, static_cast<char *>(array.data.get()) + from * width,
                  width);
    }
    return result;
  }

  const std::string &path;
  std::ifstream file;
  std::string header;
};

} // namespace

std::size_t Array::size() const { return std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies()); }

Array readNpy(const std::string &path) { return Reader(path).run(); }

void writeNpy(const std::string &path, const Array &array) {
  std::ostringstream dict;
  dict << "{'descr': '" << (tj_dtype_size(array.dtype) == 1 ? '|' : '<') << kTypeCodes[array.dtype]
       << "', 'fortran_order': False, 'shape': (";
  for (std::int64_t size : array.shape)
    dict << size << ", ";
  std::string header = dict.str() + "), }";
  constexpr std::size_t kPrefixBytes = kMagic.size() + 4, kDataAlignment = 64;
  header.append(kDataAlignment - 1 - (kPrefixBytes + header.size()) % kDataAlignment, ' ').push_back('\n');

  std::ofstream file(path, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(header.size()) << static_cast<char>(header.size() >> 8) << header;
  file.write(static_cast<const char *>(array.data.get()), static_cast<std::streamsize>(array.bytes()));
  file.close();
  if (!file)
    fail(path, std::string("cannot write: ") + std::strerror(errno));
}

} // namespace tj::tools
