// inferType(): one rule for each kind of primitive.
#include "ops/Error.h"
#include "ops/Window.h"

#include <algorithm>

namespace tj {
namespace {

class ShapeRule {
public:
  ShapeRule(Op op, std::span<const TensorType *const> operands, const Attrs &attrs)
      : op(op), info(infoOf(op)), operands(operands), attrs(attrs) {}

  TensorType apply() const;

private:
  [[noreturn]] void fail(const std::string &problem, ErrorKind kind = ErrorKind::Value) const;
  void expect(bool condition, const char *problem, ErrorKind kind = ErrorKind::Value) const {
    if (!condition)
      fail(problem, kind);
  }
  const TensorType &operand(std::size_t i) const { return *operands[i]; }
  /// The declared shape, with the first operand's dtype.
  TensorType declared() const { return {operand(0).dtype, attrs.type.shape}; }
  std::int64_t onlyAxis(int rank) const;
  void checkWindow(const Shape &whole, const Shape &window) const;

  TensorType pointwise() const;
  TensorType source() const;
  TensorType transpose() const;
  TensorType broadcast() const;
  TensorType reduce() const;
  DType typeOfProduct() const;
  TensorType matmul() const;
  TensorType scaledMatmul() const;
  TensorType slide() const;
  TensorType gather(std::span<const TensorType *const> indices) const;
  TensorType scan() const;
  TensorType scatter() const;
  TensorType routine() const;
  TensorType concat() const;
  TensorType other() const;

