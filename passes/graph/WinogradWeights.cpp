#include "passes/graph/WinogradWeights.h"

#include "ops/Window.h"
#include "passes/Winograd.h"

using namespace mlir;

namespace tj {

int chooseWinogradSide(Operation *convolution, const ir::SizeEstimates &estimates) {
  // In multiply-adds: fetching a weight from memory, and transforming one element in either direction.
  constexpr double kFetch = 10, kTransform = 14;
  const std::vector<Window> windows = windowsOf(ir::attrsOf(convolution));
  const auto &[dtype, shape] = ir::typeOf(convolution->getResult(0));
  const std::int64_t inputs = ir::shapeOf(convolution->getOperand(0)).back().constant();
  const std::int64_t outputs = shape.back().constant();
  if (ir::shapeOf(convolution->getOperand(1))[0] != 1 || std::min(inputs, outputs) < kPanelColumns ||
      !suitsWinograd(dtype, windows, inWholePanels(inputs), inWholePanels(outputs)))
    return 0;
  auto squares = [&](int side) { return estimates.of(shape[0] * ceilDiv(shape[1], side) * ceilDiv(shape[2], side)); };
  const double overhead = 1 + kTransform * static_cast<double>(inWholePanels(inputs) + inWholePanels(outputs)) /
                                  static_cast<double>(inputs * inWholePanels(outputs));
  std::pair best(kWinogradTaps * kWinogradTaps * (squares(1) + kFetch), 0);
  for (int side : {2, 4})
    best = std::min(best, {(side + 2) * (side + 2) * (squares(side) * overhead + kFetch), side});
  return best.second;
}

static Value buildMatrix(const GraphBuilder &build, const std::vector<double> &entries) {
  Value places = build(Op::Iota, {}, {.type = {DType::F64, {std::ssize(entries)}}, .axes = {0}});
  Value matrix = build.constantLike(places, 0);
  for (auto [place, entry] : llvm::enumerate(entries)) {
    Value isHere = build(Op::Eq, {places, build.constantLike(places, static_cast<double>(place))});
    matrix = build(Op::Select, {isHere, build.constantLike(places, entry), matrix});
  }
  return matrix;
}

Value transformKernels(const GraphBuilder &build, Value kernels, int side) {
  const std::int64_t points = side + 2, taps = std::int64_t{kWinogradTaps} * kWinogradTaps;
  Value matrix = buildMatrix(build, evaluationMatrix(side));
  auto spread = [&](Shape shape) {
    return build.view(Op::Broadcast, build.view(Op::Reshape, matrix, std::move(shape)),
                      {points, points, kWinogradTaps, kWinogradTaps});
  };
  Value both = build(Op::Mul, {spread({points, 1, kWinogradTaps, 1}), spread({1, points, 1, kWinogradTaps})});
  both = build.view(Op::Reshape, build(Op::Cast, both, {.type = {DType::F32, {}}}), {points * points, taps});
  const Size inputs = floorDiv(ir::shapeOf(kernels)[1], taps), outputs = ir::shapeOf(kernels)[2];
  Value product = build(Op::Matmul, {both, build.view(Op::Reshape, kernels, {taps, inputs * outputs})});
  return build.view(Op::Reshape, product, {1, points * points * inputs, outputs});
}

} // namespace tj
