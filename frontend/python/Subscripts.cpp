// Views and basic indexing, to read and to assign. The package does advanced indexing.
#include "frontend/core/Ops.h"
#include "frontend/python/Dispatch.h"
#include "frontend/python/Function.h"
#include "ops/Error.h"

namespace tj::frontend {

using MakeView = std::function<View(Trace &, Recorder *, const TensorType &)>;

/// Values never change, so one that we own can share its memory with its views.
static py::object viewAtOnce(Cell &cell, const View &view) {
  Buffer shown = cell.buffer;
  applyViewOrCopy(shown, view);
  if (cell.isShared() && shown.storage == cell.buffer.storage)
    shown = shown.denseCopy();
  return makeTensor(new Cell(std::move(shown)));
}

/// Each use of a view records all its steps, so `x = x[1:]` in a loop must not add one.
static bool joinSlices(ViewStep &first, const ViewStep &second) {
  auto isUnit = [](std::int64_t step) { return step == 1 || step == -1; };
  if (first.op != Op::Slice || second.op != Op::Slice || !std::ranges::all_of(second.attrs.axes, isUnit))
    return false;
  Attrs &window = first.attrs;
  for (std::size_t axis = 0; axis < window.axes.size(); ++axis) {
    window.sizes[axis] = window.sizes[axis] + second.attrs.sizes[axis] * window.axes[axis];
    window.axes[axis] *= second.attrs.axes[axis];
  }
  window.type = second.attrs.type;
  return true;
}

static StandIn extend(StandIn &array, Recorder &recorder, View steps) {
  StandIn extended{array.cell, false, array.currentView(recorder), &recorder.trace()};
  if (extended.view.empty())
    extended.view = std::move(steps);
  else
    for (ViewStep &step : steps)
      if (!joinSlices(extended.view.back(), step))
        extended.view.push_back(std::move(step));
  return extended;
}

py::object applyViewOp(py::handle array, const MakeView &makeView) {
  if (isStandIn(array)) {
    StandIn &source = asStandIn(array);
    Recorder *recorder = source.recorder();
    if (!recorder)
      throw NoLowering();
    return recorder->record([&] {
      StandIn shown = extend(source, *recorder, makeView(recorder->trace(), recorder, source.type(*recorder)));
      if (source.isScalar)
        return makeStandIn({recorder->define(shown.read(*recorder)), shown.rank() == 0});
      if (shown.view.back().op != Op::Reshape)
        return makeStandIn(std::move(shown));
      StrideFinder strides = shown.findStrides(*recorder);
      const Ref<Cell> copy = strides.follow(shown.view) ? Ref<Cell>() : recorder->define(shown.read(*recorder));
      rememberDoubt(std::move(strides.doubt), *source.cell, copy.get());
      return makeStandIn(copy ? StandIn{copy} : std::move(shown));
    });
  }
  if (!isTensor(array))
    throw NoLowering();

  Cell &cell = cellOf(array);
  Recorder *recorder = Recorder::current();
  if (!recorder) {
    Recorder::compute(cell, "another thread uses a value");
    return viewAtOnce(cell, makeView(Trace::withoutSymbols(), nullptr, cell.buffer.type()));
  }
  return recorder->record([&] {
    Trace &trace = recorder->trace();
    ValueId value = recorder->read(cell);
    View view = makeView(trace, recorder, TensorType(trace.typeOf(value)));
    return makeTensor(recorder->define(readThrough(trace, value, view)));
  });
}

static View viewOf(py::handle key, Recorder *recorder, const TensorType &type) {
  std::vector<IndexItem> items = parseBasicIndex(key, recorder);
  if (!recorder)
    return indexView(Trace::withoutSymbols(), type, items);
  return indexView(recorder->trace(), type, items, [&](std::int64_t value, Symbol::Kind kind, std::int64_t context) {
    return recorder->numberSize(value, kind, context);
  });
}

/// NumPy gives a scalar, and not a view, when each axis has an integer.
static bool picksElement(py::handle key, int rank) {
  Objects parts = partsOf(key);
  return static_cast<int>(parts.size()) == rank && std::ranges::none_of(parts, [](PyObject *part) {
           return PySlice_Check(part) || part == Py_None || part == Py_Ellipsis;
         });
}

/// The recorder for a basic index of a stand-in, if it is to be recorded.
static Recorder *recorderForIndex(StandIn &array, py::handle key) {
  Recorder *recorder = array.recorder();
  if (!recorder || array.isScalar || !isBasicIndex(key))
    return nullptr;
  if (picksElement(key, array.rank()))
    recorder->ledger.countElementAccess();
  recorder->giveUpIfWasteful();
  return array.recorder();
}

py::object getItem(py::handle array, py::handle key) {
  if (!isStandIn(array)) {
    if (!isBasicIndex(key))
      return array.attr("_index")(key);
    return applyViewOp(
        array, [&](Trace &, Recorder *recorder, const TensorType &type) { return viewOf(key, recorder, type); });
  }
  StandIn &source = asStandIn(array);
  Recorder *recorder = recorderForIndex(source, key);
  if (!Recorder::current())
    return steal(PyObject_GetItem(source.lend("a subscript runs in NumPy").ptr(), key.ptr()));
  if (!recorder)
    return array.attr("_index")(key);
  return recorder->record([&] {
    StandIn shown = extend(source, *recorder, viewOf(key, recorder, source.type(*recorder)));
    if (picksElement(key, source.rank()))
      return makeResult(*recorder, shown.read(*recorder), Flavor::NumPy);
    return makeStandIn(std::move(shown));
  });
}

/// The value to assign, as a tensor of the target's type.
static ValueId fit(Recorder &recorder, const Operand &operand, const TensorType &target) {
  Trace &trace = recorder.trace();
  ValueId value = operand.value(recorder, target.dtype, target.shape);
  return broadcastTo(trace, "assignment", dropLeadingOnes(trace, value, target.shape.size()), target.shape);
}

static void recordAssignment(Recorder &recorder, Cell &cell, py::handle key, const Operand &value) {
  recorder.record([&] {
    Trace &trace = recorder.trace();
    ValueId base = recorder.read(cell);
    const TensorType type = trace.typeOf(base);
    View view = viewOf(key, &recorder, type);
    ValueId fitted = fit(recorder, value, view.empty() ? type : view.back().attrs.type);
    recorder.write(cell, trace.moved(writeThrough(trace, base, view, fitted), trace.deviceOf(base)));
  });
}

/// Runs a graph that writes over just the elements that the key picks.
static void assignAtOnce(Cell &cell, py::handle key, Operand value) {
  static py::handle overwrite =
      makeEagerFunction(py::cpp_function([](py::handle target, py::handle source) {
        recordAssignment(requireRecorder(), cellOf(target), py::ellipsis(), Operand(source, Flavor::Tensor));
      })).release();
  Recorder::compute(cell, "another thread changes a value");
  View view = viewOf(key, nullptr, cell.buffer.type());
  if (!value.isArray()) {
    value.object = value.numberAsTensor(cell.buffer.dtype);
  } else if (value.kind == Operand::Kind::Tensor) {
    // If it is a part of the target, copying it spares a copy of the whole.
    Cell &source = cellOf(value.object);
    if (&source == &cell)
      value.object = makeTensor(new Cell(cell.buffer.denseCopy()));
    else if (source.buffer.storage == cell.buffer.storage && !source.isShared())
      source.buffer = source.buffer.denseCopy();
  }
  if (cell.isReadOnly)
    cell.assign(cell.buffer.denseCopy());
  cell.makeWritable();
  Ref<Cell> window = new Cell(cell.buffer);
  window->isPinned = true;
  applyView(window->buffer, view);
  callFunction(overwrite, std::array{makeTensor(window).ptr(), value.object.ptr()});
}

static void assignToStandIn(Recorder &recorder, StandIn &array, py::handle key, py::handle given) {
  if (!array.isWritable())
    throw NoLowering();
  Operand value = Operand::require(given, Flavor::NumPy);
  if (isComplex(value.type.dtype) && !isComplex(array.dtype())) // NumPy warns or raises.
    throw NoLowering();
  // NumPy converts each number to the target's dtype.
  if (value.kind == Operand::Kind::Array && (PyList_Check(given.ptr()) || PyTuple_Check(given.ptr())))
    value =
        Operand::require(py::module_::import("numpy").attr("array")(given, dtypeObject(array.dtype())), Flavor::NumPy);
  recorder.record([&] {
    StandIn target = extend(array, recorder, viewOf(key, &recorder, array.type(recorder)));
    // `x[key] += y` ends by assigning a view to itself.
    if (value.kind == Operand::Kind::StandIn && asStandIn(value.object).cell == target.cell &&
        asStandIn(value.object).currentView(recorder) == target.view)
      return;
    target.write(recorder, fit(recorder, value, target.type(recorder)));
  });
}

void setItem(py::handle array, py::handle key, py::handle value) {
  if (!value)
    throw Error(ErrorKind::Value, "cannot delete array elements");
  if (isStandIn(array) && !Recorder::current()) {
    asStandIn(array).lend("an assignment runs in NumPy")[key] = value;
    return;
  }
  if (isStandIn(array)) {
    try {
      if (Recorder *recorder = recorderForIndex(asStandIn(array), key))
        return assignToStandIn(*recorder, asStandIn(array), key, value);
    } catch (const NoLowering &) { // NOLINT(bugprone-empty-catch): the package takes it to NumPy.
    }
  } else if (key.ptr() == Py_Ellipsis && isTensor(value)) {
    return resetTensor(array, value);
  } else if (isBasicIndex(key)) {
    Operand operand = Operand::require(value, Flavor::Tensor);
    if (Recorder *recorder = Recorder::current())
      return recordAssignment(*recorder, cellOf(array), key, operand);
    return assignAtOnce(cellOf(array), key, std::move(operand));
  }
  array.attr("_assign")(key, value);
}

} // namespace tj::frontend
