// Text for a terminal.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace tj::tools {

/// Names come from files, and may not move the cursor or start a line. U+0080 to U+009F are controls too.
inline std::string printable(std::string_view text) {
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    const bool isWide = byte == 0xc2 && i + 1 < text.size() && (static_cast<unsigned char>(text[i + 1]) & 0xe0) == 0x80;
    if (isWide)
      byte = static_cast<unsigned char>(text[++i]);
    char escaped[5] = {text[i]};
    if (isWide || byte < ' ' || byte == 0x7f)
      std::snprintf(escaped, sizeof escaped, "\\x%02x", byte);
    shown += escaped;
  }
  return shown;
}

/// Of strings or numbers.
template <typename Items> std::string joined(const Items &items, std::string_view separator = ", ") {
  std::string text;
  for (bool isFirst = true; const auto &item : items) {
    text += isFirst ? "" : separator;
    isFirst = false;
    if constexpr (requires { std::to_string(item); })
      text += std::to_string(item);
    else
      text += item;
  }
  return text;
}

} // namespace tj::tools
