#include "frontend/core/View.h"

#include "frontend/core/Limits.h"
#include "frontend/core/Ops.h"
#include "ops/Error.h"

#include <numeric>

namespace tj::frontend {

static void checkRank(const Shape &shape) {
  if (shape.size() > kMaxRank)
    throw Error(ErrorKind::Value, "an array cannot have more than " + std::to_string(kMaxRank) + " axes");
}

ViewStep reshapeStep(Trace &trace, const TensorType &from, Shape shape) {
  checkRank(shape);
  const TensorType asked{from.dtype, shape};
  Size count = trace.resolve(elementCount(from.shape)), known = 1;
  Size *inferred = nullptr;
  for (Size &size : shape) {
    if (!inferred && size == -1)
      inferred = &size;
    else if (trace.expect(Relation::LessEqual, 0, size))
      known = known * trace.resolve(size);
    else
      failOnShapes(trace, "reshape", "only one size may be negative, and it must be -1", from, asked);
  }
  if (inferred) {
    if (!trace.expect(Relation::LessEqual, 1, known))
      failOnShapes(trace, "reshape", "the size for -1 is ambiguous", from, asked);
    *inferred = exactDiv(count, known).value_or(floorDiv(count, known));
  }
  if (!trace.expect(Relation::Equal, count, elementCount(shape)))
    failOnShapes(trace, "reshape", "the number of elements changes", from, asked);
  return {Op::Reshape, {.type = {from.dtype, std::move(shape)}}};
}

ViewStep transposeStep(const TensorType &from, std::vector<std::int64_t> axes) {
  Attrs attrs{.axes = std::move(axes)};
  attrs.type = inferType(Op::Transpose, std::array{&from}, attrs);
  return {Op::Transpose, std::move(attrs)};
}

ViewStep broadcastStep(Trace &trace, const TensorType &from, Shape shape) {
  checkRank(shape);
  for (const Size &size : shape)
    if (!trace.expect(Relation::LessEqual, 0, size))
      failOnShapes(trace, "broadcast_to", "a size is negative", from, {from.dtype, shape});
  alignForBroadcast(trace, "broadcast_to", from, shape);
  return {Op::Broadcast, {.type = {from.dtype, std::move(shape)}}};
}

ViewStep diagonalStep(const TensorType &from) {
  return {Op::Gather, {.type = {from.dtype, Shape(from.shape.begin(), from.shape.end() - 1)}}};
}

ViewStep windowsStep(const TensorType &from, const Size &length) {
  Shape shape = from.shape;
  shape.back() = shape.back() - length + 1;
  shape.push_back(length);
  checkRank(shape);
  return {Op::Gather, {.type = {from.dtype, std::move(shape)}}};
}

/// A diagonal or sliding windows as primitives. In a kernel their index arithmetic reduces to plain strides.
static View expand(const ViewStep &step, const TensorType &from) {
  const Shape &to = step.attrs.type.shape;
  const Size n = from.shape.back();
  const bool isDiagonal = to.size() < from.shape.size();
  const Shape batch(from.shape.begin(), from.shape.end() - 1 - isDiagonal);
  auto shaped = [&](Op op, const Shape &last, std::int64_t lastStep = 1) {
    ViewStep result{op, {.type = {from.dtype, batch}}};
    Shape &shape = result.attrs.type.shape;
    shape.insert(shape.end(), last.begin(), last.end());
    if (op == Op::Slice) {
      result.attrs.sizes.resize(shape.size());
      result.attrs.axes.resize(shape.size(), 1);
      result.attrs.axes.back() = lastStep;
    }
    return result;
  };
  if (isDiagonal && n.isConstant())
    return {shaped(Op::Reshape, {n * n}), shaped(Op::Slice, {n}, n.constant() + 1)};
  // A step must be constant. But rows that are one longer begin on the diagonal, and a second copy fills the last.
  if (isDiagonal)
    return {shaped(Op::Reshape, {1, n * n}),  shaped(Op::Broadcast, {2, n * n}), shaped(Op::Reshape, {2 * n * n}),
            shaped(Op::Slice, {n * (n + 1)}), shaped(Op::Reshape, {n, n + 1}),   shaped(Op::Slice, {n, 1}),
            shaped(Op::Reshape, {n})};
  // Copies of a row, cut anew into rows that are one longer, each begin one element later.
  const Size &length = to.back(), &count = to.end()[-2];
  View view{shaped(Op::Reshape, {1, n}),
            shaped(Op::Broadcast, {length + 1, n}),
            shaped(Op::Reshape, {(length + 1) * n}),
            shaped(Op::Slice, {length * (n + 1)}),
            shaped(Op::Reshape, {length, n + 1}),
            shaped(Op::Slice, {length, count})};
  std::vector<std::int64_t> axes(to.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes.back(), axes.end()[-2]);
  view.push_back(transposeStep(view.back().attrs.type, std::move(axes)));
  return view;
}

namespace {

/// A condition keeps the sizes simple, and one as mild as "at least two elements" rules out little. A larger constant,
/// as in x[:100], is often meant to be clamped.
bool isMild(const Size &bound) {
  constexpr std::int64_t kMildBound = 4;
  return !bound.isConstant() || (bound.constant() >= -kMildBound && bound.constant() <= kMildBound);
}

/// Turns the user's indices on one axis into a start and a length, by Python's rules.
class AxisIndexer {
public:
  AxisIndexer(Trace &trace, const Size &extent, int axis, const Loosen &loosen)
      : trace(trace), extent(trace.resolve(extent)), axis(axis), loosen(loosen) {}

