// A product of widened weights reads them as they are. If its first operand is 8 bits too, it sums integers, and the
// scales and the zero point move behind it.
#include "ops/Window.h"
#include "passes/Passes.h"
#include "passes/Target.h"
#include "passes/fusion/Indexing.h"
#include "passes/fusion/OpClasses.h"
#include "passes/graph/Dequantized.h"
#include "passes/graph/KnownValues.h"

using namespace mlir;

namespace tj {
namespace {

/// Of u8 by i8, no more fit in i32.
constexpr std::int64_t kMaxTerms = 1 << 16;
constexpr std::int64_t kLargestGroup = 256;
constexpr double kMostDecodedRows = 8;

class Narrower {
public:
  explicit Narrower(Operation *product)
      : product(product), builder(product), build(builder, product->getLoc()), type(ir::typeOf(product->getResult(0))),
        isConvolution(isa<ir::ConvOp>(product)), rowAxis(ir::typeOf(product->getOperand(1)).rank() - 2) {}

  /// What replaces the product, or null.
  Value run(bool isGpu, const ir::SizeEstimates &estimates);

private:
  Value inIntegers(const Dequantized &data, const Dequantized &weights);
  Value inGroups(const Dequantized &weights, std::int64_t bits);
  Value asReduction(const Dequantized &weights);
  Value multiply(Value data, Value weights, std::span<const Window> windows);
  Value withMargins(Value image, Value fill, std::vector<Window> &windows);
  /// These give what broadcasts to the result, or null if the value varies along a sum.
  Value forEachRow(Value value);
  Value forEachColumn(Value value);
  Value asInteger(Value zero);

  Value cast(Value value, DType dtype) { return build(Op::Cast, value, {.type = {dtype, {}}}); }
  Value spread(Value value, const Shape &shape) { return build.view(Op::Broadcast, value, shape); }
  /// A product of numbers and rows stays small, so that it can be computed ahead.
  Value times(Value ofRows, Value ofColumns) {
    const Shape &shape = ir::shapeOf(ofRows).empty() ? ir::shapeOf(ofColumns) : type.shape;
    return spread(build(Op::Mul, {spread(ofRows, shape), spread(ofColumns, shape)}), type.shape);
  }
  Value asColumns(Value row) { return isConvolution ? build.view(Op::Reshape, row, {type.shape.back()}) : row; }

