#include "passes/graph/Panels.h"

#include "ops/Window.h"
#include "passes/graph/WinogradWeights.h"

#include <numeric>

using namespace mlir;

namespace tj {

static Attrs swappingRowsAndPanels(int rank) {
  Attrs attrs{.axes = std::vector<std::int64_t>(rank)};
  std::iota(attrs.axes.begin(), attrs.axes.end(), 0);
  std::swap(attrs.axes[rank - 3], attrs.axes[rank - 2]);
  return attrs;
}

static Attrs windowAtOrigin(const TensorType &type) {
  return {.type = type, .axes = std::vector<std::int64_t>(type.rank(), 1), .sizes = std::vector<Size>(type.rank(), 0)};
}

static Shape paddedToPanels(Shape shape) {
  shape.back() = ceilDiv(shape.back(), kPanelColumns) * kPanelColumns;
  return shape;
}

/// From [..., K, N] to [..., panels, K, 16].
static Value inPanels(const GraphBuilder &build, Value matrix) {
  const TensorType &type = ir::typeOf(matrix);
  Shape shape = paddedToPanels(type.shape);
  if (shape != type.shape)
    matrix =
        build(Op::UpdateSlice, {build(Op::Constant, {}, {.type = {type.dtype, shape}}), matrix}, windowAtOrigin(type));
  shape.back() = floorDiv(shape.back(), kPanelColumns);
  shape.emplace_back(kPanelColumns);
  return build(Op::Transpose, build.view(Op::Reshape, matrix, shape), swappingRowsAndPanels(type.rank() + 1));
}

/// A view of the matrix with that many columns.
static Value fromPanels(const GraphBuilder &build, Value panels, const Size &columns) {
  Value view = build(Op::Transpose, panels, swappingRowsAndPanels(ir::typeOf(panels).rank()));
  TensorType type = ir::typeOf(view);
  type.shape.pop_back();
  type.shape.back() = columns;
  view = build.view(Op::Reshape, view, paddedToPanels(type.shape));
  return ir::typeOf(view) == type ? view : build(Op::Slice, view, windowAtOrigin(type));
}

void usePanels(Operation *product, Value matrix, int side, PanelSupplier supply) {
  Value operand = product->getOperand(1), panels = supply([&](const GraphBuilder &build, Value plain) {
                                            return inPanels(build, side ? transformKernels(build, plain, side) : plain);
                                          });
  OpBuilder builder(product);
  GraphBuilder build(builder, product->getLoc());
  Value view = fromPanels(build, panels, ir::shapeOf(matrix).back());
  if (matrix != operand)
    view = build.view(Op::Broadcast, view, ir::shapeOf(operand));
  std::vector<Window> windows = windowsOf(ir::attrsOf(product));
  for (Window &window : windows)
    window.size = side ? side + 2 : window.size;
  Attrs attrs = attrsWith(windows, ir::shapeOf(product->getResult(0)));
  attrs.bits = side ? 0 : ir::kPackedMatrix;
  product->getResult(0).replaceAllUsesWith(
      build(side ? Op::WinogradConv : *ir::primitiveOf(product), {product->getOperand(0), view}, attrs));
}

} // namespace tj
