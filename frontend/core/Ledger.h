// What one call's tracing costs, against what NumPy would have spent on the same ops.
#pragma once

#include "frontend/core/Trace.h"

#include <chrono>

namespace tj::frontend {

using Seconds = std::chrono::duration<double>;

class Stopwatch {
public:
  Seconds elapsed() const { return std::chrono::steady_clock::now() - start; }

private:
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

/// Its verdicts come from counts and never from a clock, so that a program gets the same one on every run.
class Ledger {
public:
  void countElementAccess() { ++elementAccesses; }
  void countSplit() { ++splits; }
  /// For a trace that was computed.
  void countTrace(const Trace &trace, bool wasCompiled);
  /// Why the rest of the call is better left to NumPy; null if it is not.
  const char *findWaste(const Trace &open);

  /// A low guess at NumPy's time for the traces so far.
  Seconds numPyTime() const { return estimate; }
  /// The line of the op that takes most of it.
  const std::string &dearestLine() const { return dearest; }

  /// As measured.
  Seconds compiling{}, running{};
  /// False once the call has used a Tensor that it did not make, as its plain form then is not NumPy code.
  bool isNumPyOnly = true;

private:
  std::int64_t elementAccesses = 0, nextAudit = 0, splits = 0, opsComputed = 0;
  Seconds estimate{}, work{}, compileEstimate{}, dearestTime{};
  std::string dearest;
};

} // namespace tj::frontend
