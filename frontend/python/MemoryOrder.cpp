#include "frontend/python/MemoryOrder.h"

#include <numeric>

namespace tj::frontend {

static bool mayBeReordered(const Operand &operand) {
  if (operand.kind == Operand::Kind::Array)
    return PyArray_NDIM(asNdarray(operand.object)) > 1 && !PyArray_IS_C_CONTIGUOUS(asNdarray(operand.object));
  if (operand.kind != Operand::Kind::StandIn)
    return false;
  const StandIn &array = asStandIn(operand.object);
  return array.rank() > 1 && (std::ranges::count(array.view, Op::Transpose, &ViewStep::op) > 0 ||
                              (array.cell->hasMemory() && !array.cell->buffer.isDense()));
}

/// The order of a result serves later calls too, so no symbolic size counts as 1.
static Buffer usualLayoutOf(StandIn &array) {
  Recorder *recorder = array.recorder();
  if (!recorder)
    return array.layout().value_or(Buffer());
  StrideFinder found = array.findStrides(*recorder);
  View view = array.currentView(*recorder);
  // A step that leaves one element may pass the stride of the next axis, which it cannot for other sizes.
  for (ViewStep &step : view)
    for (std::size_t axis = 0; step.op == Op::Slice && axis < step.attrs.axes.size(); ++axis)
      if (recorder->trace().valueOf(step.attrs.type.shape[axis]).value_or(2) < 2)
        step.attrs.axes[axis] = 1;
  found.follow(view);
  auto usual = [&](Symbol symbol) {
    const std::int64_t value = recorder->trace().symbols[symbol.index].value.value_or(2);
    return symbol.kind == Symbol::Kind::Extent ? std::max<std::int64_t>(value, 2) : value;
  };
  Buffer layout;
  for (std::size_t axis = 0; axis < found.sizes().size(); ++axis) {
    layout.shape.push(found.sizes()[axis] == 1 ? 1 : 2);
    layout.strides.push(found.steps()[axis].evaluate(usual));
  }
  return layout;
}

/// The lengths of the operand's strides from its last axis back, with 0 for an axis that it does not move along.
static std::vector<std::int64_t> stridesFromLast(const Operand &operand) {
  Buffer layout;
  if (operand.kind == Operand::Kind::Array) {
    viewNdarray(operand.object, layout);
  } else if (operand.kind == Operand::Kind::StandIn) {
    layout = usualLayoutOf(asStandIn(operand.object));
  }
  std::vector<std::int64_t> strides;
  for (int axis = layout.rank() - 1; axis >= 0; --axis)
    strides.push_back(layout.shape[axis] == 1 ? 0 : std::abs(layout.strides[axis]));
  return strides;
}

MemoryOrder memoryOrderOf(std::span<const Operand> operands) {
  if (std::ranges::none_of(operands, mayBeReordered))
    return {};
  std::vector<std::vector<std::int64_t>> strides;
  std::size_t rank = 0;
  for (const Operand &operand : operands)
    rank = std::max(rank, strides.emplace_back(stridesFromLast(operand)).size());

  // Nothing if no operand moves along both. Where operands disagree, row-major order wins.
  auto isFaster = [&](std::size_t axis, std::size_t other) {
    std::optional<bool> verdict;
    for (const std::vector<std::int64_t> &own : strides)
      if (axis < own.size() && other < own.size() && own[axis] != 0 && own[other] != 0)
        verdict = verdict.value_or(true) && own[axis] < own[other];
    return verdict;
  };
  std::vector<std::size_t> fastestFirst;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    std::size_t place = axis;
    for (std::size_t before = axis; before-- > 0;) {
      std::optional<bool> verdict = isFaster(axis, fastestFirst[before]);
      if (verdict == false)
        break;
      place = verdict ? before : place;
    }
    fastestFirst.insert(fastestFirst.begin() + static_cast<std::ptrdiff_t>(place), axis);
  }
  MemoryOrder order;
  for (std::size_t i = rank; i-- > 0;)
    order.push_back(static_cast<std::int64_t>(rank - 1 - fastestFirst[i]));
  return std::ranges::is_sorted(order) ? MemoryOrder() : order;
}

MemoryOrder withoutAxes(const MemoryOrder &order, std::span<const std::int64_t> axes) {
  MemoryOrder rest;
  for (std::int64_t axis : order)
    if (!std::ranges::binary_search(axes, axis))
      rest.push_back(axis - (std::ranges::lower_bound(axes, axis) - axes.begin()));
  return std::ranges::is_sorted(rest) ? MemoryOrder() : rest;
}

py::object makeResult(Recorder &recorder, ValueId value, const MemoryOrder &order) {
  if (order.empty())
    return makeResult(recorder, value, Flavor::NumPy);
  Trace &trace = recorder.trace();
  ValueId stored = trace.add(Op::Transpose, {value}, {.axes = order});
  std::vector<std::int64_t> inverse(order.size());
  std::iota(inverse.begin(), inverse.end(), 0);
  std::ranges::sort(inverse, {}, [&](std::int64_t place) { return order[place]; });
  return makeStandIn({recorder.define(stored), false, {transposeStep(trace.typeOf(stored), inverse)}, &trace});
}

} // namespace tj::frontend
