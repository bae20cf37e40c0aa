// A failure that the runtime reported.
#pragma once

#include "tracejit/runtime.h"

#include <cerrno>
#include <stdexcept>

namespace tj::frontend {

class RuntimeError : public std::runtime_error {
public:
  explicit RuntimeError(tj_status status) : std::runtime_error(tj_last_error()), status(status), errorNumber(errno) {}

  tj_status status;
  int errorNumber;
};

inline void throwIfFailed(tj_status status) {
  if (status != TJ_OK)
    throw RuntimeError(status);
}

} // namespace tj::frontend
