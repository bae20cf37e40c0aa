// Chooses who computes a product: the graph's own kernel, or a library that has matched it and is faster.
#pragma once

#include "runtime/cuda/Library.h"

#include <functional>

namespace tj::runtime::cuda {

/// A mask of `tj_tactic_source`, for the whole process.
void setTacticSources(std::uint32_t sources);
std::uint32_t tacticSources();

/// A quick test, which opens the library only if all else allows it.
bool mayUseLibrary(const Product &product);

/// The first product of each kind is computed by both, compared and timed, which waits for the stream. `computeSums`
/// launches the graph's kernel for that. `hasEpilogue`: after the library, that kernel would still have to run.
bool prefersLibrary(const Stream &stream, const Product &product, bool hasEpilogue,
                    const std::function<void(void *sums)> &computeSums);

} // namespace tj::runtime::cuda
