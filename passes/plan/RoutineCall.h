// Writes a primitive of the kind `Routine` as a kernel that calls prebuilt code: see passes/routines/Routines.cpp.
#pragma once

#include "dialects/plan/Plan.h"

namespace tj {

/// `buffers` are dense: one for each operand of `routine`, and then one for its result.
void createRoutineCall(mlir::OpBuilder &at, mlir::Operation *routine, mlir::ValueRange buffers);

} // namespace tj
