// Emits a kernel whose `plan.contract` has a softmax.
#pragma once

#include "passes/loops/Kernels.h"

namespace tj::cpu {

loops::Geometry emitAttention(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                              loops::SweepEmitter &sweeps);

} // namespace tj::cpu
