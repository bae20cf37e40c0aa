// Emits a kernel whose `plan.contract` sums over the pixels of windows.
#pragma once

#include "passes/loops/Kernels.h"

namespace tj::cpu {

loops::Geometry emitKernelGradient(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                                   loops::SweepEmitter &sweeps);

} // namespace tj::cpu
