#include "passes/graph/Panels.h"

#include "ops/Window.h"
#include "passes/graph/Dequantized.h"
#include "passes/graph/WinogradWeights.h"

#include <numeric>

using namespace mlir;

namespace tj {

/// From [..., a, b, c, d] to the given order of those four.
static Value rearranged(const GraphBuilder &build, Value value, std::array<int, 4> order) {
  const int first = ir::typeOf(value).rank() - 4;
  Attrs attrs{.axes = std::vector<std::int64_t>(first)};
  std::iota(attrs.axes.begin(), attrs.axes.end(), 0);
  for (int axis : order)
    attrs.axes.push_back(first + axis);
  return build(Op::Transpose, value, attrs);
}

static Attrs windowAtOrigin(const TensorType &type) {
  return {.type = type, .axes = std::vector<std::int64_t>(type.rank(), 1), .sizes = std::vector<Size>(type.rank(), 0)};
}

static Shape paddedToPanels(Shape shape, int interleaved) {
  shape.back() = ceilDiv(shape.back(), kPanelColumns) * kPanelColumns;
  shape.end()[-2] = ceilDiv(shape.end()[-2], interleaved) * interleaved;
  return shape;
}

/// From [..., K, N] to [..., panels, K / interleaved, 16, interleaved].
static Value inPanels(const GraphBuilder &build, Value matrix, int interleaved) {
  const TensorType &type = ir::typeOf(matrix);
  Shape shape = paddedToPanels(type.shape, interleaved);
  if (shape != type.shape)
    matrix =
        build(Op::UpdateSlice, {build(Op::Constant, {}, {.type = {type.dtype, shape}}), matrix}, windowAtOrigin(type));
  const Size steps = floorDiv(shape.end()[-2], interleaved), panels = floorDiv(shape.back(), kPanelColumns);
  shape.resize(shape.size() - 2);
  shape.insert(shape.end(), {steps, interleaved, panels, kPanelColumns});
  return rearranged(build, build.view(Op::Reshape, matrix, shape), {2, 0, 3, 1});
}

/// A view of the matrix with that many rows and columns.
static Value fromPanels(const GraphBuilder &build, Value panels, const Size &rows, const Size &columns) {
  TensorType type = ir::typeOf(panels);
  const auto interleaved = static_cast<int>(type.shape.back().constant());
  type.shape.resize(type.rank() - 4);
  type.shape.insert(type.shape.end(), {rows, columns});
  Value view =
      build.view(Op::Reshape, rearranged(build, panels, {1, 3, 0, 2}), paddedToPanels(type.shape, interleaved));
  return ir::typeOf(view) == type ? view : build(Op::Slice, view, windowAtOrigin(type));
}

/// From [K, N] to [K / 2, N], with each even row in the low bits and the next in the high ones.
static Value inNibbles(const GraphBuilder &build, Value matrix) {
  const Shape &shape = ir::shapeOf(matrix);
  auto everyOtherRow = [&](int first) {
    const TensorType half{DType::I8, {floorDiv(shape[0], 2), shape[1]}};
    return build(Op::Slice, matrix, {.type = half, .axes = {2, 1}, .sizes = {first, 0}});
  };
  Value low = everyOtherRow(0), high = everyOtherRow(1);
  return build(Op::Or, {build(Op::And, {low, build.constantLike(low, 15)}),
                        build(Op::Mul, {high, build.constantLike(high, 16)})});
}

void usePanels(Operation *product, Value matrix, int side, PanelSupplier supply) {
  Value operand = product->getOperand(1);
  const Shape &shape = ir::shapeOf(matrix);
  const Size rows =
      side ? floorDiv(shape.end()[-2], kWinogradTaps * kWinogradTaps) * (side + 2) * (side + 2) : shape.end()[-2];
  const int interleaved = interleavedRows(ir::dtypeOf(product->getOperand(0)), ir::dtypeOf(matrix), rows);
  Value panels = supply(matrix, {side, interleaved}, [&](const GraphBuilder &build, Value plain) {
    return inPanels(build, side ? transformKernels(build, plain, side) : plain, interleaved);
  });
  OpBuilder builder(product);
  GraphBuilder build(builder, product->getLoc());
  Value view = fromPanels(build, panels, rows, shape.back());
  if (matrix != operand)
    view = build.view(Op::Broadcast, view, ir::shapeOf(operand));
  std::vector<Window> windows = windowsOf(ir::attrsOf(product));
  for (Window &window : windows)
    window.size = side ? side + 2 : window.size;
  Attrs attrs = attrsWith(windows, ir::shapeOf(product->getResult(0)));
  attrs.bits = side ? 0 : ir::kPackedMatrix;
  if (ir::dtypeOf(product->getOperand(0)) == DType::U8 && areBytesWithin(matrix, -64, 64))
    attrs.bits |= ir::kSmallBytes;
  product->getResult(0).replaceAllUsesWith(
      build(side ? Op::WinogradConv : *ir::primitiveOf(product), {product->getOperand(0), view}, attrs));
}

void useScaledPanels(Operation *product, PanelSupplier supply) {
  Attrs attrs = ir::attrsOf(product);
  attrs.bits = ir::kPackedMatrix;
  OpBuilder builder(product);
  GraphBuilder build(builder, product->getLoc());
  auto packed = [&](Value matrix, bool hasNibbles) {
    Value panels = supply(matrix, {.hasNibbles = hasNibbles}, [&](const GraphBuilder &ahead, Value plain) {
      return inPanels(ahead, hasNibbles ? inNibbles(ahead, plain) : plain, 1);
    });
    const Shape &shape = ir::shapeOf(matrix);
    if (!hasNibbles)
      return fromPanels(build, panels, shape[0], shape[1]);
    const Size pairs = floorDiv(shape[0], 2);
    Value bytes = build.view(Op::Reshape, fromPanels(build, panels, pairs, shape[1]), {pairs, 1, shape[1]});
    return build.view(Op::Reshape, build.view(Op::Broadcast, bytes, {pairs, 2, shape[1]}), shape);
  };
  Value integers = packed(product->getOperand(1), attrs.axes[0] == 4), scales = packed(product->getOperand(2), false);
  product->getResult(0).replaceAllUsesWith(build(Op::ScaledMatmul, {product->getOperand(0), integers, scales}, attrs));
}

} // namespace tj
