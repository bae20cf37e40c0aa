// After a run has failed: computes the values that plain code would have had by then.
#pragma once

#include "frontend/core/Recorder.h"
#include "frontend/core/RuntimeError.h"

namespace tj::frontend {

/// Gives the segment's cells the values that were recorded before the op that failed, and abandons the rest of its
/// trace. `outputs` are those of its effects. `kept` is the tape's record of the segment, if there is a tape.
void salvage(Segment &segment, std::span<const Output> outputs, const RuntimeError &failure,
             const compiler::Options &options, const TapePart *kept);

} // namespace tj::frontend
