// Lets the caller of the compiler give up a long compile.
#pragma once

#include "compiler/Compiler.h"

#include <functional>

namespace tj::compiler {

/// Runs `work`, which calls the compiler on this thread. `shouldStop` is asked between passes and between kernels, at
/// most every 50 ms. If it says so, the compiler throws `Error`. A `fork` waits for such a moment.
TJ_COMPILER_API void runInterruptibly(const std::function<void()> &work, const std::function<bool()> &shouldStop);

} // namespace tj::compiler
