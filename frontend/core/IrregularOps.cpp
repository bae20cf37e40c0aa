#include "frontend/core/IrregularOps.h"

#include "frontend/core/Ops.h"
#include "ops/Error.h"

namespace tj::frontend {

static Op primitiveNamed(const std::string &mnemonic) {
  if (std::optional<Op> op = parseOp(mnemonic))
    return *op;
  throw Error(ErrorKind::Internal, "there is no primitive " + mnemonic);
}

ValueId accumulate(Trace &trace, std::string_view name, ValueId value, int axis) {
  return trace.add(primitiveNamed("cum_" + std::string(name)), {value}, {.axes = {axis}});
}

ValueId placeOfExtreme(Trace &trace, std::string_view name, ValueId value, const std::vector<std::int64_t> &axes) {
  Size count = 1;
  for (std::int64_t axis : axes) {
    Size size = trace.typeOf(value).shape[axis];
    if (!trace.expect(Relation::LessEqual, 1, size))
      throw Error(ErrorKind::Value, "arg" + std::string(name) + ": axis " + std::to_string(axis) +
                                        " is empty: " + trace.describe(trace.typeOf(value)));
    count = count * size;
  }
  // Narrow places leave twice the lanes.
  bool isShort = trace.valueOf(count) && trace.decide(Relation::LessEqual, count, INT32_MAX);
  return trace.add(primitiveNamed("arg_" + std::string(name)), {value},
                   {.type = {isShort ? DType::I32 : DType::I64, {}}, .axes = axes});
}

/// Gives `values` the sizes that count a mask's elements, and leaves it to the graph to check them.
static ValueId adoptCounts(Trace &trace, ValueId values, const Shape &wanted) {
  Shape shape = trace.shapeOf(values);
  for (std::size_t back = 1; back <= std::min(shape.size(), wanted.size()); ++back) {
    Size &size = shape[shape.size() - back];
    const Size &count = wanted[wanted.size() - back];
    if (!trace.valueOf(count) && trace.valueOf(size) && !trace.decide(Relation::Equal, size, 1))
      trace.requireOfData(Relation::Equal, count, std::exchange(size, count));
  }
  return retype(trace, values, shape);
}

ValueId scatter(Trace &trace, std::string_view name, ValueId target, std::vector<ValueId> indices, ValueId values) {
  Shape shape = broadcastIndices(trace, indices), whole = trace.shapeOf(target);
  shape.insert(shape.end(), whole.begin() + std::min(indices.size(), whole.size()), whole.end());
  values =
      broadcastTo(trace, "assignment", adoptCounts(trace, dropLeadingOnes(trace, values, shape.size()), shape), shape);
  indices.insert(indices.begin(), target);
  indices.push_back(values);
  return trace.add(name == "set" ? Op::Scatter : primitiveNamed("scatter_" + std::string(name)), std::move(indices));
}

/// The routines know only numbers of 32 and 64 bits.
static ValueId widen(Trace &trace, ValueId value) {
  DType dtype = trace.dtypeOf(value);
  return byteWidth(dtype) >= 4 ? value : cast(trace, value, isFloat(dtype) ? DType::F32 : DType::I32);
}

ValueId sortRows(Trace &trace, ValueId value, const std::optional<Size> &count, bool isDescending, bool givesPlaces) {
  TensorType type = trace.typeOf(value);
  if (count && type.rank() > 0)
    type.shape.back() = min(max(*count, 0), type.shape.back());
  ValueId sorted =
      trace.add(givesPlaces ? Op::ArgSort : Op::Sort, {widen(trace, value)}, {.type = type, .bits = isDescending});
  return givesPlaces ? sorted : cast(trace, sorted, type.dtype);
}

ValueId searchSorted(Trace &trace, ValueId table, ValueId values, bool isRight) {
  return trace.add(Op::SearchSorted, {widen(trace, table), widen(trace, values)}, {.bits = isRight});
}

ValueId suppressOverlaps(Trace &trace, ValueId boxes, ValueId threshold, const Size &limit) {
  return trace.add(Op::Nms, {boxes, threshold}, {.sizes = {limit}});
}

} // namespace tj::frontend
