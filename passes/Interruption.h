// The places where a long compile may be given up.
#pragma once

#include "ops/Error.h"

#include <functional>

namespace tj {

/// Of the compile that this thread is running, if it can be interrupted.
inline thread_local const std::function<bool()> *shouldStopCompiling = nullptr;

/// Called before each pass, and for each kernel.
inline void stopIfAsked() {
  if (shouldStopCompiling && (*shouldStopCompiling)())
    throw Error(ErrorKind::Value, "the compile was interrupted");
}

} // namespace tj
