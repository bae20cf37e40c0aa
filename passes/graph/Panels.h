// The layout in which a CPU's contraction reads its second operand fastest.
#pragma once

#include "passes/graph/Rewrite.h"

namespace tj {

/// Gives the stored panels of the operand, from a way to compute them.
using PanelSupplier =
    mlir::function_ref<mlir::Value(mlir::function_ref<mlir::Value(const GraphBuilder &, mlir::Value)>)>;

/// Replaces a matmul or a convolution with one that reads `matrix`, which is its second operand or is broadcast to
/// that, in panels. With a `side`, it becomes Winograd's.
void usePanels(mlir::Operation *product, mlir::Value matrix, int side, PanelSupplier supply);

} // namespace tj