  Size place(const Size &index) const {
    Size given = extent.isConstant() ? index : loosened(index, Symbol::Kind::Integer);
    Size position = given;
    if (!trace.valueOf(given))
      position = given + extent * isNegative(given);
    else if (!trace.decide(Relation::LessEqual, 0, given))
      position = given + extent;
    if (!trace.expect(Relation::LessEqual, 0, position) || !trace.expect(Relation::LessEqual, position + 1, extent))
      throw Error(ErrorKind::Index, "index " + shown(index) + " is out of bounds for axis " + std::to_string(axis) +
                                        " with size " + shown(extent));
    return loosened(position, Symbol::Kind::Extent);
  }

  std::pair<Size, Size> range(const IndexItem &item) const {
    bool isForward = item.step > 0;
    Size low = isForward ? 0 : -1, high = isForward ? extent : extent - 1;
    Size start = item.start ? clamp(*item.start, low, high) : isForward ? low : high;
    Size stop = item.stop ? clamp(*item.stop, low, high) : isForward ? high : low;
    Size span = isForward ? stop - start : start - stop;
    bool isOpenEnded = !item.start || !item.stop;
    if (!isOpenEnded && !trace.valueOf(span))
      span = max(span, 0);
    else if (!isOpenEnded && !trace.decide(Relation::LessEqual, 0, span))
      span = 0;
    if (span == 0)
      return {0, 0};
    Size length = keptShort(trace, ceilDiv(span, isForward ? item.step : -item.step), Symbol::Kind::Extent);
    if (!extent.isConstant() || (!item.start && !item.stop))
      return {start, length};
    return {loosened(start, Symbol::Kind::Integer), loosened(length, Symbol::Kind::Extent)};
  }

private:
  /// 1 for a negative number, else 0.
  static Size isNegative(const Size &number) { return min(max(-number, 0), 1); }

  Size loosened(const Size &number, Symbol::Kind kind) const {
    if (!loosen || !number.isConstant())
      return number;
    return loosen(number.constant(), kind, extent.isConstant() ? extent.constant() : -1);
  }

  std::string shown(const Size &size) const {
    std::optional<std::int64_t> value = trace.valueOf(size);
    return value ? std::to_string(*value) : size.str();
  }

  Size clamp(const Size &given, const Size &low, const Size &high) const {
    Size bound = extent.isConstant() ? given : loosened(given, Symbol::Kind::Integer);
    if (!trace.valueOf(bound))
      return min(max(bound + extent * isNegative(bound), low), high);
    bool isFromEnd = !trace.decide(Relation::LessEqual, 0, bound);
    Size position = isFromEnd ? bound + extent : bound;
    if (!isMild(bound) || !trace.valueOf(extent))
      return isFromEnd ? max(position, low) : min(position, high);
    if (isFromEnd)
      return trace.decide(Relation::LessEqual, low, position) ? position : low;
    return trace.decide(Relation::LessEqual, position, high) ? position : high;
  }

