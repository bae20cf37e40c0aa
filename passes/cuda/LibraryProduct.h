// Tells the runtime what a library needs to know to compute the sums of a contraction kernel.
#pragma once

#include "passes/plan/KernelBody.h"

namespace tj::cuda {

/// Gives each launch of a kernel with a `plan.contract` its `product` and `product_buffers`.
void describeProducts(mlir::ModuleOp module);

} // namespace tj::cuda