  Op op;
  const OpInfo &info;
  std::span<const TensorType *const> operands;
  const Attrs &attrs;
};

void ShapeRule::fail(const std::string &problem, ErrorKind kind) const {
  std::string message = std::string(info.mnemonic) + ": " + problem;
  for (std::size_t i = 0; i < operands.size(); ++i)
    message += (i == 0 ? ": " : i + 1 == operands.size() ? " and " : ", ") + operand(i).str();
  if (info.kind == OpKind::View && op != Op::Transpose)
    message += " to " + declared().str();
  throw Error(kind, message);
}

std::int64_t ShapeRule::onlyAxis(int rank) const {
  expect(attrs.axes.size() == 1 && attrs.axes[0] >= 0 && attrs.axes[0] < rank, "needs one axis within the rank");
  return attrs.axes[0];
}

void ShapeRule::checkWindow(const Shape &whole, const Shape &window) const {
  std::size_t rank = whole.size();
  expect(window.size() == rank && attrs.sizes.size() == rank && attrs.axes.size() == rank,
         "needs a start, a step and a size for each axis");
  expect(std::ranges::count(attrs.axes, 0) == 0, "a step is zero");
  if (std::ranges::count(window, Size(0)) > 0)
    return;
  for (std::size_t i = 0; i < rank; ++i) {
    // A loop over an empty axis takes a row of it, in a body that never runs.
    if (!window[i].isConstant() || (whole[i] == 0 && !attrs.sizes[i].isConstant()))
      continue;
    for (const Size &place : {attrs.sizes[i], attrs.sizes[i] + (window[i] - 1) * attrs.axes[i]})
      if ((-place - 1).isKnownNonNegative() || (place - whole[i]).isKnownNonNegative())
        fail("index " + place.str() + " is out of range for axis " + std::to_string(i), ErrorKind::Index);
  }
}

TensorType ShapeRule::pointwise() const {
  const TensorType &data = *operands.back();
  for (std::size_t i = 0; i < operands.size(); ++i) {
    expect(operand(i).shape == data.shape, "shapes differ");
    if (op == Op::Select && i == 0)
      expect(operand(i).dtype == DType::Bool, "the condition is not bool", ErrorKind::Type);
    else
      expect(operand(i).dtype == data.dtype, "dtypes differ", ErrorKind::Type);
  }
  if (info.kind == OpKind::Compare)
    return {DType::Bool, data.shape};
  if (op == Op::Cast) {
    expect(!isComplex(data.dtype) || isComplex(attrs.type.dtype) || attrs.type.dtype == DType::Bool,
           "the imaginary part would be lost; take `.real` or `abs` first", ErrorKind::Type);
    return {attrs.type.dtype, data.shape};
  }
  if (op == Op::Complex) {
    expect(!isHalf(data.dtype), "the parts must be f32 or f64", ErrorKind::Type);
    return {complexOf(data.dtype), data.shape};
  }
  expect(!isAboutComplexParts(op) || isComplex(data.dtype), "the operand is not complex", ErrorKind::Type);
  return {op == Op::Abs || isAboutComplexParts(op) ? realOf(data.dtype) : data.dtype, data.shape};
}

TensorType ShapeRule::source() const {
  if (op == Op::Iota)
    onlyAxis(attrs.type.rank());
  expect(op != Op::SizeValue || attrs.sizes.size() == 1, "needs one size");
  return attrs.type;
}

TensorType ShapeRule::transpose() const {
  const TensorType &input = operand(0);
  expect(attrs.axes.size() == input.shape.size(), "the axes are not a permutation");
  TensorType result{input.dtype, {}};
  for (std::int64_t axis : attrs.axes) {
    expect(axis >= 0 && axis < input.rank() && std::ranges::count(attrs.axes, axis) == 1,
           "the axes are not a permutation");
    result.shape.push_back(input.shape[axis]);
  }
  return result;
}

TensorType ShapeRule::broadcast() const {
  const Shape &from = operand(0).shape, &to = attrs.type.shape;
  expect(from.size() <= to.size(), "cannot drop axes");
  for (std::size_t i = 0; i < from.size(); ++i)
    expect(from[i] == 1 || from[i] == to[to.size() - from.size() + i], "only an axis of size 1 can grow");
  return declared();
}

TensorType ShapeRule::reduce() const {
  TensorType result{operand(0).dtype, {}};
  std::size_t next = 0;
  for (int axis = 0; axis < operand(0).rank(); ++axis) {
    if (next < attrs.axes.size() && attrs.axes[next] == axis)
      ++next;
    else
      result.shape.push_back(operand(0).shape[axis]);
  }
  expect(next == attrs.axes.size(), "the axes must ascend within the rank");
  if (findsPlace(op)) {
    result.dtype = attrs.type.dtype;
    expect(result.dtype == DType::I32 || result.dtype == DType::I64, "a place must be i32 or i64", ErrorKind::Type);
  }
  return result;
}

DType ShapeRule::typeOfProduct() const {
  const DType lhs = operand(0).dtype, rhs = operand(1).dtype;
  const std::optional<DType> dtype = productType(lhs, rhs);
  if (!dtype || (lhs != rhs && op != Op::Matmul && op != Op::ScaledMatmul && op != Op::Conv))
    fail("dtypes differ", ErrorKind::Type);
  return *dtype;
}

TensorType ShapeRule::matmul() const {
  const TensorType &a = operand(0), &b = operand(1);
  int rank = a.rank();
  expect(rank >= 2 && b.rank() == rank, "needs operands of one rank, at least 2");
  expect(a.shape[rank - 1] == b.shape[rank - 2], "inner sizes differ");
  expect(std::equal(a.shape.begin(), a.shape.end() - 2, b.shape.begin()), "batch sizes differ");
  TensorType result{typeOfProduct(), a.shape};
  result.shape.back() = b.shape.back();
  return result;
}

TensorType ShapeRule::scaledMatmul() const {
  const TensorType &integers = operand(1), &scales = operand(2);
  expect(operand(0).dtype == DType::F32 && integers.dtype == DType::I8 && scales.dtype == DType::F32,
         "needs f32, i8 and f32", ErrorKind::Type);
  expect(attrs.axes.size() == 1 && (attrs.axes[0] == 4 || attrs.axes[0] == 8), "needs 4 or 8 bits");
  expect(integers.rank() == 2 && scales.rank() == 2 && isStatic(integers.shape) && isStatic(scales.shape) &&
             scales.shape[0] != 0 && integers.shape[0] != 0 && scales.shape[1] == integers.shape[1] &&
             integers.shape[0].constant() % (scales.shape[0].constant() * kGroupUnit) == 0,
         "needs a scale for each column in each group of a multiple of 32 rows");
  return matmul();
}

TensorType ShapeRule::slide() const {
  const Shape &from = operand(0).shape, &to = attrs.type.shape;
  const std::size_t numWindows = attrs.sizes.size();
  expect(attrs.axes.size() == 3 * numWindows && numWindows + (isConvolution(op) ? 2 : 0) == from.size() &&
             (op == Op::ConvGradient ? operand(1).shape : to).size() == from.size() &&
             std::ranges::all_of(attrs.axes, [](std::int64_t each) { return each > 0; }),
         "needs a margin and a positive size, stride and dilation for each axis of space");
  if (!isConvolution(op))
    return declared();
  const Shape &kernels = op == Op::ConvGradient ? to : operand(1).shape,
              &pixels = op == Op::ConvGradient ? operand(1).shape : to;
  expect(numWindows > 0 && kernels.size() == 3 && isStatic(kernels) && kernels[0] != 0 && from.back().isConstant(),
         "needs an axis of space, and constant numbers of groups and channels");
  const std::vector<Window> windows = windowsOf(attrs);
  const std::optional<Size> inputs = exactDiv(kernels[1], countTaps(windows));
  const Size groups = op == Op::ConvGradient && from.back() == inputs ? 1 : kernels[0];
  expect(inputs && from.back() == groups * *inputs && pixels.back() == groups * kernels[2] && pixels[0] == from[0],
         "the batch or the channels differ");
  if (op == Op::ConvGradient && attrs.bits)
    expect(groups == 1 && suitsWinograd(operand(0).dtype, windows, from.back(), pixels.back()),
           "needs f32, 3 x 3 neighbouring taps, one group, and channels in whole panels");
  if (op == Op::WinogradConv)
    expect(operand(0).dtype == DType::F32 && numWindows == 2 && windows[0].size == windows[1].size &&
               (windows[0].size == 4 || windows[0].size == 6) && kernels[0] == 1 && from.back().isConstant() &&
               to.back().isConstant(),
           "needs f32, squares of 4 or 6 taps a side, one group, and constant channels");
  return {typeOfProduct(), to};
}

TensorType ShapeRule::gather(std::span<const TensorType *const> indices) const {
  auto numIndices = static_cast<int>(indices.size());
  expect(numIndices >= 1 && numIndices <= operand(0).rank(), "needs from one index to one for each axis",
         ErrorKind::Index);
  for (const TensorType *index : indices) {
    expect(isInteger(index->dtype), "an index is not an integer", ErrorKind::Index);
    expect(index->shape == operand(1).shape, "the indices' shapes differ", ErrorKind::Index);
  }
  TensorType result{operand(0).dtype, operand(1).shape};
  result.shape.insert(result.shape.end(), operand(0).shape.begin() + numIndices, operand(0).shape.end());
  return result;
}

TensorType ShapeRule::scan() const {
  onlyAxis(operand(0).rank());
  return operand(0);
}

TensorType ShapeRule::scatter() const {
  expect(operands.size() >= 3, "needs a tensor, indices and values");
  expect(operand(0).dtype == operands.back()->dtype, "dtypes differ", ErrorKind::Type);
  expect(gather(operands.subspan(1, operands.size() - 2)) == *operands.back(), "needs one value for each place");
  return operand(0);
}

TensorType ShapeRule::routine() const {
  const TensorType &first = operand(0), &last = *operands.back();
  if (op == Op::Compact) {
    expect(first.dtype == DType::Bool && first.rank() == 1 && attrs.type.rank() == 1,
           "needs a 1-d bool mask and a 1-d result");
    return {DType::I64, attrs.type.shape};
  }
  expect(first.dtype == last.dtype, "dtypes differ", ErrorKind::Type);
  expect((isInteger(first.dtype) || isFloat(first.dtype)) && byteWidth(first.dtype) >= 4,
         "needs real numbers of 32 or 64 bits", ErrorKind::Type);
  if (op == Op::SearchSorted) {
    expect(first.rank() == 1, "needs a 1-d table");
    return {DType::I64, last.shape};
  }
  if (op == Op::Nms) {
    expect(first.rank() == 2 && first.shape[1] == 4 && last.rank() == 0 && attrs.sizes.size() == 1,
           "needs [N, 4] boxes, a 0-d threshold and a limit");
    return {DType::Bool, {first.shape[0]}};
  }
  const Shape &shape = attrs.type.shape;
  expect(first.rank() > 0 && shape.size() == first.shape.size() &&
             std::equal(shape.begin(), shape.end() - 1, first.shape.begin()) &&
             !(shape.back() - first.shape.back() - 1).isKnownNonNegative(),
         "gives a part of each row");
  return {op == Op::Sort ? first.dtype : DType::I64, shape};
}

TensorType ShapeRule::concat() const {
  TensorType result = operand(0);
  std::int64_t axis = onlyAxis(result.rank());
  for (const TensorType *part : operands.subspan(1)) {
    expect(part->dtype == result.dtype, "dtypes differ", ErrorKind::Type);
    expect(part->rank() == result.rank(), "ranks differ");
    for (int i = 0; i < result.rank(); ++i)
      expect(i == axis || part->shape[i] == result.shape[i], "sizes differ off the joined axis");
    result.shape[axis] = result.shape[axis] + part->shape[axis];
  }
  return result;
}

TensorType ShapeRule::other() const {
  switch (op) {
  case Op::Reshape:
    expect(elementCount(operand(0).shape) == elementCount(attrs.type.shape) || !isStatic(operand(0).shape) ||
               !isStatic(attrs.type.shape),
           "the number of elements changes");
    return declared();
  case Op::Transpose:
    return transpose();
  case Op::Broadcast:
    return broadcast();
  case Op::Slice:
    checkWindow(operand(0).shape, attrs.type.shape);
    return declared();
  case Op::Matmul:
  case Op::Attend:
    return matmul();
  case Op::ScaledMatmul:
    return scaledMatmul();
  case Op::Conv:
  case Op::WinogradConv:
  case Op::ConvGradient:
  case Op::WindowSum:
  case Op::WindowMax:
    return slide();
  case Op::Gather:
    return gather(operands.subspan(1));
  case Op::Concat:
    return concat();
  case Op::UpdateSlice:
    expect(operand(0).dtype == operand(1).dtype, "dtypes differ", ErrorKind::Type);
    checkWindow(operand(0).shape, operand(1).shape);
    return operand(0);
  case Op::BindSize:
    expect(operand(0) == TensorType{DType::I64, {}}, "needs a 0-d i64 tensor", ErrorKind::Type);
    expect(attrs.sizes.size() == 1 && attrs.sizes[0].asSymbol(), "needs one symbol");
    return {DType::Bool, {}};
  case Op::Assert:
    expect(operand(0) == TensorType{DType::Bool, {}}, "needs one bool", ErrorKind::Type);
    expect(attrs.bits <= static_cast<std::uint64_t>(Assertion::Overflow), "unknown kind of error");
    return operand(0);
  case Op::Require:
    expect(attrs.sizes.size() == 2, "needs two sizes");
    onlyAxis(static_cast<int>(Relation::LessEqual) + 1);
    return {DType::Bool, {}};
  default:
    fail("is not a primitive", ErrorKind::Internal);
  }
}

TensorType ShapeRule::apply() const {
  expect(info.numOperands < 0 ? !operands.empty() : static_cast<int>(operands.size()) == info.numOperands,
         "wrong number of operands");
  expect(op == Op::Require || accepts(info.dtypes, operands.empty() ? attrs.type.dtype : operands.back()->dtype),
         "unsupported dtype", ErrorKind::Type);
  if (isComplex(operands.empty() ? attrs.type.dtype : operand(0).dtype))
    expect(hasTrait(op, Trait::Complex), "does not take complex numbers", ErrorKind::Type);
  for (const Size &size : attrs.type.shape)
    expect(!size.isConstant() || size.constant() >= 0, "a size is negative");

  TensorType result = isPointwise(op)                ? pointwise()
                      : info.kind == OpKind::Source  ? source()
                      : info.kind == OpKind::Reduce  ? reduce()
                      : info.kind == OpKind::Scan    ? scan()
                      : info.kind == OpKind::Scatter ? scatter()
                      : info.kind == OpKind::Routine ? routine()
                                                     : other();
  if (result.rank() > kMaxRank)
    fail("the result has more than " + std::to_string(kMaxRank) + " axes");
  return result;
}

} // namespace

TensorType inferType(Op op, std::span<const TensorType *const> operands, const Attrs &attrs) {
  return ShapeRule(op, operands, attrs).apply();
}

} // namespace tj
