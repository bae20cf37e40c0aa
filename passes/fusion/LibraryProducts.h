// On a GPU, a library computes large products of floats faster than our kernel does. All that it can add to one is a
// bias, and any other epilogue runs fastest as a kernel of its own.
#pragma once

#include "passes/fusion/ValueFacts.h"

namespace tj {

/// True if the op gives what a library would: such a product, or that plus its bias.
bool endsLibraryProduct(mlir::Operation *op, const GraphFacts &facts);

} // namespace tj
