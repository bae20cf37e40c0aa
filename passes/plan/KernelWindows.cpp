// The part of KernelBuilder that writes convolution and pooling. A tap that may lie in a margin is a conditional load.
#include "ops/Error.h"
#include "ops/Evaluate.h"
#include "passes/plan/KernelBuilder.h"

using namespace mlir;

namespace tj {

/// Up to this many taps are written out, since a loop's step would cost as much as a tap.
constexpr std::int64_t kMaxUnrolledTaps = 9;
/// Fewer channels leave much of a vector empty.
constexpr std::int64_t kShortRun = 32;

static Size placeOfTap(const Window &window, const Size &place, const Size &tap) {
  return place * window.stride + tap * window.dilation - window.before;
}

static Shape tapShapeOf(ArrayRef<Window> windows) {
  Shape shape;
  for (const Window &window : windows)
    shape.emplace_back(window.size);
  return shape;
}

void KernelBuilder::requireWithin(const Size &place, const Size &extent, const Window &window, const Size &places,
                                  const Size &tap, std::int64_t unit) {
  const bool isKnown = tap.isConstant();
  if (!placeOfTap(window, 0, isKnown ? tap : 0).isKnownNonNegative())
    requireNonNegative(place);
  if (!(extent - 1 - placeOfTap(window, places - 1, isKnown ? tap : window.size - 1)).isKnownNonNegative())
    requireNonNegative(extent * unit - 1 - place);
}

Value KernelBuilder::slide(Operation *op, const Index &index) {
  const std::vector<Window> windows = windowsOf(ir::attrsOf(op));
  const bool isConvolution = isa<ir::ConvOp>(op);
  const Op combiner = isa<ir::WindowMaxOp>(op) ? Op::Max : Op::Add;
  const DType dtype = workingTypeOf(ir::dtypeOf(op->getResult(0)));
  Value source = op->getOperand(0);
  auto make = [&](Op primitive, ValueRange operands) {
    return ir::createPrimitive(builder, op->getLoc(), primitive, operands);
  };

  const Shape tapShape = tapShapeOf(windows);
  ArrayRef<Size> unrolled = tapShape;
  while (elementCount(unrolled).constant() > kMaxUnrolledTaps)
    unrolled = unrolled.drop_front();
  const Index looped = space.spanning(ArrayRef(tapShape).drop_back(unrolled.size()), IndexSet::in(index));
  IndexSet reduced = IndexSet::in(looped);

  Index place = index, inKernel;
  Size inputs;
  if (isConvolution) {
    const Shape &kernels = ir::shapeOf(op->getOperand(1));
    inputs = floorDiv(kernels[1], countTaps(windows));
    const Index output = space.operandOfReshape({kernels[0], kernels[2]}, {kernels[0] * kernels[2]}, {index.back()});
    inKernel = {output[0], space.spanning(inputs, IndexSet::in(index) | reduced)[0], output[1]};
    reduced |= IndexSet::in(inKernel[1]);
    place.back() = output[0] * inputs + inKernel[1];
  }

  Value total;
  for (std::int64_t step = 0; step < elementCount(unrolled).constant(); ++step) {
    Index taps = looped;
    llvm::append_range(taps, space.operandOfReshape(unrolled, {elementCount(unrolled)}, {step}));
    for (auto [axis, window, tap] : llvm::enumerate(windows, taps)) {
      const std::size_t at = axis + isConvolution;
      place[at] = placeOfTap(window, index[at], tap);
      requireWithin(place[at], ir::shapeOf(source)[at], window, ir::shapeOf(op->getResult(0))[at], tap);
    }
    Value value = cast(op->getLoc(), element(source, place), dtype);
    if (Value isInside = std::exchange(inRange, {}); isInside && combiner == Op::Max)
      value = make(Op::Select,
                   {isInside, value, ir::createConstant(builder, op->getLoc(), identityOf(Op::Max, dtype), {})});
    if (!isConvolution) {
      total = total ? make(combiner, {total, value}) : value;
      continue;
    }
    const Size row = addressOf(taps, denseStrides(tapShape)) * inputs + inKernel[1];
    Value weight = cast(op->getLoc(), element(op->getOperand(1), {inKernel[0], row, inKernel[2]}), dtype);
    if (total && isFloat(dtype))
      total = make(Op::Fma, {value, weight, total});
    else
      total = total ? make(Op::Add, {total, make(Op::Mul, {value, weight})}) : make(Op::Mul, {value, weight});
  }
  return reduce(op, combiner, total, reduced, /*fused=*/false);
}

KernelBuilder::WindowElement KernelBuilder::loadWindow(Value image, ArrayRef<Window> windows, const Shape &pixels,
                                                       Index place, const Size &group, std::int64_t inputs,
                                                       bool mayJoinTaps) {
  const Shape &extents = ir::shapeOf(image);
  // The taps along the last axis may follow each other in memory, and then make one run.
  const std::vector<Size> strides = placementOf(image).strides;
  const bool joinsTaps = mayJoinTaps && inputs < kShortRun && windows.back().size > 1 && windows.back().dilation == 1 &&
                         strides.end()[-2] == strides.back() * inputs;
  Shape tapShape = tapShapeOf(windows);
  const Size run = joinsTaps ? std::exchange(tapShape.back(), 1) * inputs : inputs;

  const Size tap = addProductIndex(elementCount(tapShape)), inRun = addProductIndex(run);
  const Size usedTap = elementCount(tapShape) == 1 ? 0 : tap;

  const Index taps = space.operandOfReshape(tapShape, {elementCount(tapShape)}, {usedTap});
  for (auto [axis, window] : llvm::enumerate(windows)) {
    Size &along = place[axis + 1];
    along = placeOfTap(window, along, taps[axis]);
    if (joinsTaps && axis + 1 == windows.size())
      requireWithin(along * inputs + inRun, extents[axis + 1], window, pixels[axis + 1], inRun, inputs);
    else
      requireWithin(along, extents[axis + 1], window, pixels[axis + 1], taps[axis]);
  }
  place.push_back(group * inputs + inRun);
  Value lhs = load(image, place);
  inRange = {};
  return {lhs, usedTap * run + inRun, usedTap == 0};
}

Value KernelBuilder::convolution(Operation *op, const Index &index) {
  const bool isWinograd = isa<ir::WinogradConvOp>(op);
  if (!beginContraction(op, index)) {
    if (isWinograd)
      throw Error(ErrorKind::Value, "a fusion must read each element of a winograd_conv exactly once");
    return slide(op, index);
  }
  Value image = op->getOperand(0), kernels = op->getOperand(1);
  const Shape &extents = ir::shapeOf(image), pixels = ArrayRef(ir::shapeOf(op->getResult(0))).drop_back();
  const Size groups = ir::shapeOf(kernels)[0], outputs = ir::shapeOf(kernels)[2];
  const std::int64_t inputs = floorDiv(extents.back(), groups).constant();
  const std::vector<Window> windows = windowsOf(ir::attrsOf(op));

  Index place;
  Size group;
  if (isWinograd) {
    for (const Size &extent : pixels)
      place.push_back(addProductIndex(extent));
  } else {
    group = groups == 1 ? 0 : addProductIndex(groups);
    place = space.operandOfReshape(pixels, {elementCount(pixels)}, {addProductIndex(elementCount(pixels))});
  }
  const Size column = addProductIndex(outputs);
  productOffset = (addressOf(place, denseStrides(pixels)) * groups + group) * outputs + column;
  const auto [lhs, row, hasOneTap] =
      loadWindow(image, windows, pixels, place, group, inputs, !isWinograd && groups == 1);
  Value rhs = element(kernels, {group, row, column});

  // Where each window is one pixel, and these are evenly spaced, it is a plain matmul.
  const bool isPlain = hasOneTap && isMatrix(lhs);
  if (isPlain)
    contractionIndices.erase(contractionIndices.end() - 2);
  plan::ContractOp product = contract(op, lhs, rhs);
  product.setWindows(!isPlain);
  if (!isPlain && !hasPackedOperand(op) && placementOf(image).strides == denseStrides(extents))
    for (auto [axis, window] : llvm::enumerate(windows))
      windowAxes.insert(windowAxes.end(), {extents[axis + 1], pixels[axis + 1], window.size, window.stride,
                                           window.dilation, window.before});
  if (isWinograd)
    product.setWinograd(windows[0].size - 2);
  return cast(op->getLoc(), product, ir::dtypeOf(op->getResult(0)));
}

Value KernelBuilder::kernelGradient(Operation *op, const Index &index) {
  constexpr int kSquareSide = 4;
  Value image = op->getOperand(0), gradient = op->getOperand(1);
  const Shape &shape = ir::shapeOf(op->getResult(0)), pixels = ArrayRef(ir::shapeOf(gradient)).drop_back();
  std::vector<Window> windows = windowsOf(ir::attrsOf(op));
  if (windows.size() != 2 || ir::shapeOf(gradient).back() != shape[2] || !beginContraction(op, index))
    throw Error(ErrorKind::Value, "a fusion must read each element of a conv_gradient once, of one group and two axes");
  Index own, place;
  for (const Size &extent : shape)
    own.push_back(addProductIndex(extent));
  productOffset = addressOf(own, denseStrides(shape));
  for (const Size &extent : pixels)
    place.push_back(addProductIndex(extent));
  const bool isWinograd = ir::attrsOf(op).bits != 0;
  for (Window &window : windows)
    window.size = isWinograd ? kSquareSide + 2 : window.size;
  Value lhs = loadWindow(image, windows, pixels, place, 0, ir::shapeOf(image).back().constant(), !isWinograd).value;
  place.push_back(own.back());
  plan::ContractOp product = contract(op, lhs, load(gradient, place));
  product.setWindows(true);
  product.setOverPixels(true);
  if (isWinograd)
    product.setWinograd(kSquareSide);
  return cast(op->getLoc(), product, ir::dtypeOf(image));
}

} // namespace tj
