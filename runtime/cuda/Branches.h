// Which launches of a batch may run side by side in its CUDA graph.
#pragma once

#include "runtime/cuda/Batch.h"

namespace tj::runtime::cuda {

void setAuxiliaryStreams(int count);
int auxiliaryStreams();

/// Shares the commands among at most `1 + auxiliaryStreams()` chains, and joins those where memory passes between them.
Edges edgesOf(const Batch &batch);

} // namespace tj::runtime::cuda
