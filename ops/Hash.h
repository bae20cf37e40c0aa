// A 128-bit content hash that can be extended.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tj {

struct Hash {
  std::uint64_t low = 0, high = 0;

  /// Makes this the hash of what it covered and one more item.
  void add(std::span<const std::uint64_t> words);
  void add(std::string_view bytes);
  void add(std::uint64_t word) { add(std::span(&word, 1)); }
  /// 32 hexadecimal digits.
  std::string hex() const;

  bool operator==(const Hash &) const = default;
};

} // namespace tj

template <> struct std::hash<tj::Hash> {
  std::size_t operator()(const tj::Hash &value) const { return value.low; }
};
