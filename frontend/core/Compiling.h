// How the frontend calls the compiler.
#pragma once

#include "compiler/Interruptible.h"
#include "frontend/core/Host.h"
#include "ops/Error.h"

namespace tj::frontend {

/// Gives the result of `work`, which must not touch the interpreter. Meanwhile other threads run, and so do signal
/// handlers: one that raises ends the compile.
template <typename Work> auto whileCompiling(Work work) {
  decltype(work()) result;
  try {
    InterpreterLock lock;
    lock.release();
    compiler::runInterruptibly([&] { result = work(); }, [&] { return lock.isInterrupted(); });
  } catch (const Error &) {
    if (hasRaised())
      throwInterruption();
    throw;
  }
  return result;
}

} // namespace tj::frontend
