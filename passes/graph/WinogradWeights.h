// Decides where Winograd's convolution pays, and transforms the kernels for it.
#pragma once

#include "passes/graph/Rewrite.h"

namespace tj {

/// The side of a square of results; 0 if the `tj.conv` is better left as it is. It is the same for all CPUs, since the
/// targets of a file share their weights.
int chooseWinogradSide(mlir::Operation *convolution, const ir::SizeEstimates &estimates);
/// From [1, 9 * I, O] to [1, (side + 2)^2 * I, O].
mlir::Value transformKernels(const GraphBuilder &build, mlir::Value kernels, int side);

} // namespace tj