  Operation *product;
  OpBuilder builder;
  GraphBuilder build;
  const TensorType type;
  const bool isConvolution;
  /// Of the weights.
  const int rowAxis;
};

Value Narrower::forEachRow(Value value) {
  const Shape &shape = ir::shapeOf(value);
  const int last = static_cast<int>(shape.size()) - 1;
  Value only = onlyElementOf(value, build);
  return only || isConvolution || !repeatsAlong(value, shape, last) ? only : firstAlong(value, last, build);
}

Value Narrower::forEachColumn(Value value) {
  return repeatsAlong(value, ir::shapeOf(value), rowAxis) ? asColumns(firstAlong(value, rowAxis, build)) : Value();
}

/// As i32, if it is known to be one of the 8-bit numbers, of either sign; else null.
Value Narrower::asInteger(Value zero) {
  if (std::optional<Scalar> constant = ir::constantOf(zero)) {
    const double number = constant->toDouble();
    return number == std::trunc(number) && std::abs(number) <= UINT8_MAX ? cast(zero, DType::I32) : Value();
  }
  std::optional<Dequantized> found = findDequantized(zero, build);
  return found && !found->zero && !found->scale && isInteger(ir::dtypeOf(found->steps)) ? cast(found->steps, DType::I32)
                                                                                        : Value();
}

Value Narrower::multiply(Value data, Value weights, std::span<const Window> windows) {
  return build(*ir::primitiveOf(product), {data, weights}, attrsWith(windows, type.shape));
}

/// A window reads 0 outside its image, and not the zero point. Gives the image itself if no window leaves it.
Value Narrower::withMargins(Value image, Value fill, std::vector<Window> &windows) {
  const Shape &extents = ir::shapeOf(image);
  Shape padded = extents;
  Attrs inner{.axes = std::vector<std::int64_t>(extents.size(), 1), .sizes = std::vector<Size>(extents.size(), 0)};
  for (auto [axis, window] : llvm::enumerate(windows)) {
    const Size start = max(window.before, 0), end = start + extents[axis + 1];
    window.before = window.before - start;
    const Size reach =
        (type.shape[axis + 1] - 1) * window.stride + (window.size - 1) * window.dilation + 1 - window.before;
    padded[axis + 1] = (end - reach).isKnownNonNegative() ? end : max(end, reach);
    inner.sizes[axis + 1] = start;
  }
  return padded == extents ? image : build(Op::UpdateSlice, {spread(fill, padded), image}, inner);
}

/// The kernels take unsigned data, so signed steps and their zero point are both raised by 128.
Value Narrower::inIntegers(const Dequantized &data, const Dequantized &weights) {
  const Size terms = ir::shapeOf(weights.steps)[rowAxis];
  Value rowScale = data.scale ? forEachRow(data.scale) : Value(),
        columnScale = weights.scale ? forEachColumn(weights.scale) : Value();
  Value given = data.zero ? forEachRow(data.zero) : build(Op::Constant, {}, {.type = {DType::I32, {}}});
  if (terms.constant() > kMaxTerms || !given || !rowScale != !data.scale || !columnScale != !weights.scale)
    return {};
  const bool isRaised = isSigned(ir::dtypeOf(data.steps));
  Value steps = cast(data.steps, DType::U8), whole = asInteger(given), zero = whole ? whole : given;
  if (isRaised) {
    steps = build(Op::Xor, {steps, build.constantLike(steps, 128)});
    zero = build(Op::Add, {zero, build.constantLike(zero, 128)});
  }
  const std::optional<Scalar> constant = ir::constantOf(given);
  const double raisedZero = constant ? constant->toDouble() + (isRaised ? 128 : 0) : -1;
  // A zero point outside the steps' range makes the terms up to twice as large, and a float's sum must not wrap.
  const std::optional<Dequantized> source = findDequantized(given, build);
  const bool fitsAByte = constant ? whole && raisedZero >= 0 && raisedZero <= UINT8_MAX
                                  : whole && source && ir::dtypeOf(source->steps) == ir::dtypeOf(data.steps);
  if (whole && !fitsAByte && type.dtype != DType::I32 && terms.constant() > kMaxTerms / 2)
    return {};
  std::vector<Window> windows = windowsOf(ir::attrsOf(product));
  if (isConvolution && raisedZero != 0) {
    Value padded = withMargins(steps, cast(zero, DType::U8), windows);
    if (padded != steps && !fitsAByte)
      return {};
    steps = padded;
  }

  Value sums = multiply(steps, weights.steps, windows);
  if (raisedZero != 0) {
    // An i32 that may be anything wraps as it would have in an integer product, but not in one of floats.
    const DType dtype = whole || type.dtype == DType::I32 ? DType::I32 : DType::F32;
    Shape row = ir::shapeOf(weights.steps);
    row[rowAxis] = 1;
    Value totals =
        build.view(Op::Reshape, build(Op::ReduceSum, cast(weights.steps, DType::I32), {.axes = {rowAxis}}), row);
    sums = build(Op::Sub, {cast(sums, dtype), times(cast(zero, dtype), cast(asColumns(totals), dtype))});
  }
  sums = cast(sums, type.dtype);
  if (rowScale && columnScale && ir::shapeOf(rowScale).empty())
    return build(Op::Mul, {sums, times(rowScale, columnScale)});
  for (Value scale : {rowScale, columnScale})
    sums = scale ? build(Op::Mul, {sums, spread(scale, type.shape)}) : sums;
  return sums;
}

Value Narrower::inGroups(const Dequantized &weights, std::int64_t bits) {
  const Shape &shape = ir::shapeOf(weights.steps);
  if (rowAxis != 0 || ir::dtypeOf(weights.steps) != DType::I8)
    return {};
  for (std::int64_t group = kLargestGroup; group > 0; group -= kGroupUnit) {
    const Shape grouped{shape[0].constant() / group, group, shape[1]};
    if (shape[0].constant() % group != 0 || !repeatsAlong(weights.scale, grouped, 1))
      continue;
    Value scales = firstAlong(build.view(Op::Reshape, weights.scale, grouped), 1, build);
    return build(Op::ScaledMatmul,
                 {product->getOperand(0), weights.steps, build.view(Op::Reshape, scales, {grouped[0], shape[1]})},
                 {.axes = {bits}});
  }
  return {};
}

/// A GPU's tiles take no narrow weights for floats. For the few rows of decoding, a reduction serves better anyway.
Value Narrower::asReduction(const Dequantized &weights) {
  Value data = product->getOperand(0);
  const Shape terms{type.shape[0], type.shape[1], ir::shapeOf(data)[1]};
  auto byColumns = [&](Value matrix) { return build(Op::Transpose, matrix, {.axes = {1, 0}}); };
  // They are stored ahead with each column in one run, and widened on each call.
  Value steps = build(Op::Again, build(Op::Again, byColumns(weights.steps), {.bits = 1}));
  Value factors = cast(steps, DType::F32), columnScale = weights.scale ? forEachColumn(weights.scale) : Value();
  if (weights.scale && !columnScale)
    factors = build(Op::Mul, {factors, byColumns(weights.scale)});
  Value rows = spread(build.view(Op::Reshape, data, {terms[0], 1, terms[2]}), terms);
  Value sums = build(Op::ReduceSum, build(Op::Mul, {rows, spread(factors, terms)}), {.axes = {2}});
  return columnScale ? build(Op::Mul, {sums, spread(columnScale, type.shape)}) : sums;
}

Value Narrower::run(bool isGpu, const ir::SizeEstimates &estimates) {
  std::optional<Dequantized> weights = findDequantized(product->getOperand(1), build);
  if (!weights)
    return {};
  if (ir::dtypeOf(weights->steps) == DType::U8) { // They serve only if they are signed ones, raised by 128.
    const std::optional<Scalar> zero = weights->zero ? ir::constantOf(belowViews(weights->zero)) : std::nullopt;
    if (!zero || zero->toDouble() != 128)
      return {};
    *weights = {
        cast(build(Op::Xor, {weights->steps, build.constantLike(weights->steps, 128)}), DType::I8), {}, weights->scale};
  }
  if (const std::optional<Scalar> zero = weights->zero ? ir::constantOf(belowViews(weights->zero)) : Scalar();
      !zero || zero->toDouble() != 0)
    return {};

  const std::optional<Dequantized> data = findDequantized(product->getOperand(0), build);
  if (data && isInteger(ir::dtypeOf(data->steps)) && isInteger(ir::dtypeOf(weights->steps)))
    if (Value sums = inIntegers(*data, *weights))
      return sums;
  if (type.dtype != DType::F32)
    return {};
  if (isGpu)
    return !isConvolution && estimates.of(type.shape[0]) <= kMostDecodedRows ? asReduction(*weights) : Value();
  const bool hasNibbles = areBytesWithin(weights->steps, -8, 7);
  Value columnScale = weights->scale ? forEachColumn(weights->scale) : Value();
  if (weights->scale && (hasNibbles || !columnScale))
    if (Value sums = inGroups(*weights, hasNibbles ? 4 : 8))
      return sums;
  // A convolution uses each weight so often that widening it every time would not pay.
  if (isConvolution || !columnScale != !weights->scale)
    return {};
  Value sums = multiply(product->getOperand(0), weights->steps, {});
  return columnScale ? build(Op::Mul, {sums, spread(columnScale, type.shape)}) : sums;
}

/// True if `tj-prepare-weights` will lay them out.
bool hasWeights(Operation *product, const KnownValues &known) {
  Value weights = product->getOperand(1);
  const Shape &shape = ir::shapeOf(weights);
  return known.lookup(weights) > 0 && !known.contains(product->getResult(0)) && elementCount(shape) != 0 &&
         (isa<ir::ConvOp>(product) || shape.size() == 2);
}

} // namespace

void narrowProducts(ModuleOp module, const PassOptions &options) {
  ir::GraphOp main = mainWithWeights(module);
  auto widens = [](ir::CastOp op) {
    return byteWidth(ir::dtypeOf(op->getOperand(0))) < 4 ? WalkResult::interrupt() : WalkResult::advance();
  };
  if (!main || !main.walk(widens).wasInterrupted())
    return;
  const KnownValues known = findKnownValues(main);
  SmallVector<Operation *> products = unfusedPrimitives(main);
  llvm::erase_if(products, [&](Operation *op) {
    return !isa<ir::MatmulOp, ir::ConvOp>(op) || hasPackedOperand(op) || !suitsTiles(op) || !hasWeights(op, known);
  });
  const bool isGpu = Target::lookUp(options.target).isGpu;
  const ir::SizeEstimates estimates(module);
  for (Operation *product : products)
    if (Value narrow = Narrower(product).run(isGpu, estimates))
      product->getResult(0).replaceAllUsesWith(narrow);
  simplify(module, options); // It also drops what was built in vain, and lets products share their weights again.
}

} // namespace tj