  Trace &trace;
  Size extent;
  int axis;
  const Loosen &loosen;
};

} // namespace

View indexView(Trace &trace, const TensorType &from, std::span<const IndexItem> items, const Loosen &loosen) {
  using Kind = IndexItem::Kind;
  auto countOf = [&](Kind kind) { return static_cast<int>(std::ranges::count(items, kind, &IndexItem::kind)); };
  int indexed = countOf(Kind::Integer) + countOf(Kind::Slice);
  if (indexed > from.rank())
    throw Error(ErrorKind::Index,
                "too many indices: " + std::to_string(indexed) + " for an array of type " + trace.describe(from));
  if (countOf(Kind::Ellipsis) > 1)
    throw Error(ErrorKind::Index, "an index can only have a single ellipsis ('...')");

  Attrs window{.type = from, .axes = std::vector<std::int64_t>(from.rank(), 1), .sizes = Shape(from.rank(), 0)};
  Shape shape;
  shape.reserve(from.shape.size() + items.size());
  bool isWhole = true;
  int axis = 0;
  for (const IndexItem &item : items) {
    if (item.kind == Kind::NewAxis) {
      shape.emplace_back(1);
    } else if (item.kind == Kind::Ellipsis) {
      for (int skipped = 0; skipped < from.rank() - indexed; ++skipped)
        shape.push_back(from.shape[axis++]);
    } else if (item.kind == Kind::Slice && !item.start && !item.stop && item.step == 1) {
      shape.push_back(from.shape[axis++]);
    } else {
      // Such an index likely comes from a loop over the axis, whose graph serves no other size anyway.
      if (!from.shape[axis].isConstant() && (!isMild(item.start.value_or(0)) || !isMild(item.stop.value_or(0))))
        trace.settleFixedSizes();
      AxisIndexer indexer(trace, from.shape[axis], axis, loosen);
      Size &length = window.type.shape[axis];
      if (item.kind == Kind::Slice) {
        std::tie(window.sizes[axis], length) = indexer.range(item);
        window.axes[axis] = item.step;
        shape.push_back(length);
      } else {
        window.sizes[axis] = indexer.place(item.start.value_or(0));
        length = 1;
      }
      isWhole = false;
      ++axis;
    }
  }
  shape.insert(shape.end(), from.shape.begin() + axis, from.shape.end());
  checkRank(shape);

  View view;
  view.reserve(2);
  bool changesRank = shape != window.type.shape;
  if (!isWhole)
    view.push_back({Op::Slice, std::move(window)});
  if (changesRank)
    view.push_back({Op::Reshape, {.type = {from.dtype, std::move(shape)}}});
  return view;
}

ValueId readThrough(Trace &trace, ValueId base, std::span<const ViewStep> view) {
  for (const ViewStep &step : view) {
    if (step.op == Op::Broadcast)
      base = broadcastTo(trace, "broadcast_to", base, step.attrs.type.shape);
    else if (step.op == Op::Transpose)
      base = trace.add(step.op, {base}, {.axes = step.attrs.axes});
    else if (step.op == Op::Gather)
      base = readThrough(trace, base, expand(step, trace.typeOf(base)));
    else if (isAboutComplexParts(step.op))
      base = trace.add(step.op, {base});
    else
      base = trace.add(step.op, {base}, step.attrs);
  }
  return base;
}

static ValueId writeDiagonal(Trace &trace, ValueId base, const ViewStep &step, ValueId value) {
  const TensorType type = trace.typeOf(base);
  if (type.shape.back().isConstant())
    return writeThrough(trace, base, expand(step, type), value);
  auto places = [&](std::int64_t axis) {
    return trace.add(Op::Iota, {}, {.type = {DType::I64, type.shape}, .axes = {axis}});
  };
  ValueId rows = places(type.rank() - 2), isOnDiagonal = trace.add(Op::Eq, {rows, places(type.rank() - 1)});
  Shape column = type.shape;
  column.back() = 1;
  value = broadcastTo(trace, "diagonal", reshape(trace, value, column), type.shape);
  return trace.add(Op::Select, {isOnDiagonal, value, base});
}

ValueId writeThrough(Trace &trace, ValueId base, std::span<const ViewStep> view, ValueId value) {
  if (view.empty())
    return retype(trace, value, trace.shapeOf(base));
  const ViewStep &step = view.front();
  if (view.size() > 1)
    value = writeThrough(trace, readThrough(trace, base, view.first(1)), view.subspan(1), value);
  if (step.op == Op::Slice)
    return trace.add(Op::UpdateSlice, {base, value}, {.axes = step.attrs.axes, .sizes = step.attrs.sizes});
  if (step.op == Op::Reshape)
    return reshape(trace, value, trace.shapeOf(base));
  if (step.op == Op::Gather)
    return writeDiagonal(trace, base, step, value);
  if (isAboutComplexParts(step.op)) {
    value = retype(trace, value, trace.shapeOf(base));
    ValueId other = trace.add(step.op == Op::Real ? Op::Imag : Op::Real, {base});
    return trace.add(Op::Complex, step.op == Op::Real ? std::vector{value, other} : std::vector{other, value});
  }
  assert(step.op == Op::Transpose);
  std::vector<std::int64_t> inverse(step.attrs.axes.size());
  for (std::size_t i = 0; i < inverse.size(); ++i)
    inverse[step.attrs.axes[i]] = static_cast<std::int64_t>(i);
  return retype(trace, trace.add(Op::Transpose, {value}, {.axes = std::move(inverse)}), trace.shapeOf(base));
}

static bool reshapeInPlace(const Buffer &from, Buffer &to) {
  struct Integers {
    static bool isEqual(std::int64_t a, std::int64_t b) { return a == b; }
    static bool divides(std::int64_t part, std::int64_t whole) { return whole % part == 0; }
    static std::int64_t quotient(std::int64_t whole, std::int64_t part) { return whole / part; }
  };
  to.setDenseStrides();
  return from.isDense() || findReshapedStrides(from.shape, from.strides, to.shape, to.strides, Integers());
}

bool applyView(Buffer &buffer, std::span<const ViewStep> view, const SizeValues &values) {
  auto valueOf = [&](const Size &size) { return size.isConstant() ? size.constant() : size.evaluate(values); };
  for (const ViewStep &step : view) {
    if (isAboutComplexParts(step.op)) {
      buffer.dtype = realOf(buffer.dtype);
      if (buffer.data && step.op == Op::Imag)
        buffer.data += byteWidth(buffer.dtype);
    }
    Buffer next;
    for (const Size &size : step.attrs.type.shape)
      next.shape.push(valueOf(size));
    if (step.op == Op::Reshape && !reshapeInPlace(buffer, next))
      return false;
    for (int axis = 0; step.op != Op::Reshape && axis < next.rank(); ++axis) {
      next.strides.push(strideAfter(step, axis, buffer.shape, buffer.strides, next.shape));
      if (step.op == Op::Slice && buffer.data && next.count() != 0)
        buffer.data += valueOf(step.attrs.sizes[axis]) * buffer.strides[axis] * byteWidth(buffer.dtype);
    }
    buffer.shape = next.shape;
    buffer.strides = next.strides;
  }
  return true;
}

void applyViewOrCopy(Buffer &buffer, std::span<const ViewStep> view, const SizeValues &values) {
  for (const ViewStep &step : view) {
    if (!applyView(buffer, {&step, 1}, values)) {
      buffer = buffer.denseCopy();
      applyView(buffer, {&step, 1}, values);
    }
  }
}

bool dependsOnData(const Trace &trace, std::span<const ViewStep> view) {
  auto isUnknown = [&](const Size &size) { return !trace.valueOf(size); };
  return std::ranges::any_of(view, [&](const ViewStep &step) {
    return std::ranges::any_of(step.attrs.type.shape, isUnknown) || std::ranges::any_of(step.attrs.sizes, isUnknown);
  });
}

bool isWritable(std::span<const ViewStep> view) { return std::ranges::count(view, Op::Broadcast, &ViewStep::op) == 0; }

} // namespace tj::frontend
