#include "frontend/core/Ops.h"

#include "ops/Error.h"

#include <algorithm>
#include <cassert>
#include <numeric>

namespace tj::frontend {

static std::vector<std::int64_t> allAxes(int rank) {
  std::vector<std::int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Makes `shape` the broadcast of itself and `other`; false if there is none.
static bool widen(Trace &trace, Shape &shape, std::span<const Size> other) {
  if (other.size() > shape.size())
    shape.insert(shape.begin(), other.size() - shape.size(), 1);
  for (std::size_t i = 0; i < other.size(); ++i) {
    Size &size = shape[shape.size() - other.size() + i];
    if (size == other[i] || other[i] == 1)
      continue;
    if (size != 1 && trace.expect(Relation::Equal, size, other[i])) {
      if (other[i].isConstant())
        size = other[i];
    } else if (trace.decide(Relation::Equal, size, 1)) {
      size = other[i];
    } else if (!trace.decide(Relation::Equal, other[i], 1)) {
      return false;
    }
  }
  return true;
}

void failOnShapes(const Trace &trace, std::string_view op, std::string_view problem, const TensorType &a,
                  const TensorType &b) {
  throw Error(ErrorKind::Value,
              std::string(op) + ": " + std::string(problem) + ": " + trace.describe(a) + " and " + trace.describe(b));
}

ValueId constant(Trace &trace, Scalar value, Shape shape) {
  assert(!isComplex(value.dtype));
  return trace.add(Op::Constant, {}, {.type = {value.dtype, std::move(shape)}, .bits = value.bits});
}

ValueId cast(Trace &trace, ValueId value, DType dtype) {
  return trace.dtypeOf(value) == dtype ? value : trace.add(Op::Cast, {value}, {.type = {dtype, {}}});
}

void assertAll(Trace &trace, ValueId condition, Assertion kind, std::string message) {
  ValueId holds = reduce(trace, "all", condition, allAxes(trace.typeOf(condition).rank()), false);
  trace.add(Op::Assert, {holds}, {.bits = static_cast<std::uint64_t>(kind), .text = std::move(message)});
}

static Size countOfTrue(Trace &trace, ValueId mask) {
  ValueId count = reduce(trace, "sum", cast(trace, mask, DType::I64), allAxes(trace.typeOf(mask).rank()), false);
  return trace.bind(count, Symbol::Kind::Extent, std::nullopt);
}

ValueId narrow(Trace &trace, ValueId value, DType dtype) {
  ValueId narrowed = cast(trace, value, dtype);
  assertAll(trace, trace.add(Op::Eq, {cast(trace, narrowed, trace.dtypeOf(value)), value}), Assertion::Overflow,
            "an integer does not fit in " + std::string(nameOf(dtype)));
  return narrowed;
}

ValueId reshape(Trace &trace, ValueId value, Shape shape) {
  if (trace.typeOf(value).shape == shape)
    return value;
  return trace.add(Op::Reshape, {value}, {.type = {trace.dtypeOf(value), std::move(shape)}});
}

Shape commonShape(Trace &trace, std::string_view op, std::span<const ValueId> values) {
  Shape shape = trace.shapeOf(values.front());
  for (std::size_t i = 1; i < values.size(); ++i) {
    const TensorType &next = trace.typeOf(values[i]);
    if (widen(trace, shape, next.shape))
      continue;
    for (ValueId earlier : values.first(i))
      if (Shape pair = trace.shapeOf(earlier); !widen(trace, pair, next.shape))
        failOnShapes(trace, op, "shapes do not broadcast", trace.typeOf(earlier), next);
  }
  return shape;
}

Shape alignForBroadcast(Trace &trace, std::string_view op, const TensorType &from, const Shape &shape) {
  Shape aligned = from.shape;
  bool fits = aligned.size() <= shape.size();
  for (std::size_t i = 0; fits && i < aligned.size(); ++i) {
    const Size &wanted = shape[shape.size() - aligned.size() + i];
    if (aligned[i] == wanted || trace.resolve(aligned[i]) == 1) {
      aligned[i] = aligned[i] == wanted ? wanted : 1;
    } else if (trace.expect(Relation::Equal, aligned[i], wanted)) {
      aligned[i] = wanted;
    } else {
      fits = trace.decide(Relation::Equal, aligned[i], 1);
      aligned[i] = 1;
    }
  }
  if (!fits)
    failOnShapes(trace, op, "the first shape does not broadcast to the second", from, {from.dtype, shape});
  return aligned;
}

ValueId retype(Trace &trace, ValueId value, const Shape &shape) {
  if (trace.typeOf(value).shape == shape)
    return value;
  return trace.add(Op::Slice, {value},
                   {.type = {trace.dtypeOf(value), shape},
                    .axes = std::vector<std::int64_t>(shape.size(), 1),
                    .sizes = Shape(shape.size(), 0)});
}

ValueId broadcastTo(Trace &trace, std::string_view op, ValueId value, const Shape &shape) {
  if (trace.typeOf(value).shape == shape)
    return value;
  value = retype(trace, value, alignForBroadcast(trace, op, trace.typeOf(value), shape));
  if (trace.typeOf(value).shape == shape)
    return value;
  return trace.add(Op::Broadcast, {value}, {.type = {trace.dtypeOf(value), shape}});
}

ValueId dropLeadingOnes(Trace &trace, ValueId value, std::size_t rank) {
  Shape shape = trace.shapeOf(value);
  while (shape.size() > rank && trace.decide(Relation::Equal, shape.front(), 1))
    shape.erase(shape.begin());
  return reshape(trace, value, std::move(shape));
}

static ValueId mean(Trace &trace, ValueId value, const std::vector<std::int64_t> &axes, bool keepsDims) {
  DType dtype = trace.dtypeOf(value), wide = workingTypeOf(dtype);
  if (isComplex(dtype)) {
    ValueId real = mean(trace, trace.add(Op::Real, {value}), axes, keepsDims);
    return trace.add(Op::Complex, {real, mean(trace, trace.add(Op::Imag, {value}), axes, keepsDims)});
  }
  Size count = 1;
  for (std::int64_t axis : axes)
    count = count * trace.typeOf(value).shape[axis];
  ValueId sum = reduce(trace, "sum", cast(trace, value, wide), axes, keepsDims);
  ValueId divisor = count.isConstant() ? constant(trace, Scalar::fromInt(wide, count.constant()), trace.shapeOf(sum))
                                       : trace.add(Op::SizeValue, {}, {.type = trace.typeOf(sum), .sizes = {count}});
  return cast(trace, trace.add(Op::Div, {sum, divisor}), dtype);
}

/// No real reduction gives a complex product, so this multiplies halves until one element is left along `axis`.
static ValueId complexProduct(Trace &trace, ValueId value, std::int64_t axis) {
  const TensorType type = trace.typeOf(value);
  auto window = [&](ValueId whole, std::int64_t start, std::int64_t length) {
    Attrs attrs{.type = type, .axes = std::vector<std::int64_t>(type.rank(), 1), .sizes = Shape(type.rank(), 0)};
    attrs.sizes[axis] = start;
    attrs.type.shape[axis] = length;
    return trace.add(Op::Slice, {whole}, std::move(attrs));
  };
  std::optional<ValueId> product;
  for (std::int64_t length = trace.fix(type.shape[axis]); length > 0; length /= 2) {
    if (length % 2) {
      ValueId odd = window(value, length - 1, 1);
      product = product ? trace.add(Op::Mul, {odd, *product}) : odd;
    }
    ValueId firstHalf = window(value, 0, length / 2);
    value = trace.add(Op::Mul, {firstHalf, window(value, length / 2, length / 2)});
  }
  Shape shape = type.shape;
  shape[axis] = 1;
  return product ? *product : cast(trace, constant(trace, Scalar::fromInt(DType::Bool, 1), shape), type.dtype);
}

ValueId reduce(Trace &trace, std::string_view name, ValueId value, const std::vector<std::int64_t> &axes,
               bool keepsDims) {
  if (axes.empty())
    return value;
  if (name == "mean")
    return mean(trace, value, axes, keepsDims);
  Shape kept = trace.shapeOf(value);
  for (std::int64_t axis : axes) {
    if ((name == "max" || name == "min") && !trace.expect(Relation::LessEqual, 1, kept[axis]))
      throw Error(ErrorKind::Value, std::string(name) + ": axis " + std::to_string(axis) +
                                        " is empty: " + trace.describe(trace.typeOf(value)));
    kept[axis] = 1;
  }
  if (name == "prod" && isComplex(trace.dtypeOf(value))) {
    for (std::int64_t axis : axes)
      value = complexProduct(trace, value, axis);
    name = "sum"; // Of one element, to drop the axes.
  }
  Op op = name == "sum"                    ? Op::ReduceSum
          : name == "prod"                 ? Op::ReduceProd
          : name == "max" || name == "any" ? Op::ReduceMax
                                           : Op::ReduceMin;
  ValueId result = trace.add(op, {value}, {.axes = axes});
  return keepsDims ? reshape(trace, result, std::move(kept)) : result;
}

ValueId matmul(Trace &trace, ValueId a, ValueId b) {
  const TensorType typeA = trace.typeOf(a), typeB = trace.typeOf(b);
  if (typeA.rank() == 0 || typeB.rank() == 0)
    failOnShapes(trace, "matmul", "an operand has no axis", typeA, typeB);
  if (typeA.dtype == DType::Bool)
    return cast(trace, matmul(trace, cast(trace, a, DType::I64), cast(trace, b, DType::I64)), DType::Bool);

  Shape left = typeA.shape, right = typeB.shape;
  if (typeA.rank() == 1)
    left.insert(left.begin(), 1);
  if (typeB.rank() == 1)
    right.emplace_back(1);
  const Size rows = left.end()[-2], columns = right.back();
  if (!trace.expect(Relation::Equal, left.back(), right.end()[-2]))
    failOnShapes(trace, "matmul", "inner sizes differ", typeA, typeB);
  const Size inner = left.back().isConstant() ? left.back() : right.end()[-2];

  Shape batch(left.begin(), left.end() - 2);
  if (!widen(trace, batch, std::span(right).first(right.size() - 2)))
    failOnShapes(trace, "matmul", "batch sizes do not broadcast", typeA, typeB);
  auto batchOf = [&](const Size &height, const Size &width) {
    Shape shape = batch;
    shape.insert(shape.end(), {height, width});
    return shape;
  };

  ValueId product = 0;
  if (right.size() == 2) { // One matrix serves the whole batch, which is then just more rows.
    product = trace.add(Op::Matmul,
                        {reshape(trace, a, {elementCount(batch) * rows, inner}), reshape(trace, b, {inner, columns})});
  } else {
    a = broadcastTo(trace, "matmul", reshape(trace, a, left), batchOf(rows, inner));
    product = trace.add(Op::Matmul, {a, broadcastTo(trace, "matmul", b, batchOf(inner, columns))});
  }
  if (typeA.rank() > 1)
    batch.push_back(rows);
  if (typeB.rank() > 1)
    batch.push_back(columns);
  return reshape(trace, product, batch);
}

ValueId slide(Trace &trace, Op op, std::vector<ValueId> operands, std::span<const Window> windows, Shape places,
              std::int64_t groups) {
  Shape image = trace.typeOf(operands[0]).shape;
  if (op == Op::Conv) {
    Shape kernels = trace.shapeOf(operands[1]);
    for (Size &size : kernels)
      size = trace.fix(size);
    operands[1] = retype(trace, operands[1], kernels);
    image.back() = kernels[0] * floorDiv(kernels[1], countTaps(windows));
    operands[0] = retype(trace, operands[0], image);
    places.insert(places.begin(), image[0]);
    places.push_back(kernels[0] * kernels[2]);
  }
  if (op == Op::ConvGradient) {
    Shape pixels = trace.shapeOf(operands[1]);
    image.back() = trace.fix(image.back());
    pixels.back() = trace.fix(pixels.back());
    pixels.front() = image.front();
    operands = {retype(trace, operands[0], image), retype(trace, operands[1], pixels)};
    places = {groups, countTaps(windows) * floorDiv(image.back(), groups), floorDiv(pixels.back(), groups)};
  }
  return trace.add(op, std::move(operands), attrsWith(windows, std::move(places)));
}

ValueId concat(Trace &trace, std::vector<ValueId> parts, int axis) {
  const TensorType first = trace.typeOf(parts.front());
  for (ValueId &part : parts) {
    const TensorType type = trace.typeOf(part);
    if (type.rank() != first.rank())
      failOnShapes(trace, "concat", "ranks differ", first, type);
    Shape shape = first.shape;
    shape[axis] = type.shape[axis];
    for (int i = 0; i < type.rank(); ++i)
      if (!trace.expect(Relation::Equal, shape[i], type.shape[i]))
        failOnShapes(trace, "concat", "sizes differ off the joined axis", first, type);
    part = retype(trace, part, shape);
  }
  return parts.size() == 1 ? parts.front() : trace.add(Op::Concat, std::move(parts), {.axes = {axis}});
}

Shape broadcastIndices(Trace &trace, std::span<ValueId> indices) {
  Shape shape;
  for (ValueId index : indices)
    if (!widen(trace, shape, trace.typeOf(index).shape))
      throw Error(ErrorKind::Index, "index: the indices do not broadcast: " + trace.describe(trace.typeOf(indices[0])) +
                                        " and " + trace.describe(trace.typeOf(index)));
  for (ValueId &index : indices)
    index = broadcastTo(trace, "index", index, shape);
  return shape;
}

ValueId gather(Trace &trace, ValueId source, std::vector<ValueId> indices) {
  broadcastIndices(trace, indices);
  indices.insert(indices.begin(), source);
  return trace.add(Op::Gather, std::move(indices));
}

/// True if a few pointwise ops and views make both from the same values.
static bool isComputedAlike(const Trace &trace, ValueId a, ValueId b, int depth = 4) {
  if (a == b)
    return true;
  const Node &first = trace.graph.nodes()[a], &second = trace.graph.nodes()[b];
  bool isPure = isPointwise(first.op) || infoOf(first.op).kind == OpKind::View || first.op == Op::Constant;
  return depth > 0 && isPure && first.op == second.op && first.type == second.type && first.attrs == second.attrs &&
         std::ranges::equal(first.operands, second.operands,
                            [&](ValueId x, ValueId y) { return isComputedAlike(trace, x, y, depth - 1); });
}

ValueId placesOfTrue(Trace &trace, ValueId mask) {
  if (auto known = trace.compacted.find(mask); known != trace.compacted.end())
    return known->second;
  // `x[x > 0] = f(x[x > 0])` makes one mask twice.
  constexpr ValueId kRecentNodes = 256;
  for (ValueId other = std::max(trace.size() - kRecentNodes, 0); other < trace.size(); ++other)
    if (isComputedAlike(trace, other, mask) && trace.compacted.contains(other))
      return trace.compacted[other];
  ValueId flat = reshape(trace, cast(trace, mask, DType::Bool), {elementCount(trace.typeOf(mask).shape)});
  ValueId places = trace.add(Op::Compact, {flat}, {.type = {DType::I64, {countOfTrue(trace, flat)}}});
  if (trace.openRegions.empty())
    trace.compacted[mask] = places;
  return places;
}

} // namespace tj::frontend
