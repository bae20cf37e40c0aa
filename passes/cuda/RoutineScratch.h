// The scratch memory of the routines in passes/routines/cuda, which differs from that of the CPU's.
#pragma once

#include "passes/plan/KernelBody.h"

namespace tj::cuda {

/// The bytes that one block needs for a call. They must be aligned to 16.
Size scratchFor(plan::CallOp call);

} // namespace tj::cuda
