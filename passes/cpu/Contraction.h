// Emits a batched product of float matrices, with any elementwise epilogue.
#pragma once

#include "passes/loops/Contraction.h"

namespace tj::cpu {

using loops::Contraction, loops::ContractionLaunch, loops::Epilogue, loops::Extent, loops::Matrices, loops::ResultRun,
    loops::SizeEmitter;

/// Emits the loops over the tasks from `b.begin()` to `b.end()`, which use `b.scratch()`. The caller finishes the
/// kernel. Results do not depend on how the tasks are split.
ContractionLaunch emitContraction(emit::Builder &b, const Contraction &product, SizeEmitter emitSize,
                                  Epilogue epilogue);

} // namespace tj::cpu
