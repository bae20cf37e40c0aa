// The gradient of a convolution's kernels has a small result and very long sums, so chunks of images are summed apart.
// A CPU has a kernel for the usual kind. Any other becomes products of the taps, which are slices of a padded image.
#include "ops/Window.h"
#include "passes/Passes.h"
#include "passes/Target.h"
#include "passes/graph/WinogradWeights.h"

using namespace mlir;

namespace tj {
namespace {

class GradientLowering {
public:
  GradientLowering(Operation *op, const ir::SizeEstimates &estimates)
      : builder(op), build(builder, op->getLoc()), estimates(estimates), image(op->getOperand(0)),
        gradient(op->getOperand(1)), windows(windowsOf(ir::attrsOf(op))), result(ir::shapeOf(op->getResult(0))),
        places(ArrayRef(ir::shapeOf(gradient)).drop_back()), inputs(floorDiv(result[1], countTaps(windows))) {}

  Value run(const PassOptions &options);

private:
  std::int64_t chunksWanted() const;
  std::vector<Value> taps() const;
  Value sumOf(Value value, std::size_t axes) const;
  Value inOneKernel(bool mayTransform) const;
  Value byDepth() const;
  Value asProduct() const;

  OpBuilder builder;
  const GraphBuilder build;
  const ir::SizeEstimates &estimates;
  Value image, gradient;
  const std::vector<Window> windows;
  /// [G, taps * I, O], and [N, places...].
  const Shape result, places;
  const Size inputs;
};

/// Enough tasks for some cores, while the chunks' results stay few beside what they sum.
std::int64_t GradientLowering::chunksWanted() const {
  constexpr double kTasks = 8, kChannelPairsInTask = 64 * 64, kLeastPixels = 512;
  const double tasks = std::max(estimates.of(result[0] * inputs * result[2]) / kChannelPairsInTask, 1.0);
  const double wanted =
      std::min({kTasks / tasks, estimates.of(places[0]), estimates.of(elementCount(places)) / kLeastPixels});
  return static_cast<std::int64_t>(llvm::bit_floor(static_cast<unsigned>(std::max(wanted, 1.0))));
}

/// For each tap, what it meets at every place.
std::vector<Value> GradientLowering::taps() const {
  const TensorType &type = ir::typeOf(image);
  Attrs inner{.axes = std::vector<std::int64_t>(type.rank(), 1), .sizes = Shape(type.rank(), 0)}, first = inner;
  TensorType padded = first.type = type;
  for (auto [index, window] : llvm::enumerate(windows)) {
    const std::size_t axis = index + 1;
    inner.sizes[axis] = max(window.before, 0);
    first.sizes[axis] = inner.sizes[axis] - window.before;
    first.axes[axis] = window.stride;
    first.type.shape[axis] = places[axis];
    const Size end = first.sizes[axis] + (places[axis] - 1) * window.stride + (window.size - 1) * window.dilation + 1;
    padded.shape[axis] = max(inner.sizes[axis] + type.shape[axis], end);
  }
  Value whole =
      padded == type ? image : build(Op::UpdateSlice, {build(Op::Constant, {}, {.type = padded}), image}, inner);
  std::vector<Value> slices;
  for (std::int64_t tap = 0; tap < countTaps(windows); ++tap) {
    Attrs slice = first;
    std::int64_t rest = tap;
    for (std::size_t index = windows.size(); index-- > 0; rest /= windows[index].size)
      slice.sizes[index + 1] = slice.sizes[index + 1] + rest % windows[index].size * windows[index].dilation;
    slices.push_back(slice.type == padded ? whole : build(Op::Slice, whole, slice));
  }
  return slices;
}

/// Over the first axes.
Value GradientLowering::sumOf(Value value, std::size_t axes) const {
  const auto leading = llvm::seq(static_cast<std::int64_t>(axes));
  return build(Op::ReduceSum, value, {.axes = {leading.begin(), leading.end()}});
}

Value GradientLowering::inOneKernel(bool mayTransform) const {
  Attrs attrs = attrsWith(windows, {chunksWanted(), result[1], result[2]});
  attrs.bits = mayTransform && suitsWinograd(ir::dtypeOf(image), windows, inputs, result[2]) &&
               std::min(estimates.of(places[1]), estimates.of(places[2])) > 2;
  return sumOf(build(Op::ConvGradient, {image, gradient}, attrs), 1);
}

Value GradientLowering::byDepth() const {
  const DType dtype = ir::dtypeOf(image), wide = workingTypeOf(dtype);
  auto as = [&](Value value, DType wanted) {
    return ir::dtypeOf(value) == wanted ? value : build(Op::Cast, value, {.type = {wanted, {}}});
  };
  std::vector<Value> sums = taps();
  for (Value &tap : sums)
    tap = build.view(Op::Reshape, sumOf(build(Op::Mul, {as(tap, wide), as(gradient, wide)}), places.size()),
                     {result[0], 1});
  return as(build(Op::Concat, sums, {.axes = {1}}), dtype);
}

Value GradientLowering::asProduct() const {
  const std::int64_t chunks = exactDiv(places[0], chunksWanted()) ? chunksWanted() : 1;
  const Size pixels = floorDiv(places[0], chunks) * elementCount(ArrayRef(places).drop_front());
  std::vector<Value> columns = taps();
  Shape grouped = places;
  grouped.insert(grouped.end(), {result[0], inputs});
  for (Value &tap : columns)
    tap = build.view(Op::Reshape, tap, grouped);
  Value joined = columns.size() == 1 ? columns[0] : build(Op::Concat, columns, {.axes = {std::ssize(grouped) - 1}});
  Value left = build(Op::Transpose, build.view(Op::Reshape, joined, {chunks, pixels, result[0], result[1]}),
                     {.axes = {0, 2, 3, 1}});
  Value right = build(Op::Transpose, build.view(Op::Reshape, gradient, {chunks, pixels, result[0], result[2]}),
                      {.axes = {0, 2, 1, 3}});
  return sumOf(build(Op::Matmul, {left, right}), 1);
}

Value GradientLowering::run(const PassOptions &options) {
  const bool isMatmul = llvm::all_of(windows, [](const Window &window) { return window == Window(); });
  if (elementCount(result) == 0 || elementCount(places) == 0)
    return build(Op::Constant, {}, {.type = {ir::dtypeOf(image), result}});
  if (!Target::lookUp(options.target).isGpu && windows.size() == 2 && result[0] == 1 && !isMatmul)
    return build.view(Op::Reshape, inOneKernel(options.level >= 2 && !options.strictMath), result);
  return build.view(Op::Reshape, inputs == 1 && result[2] == 1 ? byDepth() : asProduct(), result);
}

} // namespace

void lowerConvGradients(ModuleOp module, const PassOptions &options) {
  std::optional<ir::SizeEstimates> estimates;
  for (Operation *op : unfusedPrimitives(module)) {
    // One in chunks has been through here.
    if (!isa<ir::ConvGradientOp>(op) || llvm::any_of(op->getUsers(), llvm::IsaPred<ir::ReduceSumOp>))
      continue;
    if (!estimates)
      estimates.emplace(module);
    op->getResult(0).replaceAllUsesWith(GradientLowering(op, *estimates).run(options));
    op->erase();
  }
}

} // namespace tj
