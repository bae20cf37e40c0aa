// The layout in which a CPU's contraction reads its second operand fastest.
#pragma once

#include "passes/graph/Rewrite.h"

namespace tj {

/// The ways in which one weight may be stored. The default is plain panels.
struct WeightForm {
  int winogradSide = 0, interleaved = 1;
  bool hasNibbles = false;
  /// In place of panels: the two axes other than this one change places.
  int unswappedAxis = -1;

  auto operator<=>(const WeightForm &) const = default;
};

/// Gives a matrix as it is stored in that form, from a way to compute it.
using PanelSupplier = mlir::function_ref<mlir::Value(
    mlir::Value, WeightForm, mlir::function_ref<mlir::Value(const GraphBuilder &, mlir::Value)>)>;

/// Replaces a matmul or a convolution with one that reads `matrix`, which is its second operand or is broadcast to
/// that, in panels. With a `side`, it becomes Winograd's.
void usePanels(mlir::Operation *product, mlir::Value matrix, int side, PanelSupplier supply);
/// The same for the integers and the scales of a `tj.scaled_matmul`.
void useScaledPanels(mlir::Operation *product, PanelSupplier supply);

} // namespace tj
