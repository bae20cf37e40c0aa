#include "ops/Hash.h"

#include <cinttypes>
#include <cstdio>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tj {

static Hash extend(const Hash &previous, const void *data, std::size_t bytes) {
  XXH128_hash_t item = XXH3_128bits(data, bytes);
  const std::uint64_t both[] = {previous.low, previous.high, item.low64, item.high64};
  XXH128_hash_t result = XXH3_128bits(both, sizeof(both));
  return {result.low64, result.high64};
}

void Hash::add(std::span<const std::uint64_t> words) { *this = extend(*this, words.data(), words.size_bytes()); }

void Hash::add(std::string_view bytes) { *this = extend(*this, bytes.data(), bytes.size()); }

std::string Hash::hex() const {
  char text[33];
  std::snprintf(text, sizeof(text), "%016" PRIx64 "%016" PRIx64, high, low);
  return text;
}

} // namespace tj
