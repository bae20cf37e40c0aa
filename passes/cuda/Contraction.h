// Emits a batched product of float matrices for a GPU, with any elementwise epilogue.
#pragma once

#include "passes/cuda/SharedResults.h"
#include "passes/loops/Contraction.h"

namespace tj::cuda {

/// The kernel gets one more argument, a `ProductPhase`, so that the runtime can have a library compute its sums.
loops::ContractionLaunch emitContraction(emit::Builder &b, const loops::Contraction &product,
                                         loops::SizeEmitter emitSize, loops::Epilogue epilogue,
                                         const SharedResults &results);

} // namespace tj::cuda
