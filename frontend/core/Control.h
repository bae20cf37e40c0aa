// Control flow that stays in the graph. Each function here is a whole op of its recorder.
//
// The caller's functions are recorded again if they turn out to write an array from outside, which then becomes one
// more carried value or result, or to change the size of a carried value, which then becomes a symbol.
#pragma once

#include "frontend/core/Recorder.h"

namespace tj::frontend {

using Body = std::function<Cells(const Cells &)>;

/// `arm(0)` if the condition, which is one bool, is true; else `arm(1)`.
Cells recordBranch(Recorder &recorder, Cell &condition, const std::function<Cells(int)> &arm);

struct Loop {
  Cells initial;
  /// Takes the carried values and a row of each of `scanned`. Gives the next carried values, then those to stack.
  Body body;
  /// Gives one bool. Without it, the loop runs for the rows of `scanned`, or `length` times.
  Body test = {};
  Cells scanned = {};
  std::function<Size()> length = {};
  bool isReversed = false;
};

/// Gives the final values, then the stacks.
Cells recordLoop(Recorder &recorder, const Loop &loop);

/// All elements of `condition` must be true. Outside a loop or a branch, a constant that is false throws at once.
void recordAssertion(Recorder &recorder, Cell &condition, const std::string &message);

} // namespace tj::frontend
