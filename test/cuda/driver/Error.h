// How the stand-in refuses something: the code that a real driver returns, and the reason that it would not give.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <sstream>
#include <string>

namespace tj::driver {

struct Error {
  CUresult code;
  std::string reason;
};

template <class... Parts> [[noreturn, gnu::cold, gnu::noinline]] void fail(CUresult code, const Parts &...parts) {
  std::ostringstream reason;
  (reason << ... << parts);
  throw Error{code, reason.str()};
}

/// Prints in hexadecimal as a part of a reason.
inline const void *hex(uint64_t value) { return reinterpret_cast<const void *>(value); }

} // namespace tj::driver
