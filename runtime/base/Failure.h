// How errors travel inside the runtime. The C API turns them into codes.
#pragma once

#include "tracejit/runtime.h"

#include <cerrno>
#include <concepts>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tj::runtime {

constexpr std::size_t kMaxMessageBytes = 1024;

class Failure : public std::runtime_error {
public:
  Failure(tj_status status, const std::string &message, int systemError = 0)
      : std::runtime_error(message), status(status), systemError(systemError) {}

  tj_status status;
  /// An `errno`, or 0.
  int systemError;
};

inline void append(std::string &text, std::string_view part) { text += part; }
void append(std::string &text, std::integral auto part) { text += std::to_string(part); }

/// Joins strings and integers.
template <typename... Parts> std::string concat(const Parts &...parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <typename... Parts> [[noreturn, gnu::cold, gnu::noinline]] void fail(tj_status status, const Parts &...parts) {
  throw Failure(status, concat(parts...));
}

/// Begins a message with the user's line, if there is one.
inline std::string prefixOf(const std::string &location) { return location.empty() ? "" : location + ": "; }

/// Reports the current `errno`.
[[noreturn]] inline void failIo(std::string_view action, std::string_view path) {
  int error = errno;
  throw Failure(TJ_ERROR_IO, concat("cannot ", action, " '", path, "': ", std::strerror(error)), error);
}

} // namespace tj::runtime
