// What the core needs from the interpreter that drives it. python/Host.cpp defines these.
#pragma once

#include "frontend/core/Ref.h"

#include <cstdint>
#include <stdexcept>
#include <string>

namespace tj::frontend {

/// A line of the user's code.
struct Site : RefCounted {
  std::string file;
  int line = 0;
  std::uint64_t id = 0;  ///< A hash of the two, or 0 if `isCaller`.
  bool isCaller = false; ///< As in a `Location`.

  std::string str() const { return file + ":" + std::to_string(line); }
};

/// The innermost running line outside tracejit and NumPy.
Ref<Site> currentSite();

/// A running call of a function. It is only compared.
using Frame = const void *;
Frame currentFrame();
/// As `currentSite`, among the calls that `outer` has led to. Null if none of those is the user's.
Ref<Site> currentSiteWithin(Frame outer);

/// Lets other threads run, from `release()` to the end of its scope.
class InterpreterLock {
public:
  InterpreterLock() = default;
  InterpreterLock(const InterpreterLock &) = delete;
  InterpreterLock &operator=(const InterpreterLock &) = delete;
  ~InterpreterLock() {
    if (state)
      acquire();
  }

  void release();
  /// Runs the signal handlers. True if one raised.
  bool isInterrupted();

private:
  void acquire();

  void *state = nullptr;
};

/// True if a signal handler or a custom op's function has raised, and nobody has thrown that yet.
bool hasRaised();
/// Throws what was raised.
[[noreturn]] void throwInterruption();

/// A use that tracing cannot serve.
class TraceError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

} // namespace tj::frontend
