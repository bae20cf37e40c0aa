// The format is a magic string, a version, the length of a Python dict literal, that literal, and the data.
#include "tools/tj-run/Npy.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <sstream>

namespace tj::tools {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
/// NumPy's codes, indexed by `tj_dtype`. It saves bfloat16 as two raw bytes.
constexpr std::array<std::string_view, 15> kTypeCodes = {"b1", "i1", "i2", "i4", "i8", "u1",  "u2", "u4",
                                                         "u8", "f2", "f4", "f8", "c8", "c16", "V2"};

class NpyReader {
public:
  NpyReader(std::string_view bytes, const std::string &origin) : rest(bytes), origin(origin) {}

  Array run() {
    readHeader();
    const std::string code = field("descr", '\'', '\'');
    const auto *type =
        std::ranges::find(kTypeCodes, code.substr(std::min(code.size(), code.find_first_not_of("<>|="))));
    if (type == kTypeCodes.end())
      fail("unsupported dtype '" + code + "'");
    tracejit::Tensor stored(nullptr, static_cast<tj_dtype>(type - kTypeCodes.begin()), {});
    stored.data = take(parseShape(stored), "data").data();
    if (valueOf("fortran_order").starts_with("True"))
      std::exclusive_scan(stored.shape.begin(), stored.shape.end(), std::back_inserter(stored.strides), std::int64_t{1},
                          std::multiplies());
    Array array(stored);

    auto *data = static_cast<char *>(array.data.get());
    std::size_t width = tj_dtype_size(array.dtype) / (type->starts_with('c') ? 2 : 1); // Each part is swapped alone.
    if (code.starts_with('>'))
      for (char *element = data; element != data + array.bytes; element += width)
        std::reverse(element, element + width);
    return array;
  }

private:
  [[noreturn]] void fail(const std::string &reason) const { throw std::runtime_error(origin + ": " + reason); }

  std::string_view take(std::size_t bytes, const std::string &part) {
    if (rest.size() < bytes)
      fail("truncated: it has " + std::to_string(rest.size()) + " of the " + std::to_string(bytes) + " bytes of its " +
           part);
    return std::exchange(rest, rest.substr(bytes)).substr(0, bytes);
  }

  void readHeader() {
    if (!rest.starts_with(kMagic))
      fail("not an .npy or .npz file");
    const int version = static_cast<unsigned char>(take(kMagic.size() + 2, "version")[kMagic.size()]);
    if (version < 1 || version > 3)
      fail("unknown .npy version " + std::to_string(version));
    std::uint32_t length = 0;
    take(version == 1 ? 2 : 4, "header's length").copy(reinterpret_cast<char *>(&length), sizeof length);
    header = take(length, "header");
  }

  /// The rest of the header, from the value of `key` on.
  std::string_view valueOf(const std::string &key) const {
    std::size_t place = header.find("'" + key + "':");
    if (place != std::string::npos)
      place = header.find_first_not_of(' ', place + key.size() + 3);
    if (place == std::string::npos)
      fail("the header lacks '" + key + "'");
    return header.substr(place);
  }

  std::string field(const std::string &key, char open, char close) const {
    std::string_view value = valueOf(key);
    std::size_t end = value.find(close, 1);
    if (!value.starts_with(open) || end == std::string::npos)
      fail("unsupported '" + key + "' in the header");
    return std::string(value.substr(1, end - 1));
  }

  /// Gives the bytes of such an array.
  std::size_t parseShape(tracejit::Tensor &tensor) const {
    const std::string text = field("shape", '(', ')');
    std::istringstream items(text);
    for (std::string item; std::getline(items >> std::ws, item, ',');) {
      if (tensor.shape.size() == TJ_MAX_RANK)
        fail("it has more than " + std::to_string(TJ_MAX_RANK) + " axes");
      if (std::int64_t &size = tensor.shape.emplace_back(); !(std::istringstream(item) >> size))
        size = -1;
    }
    const std::optional<std::size_t> bytes = bytesOf(tensor.dtype, tensor.shape);
    if (!bytes)
      fail("impossible shape (" + text + ")");
    return *bytes;
  }

  std::string_view rest, header;
  const std::string &origin;
};

} // namespace

Array parseNpy(std::string_view bytes, const std::string &origin) { return NpyReader(bytes, origin).run(); }

std::string formatNpy(const Array &array) {
  std::ostringstream dict;
  dict << "{'descr': '" << (tj_dtype_size(array.dtype) == 1 ? '|' : '<') << kTypeCodes[array.dtype]
       << "', 'fortran_order': False, 'shape': (";
  for (std::int64_t size : array.shape)
    dict << size << ", ";
  std::string header = dict.str() + "), }";
  constexpr std::size_t kPrefixBytes = kMagic.size() + 4, kDataAlignment = 64;
  header.append(kDataAlignment - 1 - (kPrefixBytes + header.size()) % kDataAlignment, ' ').push_back('\n');

  std::string bytes(kMagic);
  bytes += {'\1', '\0', static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return bytes.append(header).append(static_cast<const char *>(array.data.get()), array.bytes);
}

} // namespace tj::tools
