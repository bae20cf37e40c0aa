#include "frontend/python/Objects.h"

#include "frontend/core/Ops.h"
#include "ops/Error.h"

namespace tj::frontend {

Package package;
PyTypeObject *tensorBase, *standInBase, *symIntBase;

py::object makeTensor(Ref<Cell> cell, PyTypeObject *type) {
  py::object object = steal(type->tp_alloc(type, 0));
  new (&reinterpret_cast<TensorObject *>(object.ptr())->cell) Ref<Cell>(std::move(cell));
  return object;
}

py::list tensorsOf(const Cells &cells) {
  py::list tensors;
  for (const Ref<Cell> &cell : cells)
    tensors.append(cell ? makeTensor(cell) : py::none());
  return tensors;
}

Cells cellsOf(py::handle tensors) {
  Cells cells;
  for (py::handle tensor : tensors)
    cells.emplace_back(&cellOf(requireTensor(tensor)));
  return cells;
}

py::object makeStandIn(StandIn state) {
  if (state.dtype() == DType::BF16)
    throw NoLowering();
  PyTypeObject *type = state.isScalar ? package.scalarStandIn : package.standIn;
  py::object object = steal(type->tp_alloc(type, 0));
  new (&asStandIn(object)) StandIn(std::move(state));
  return object;
}

py::object makeSize(Trace &trace, const Size &size) {
  Size resolved = trace.resolve(size);
  if (resolved.isConstant())
    return py::int_(resolved.constant());
  py::object object = steal(package.symInt->tp_alloc(package.symInt, 0));
  new (&asSymInt(object).origin) Ref<Trace>(&trace);
  new (&asSymInt(object).size) Size(std::move(resolved));
  return object;
}

py::object retypeTuple(py::tuple items, PyTypeObject *type) {
  if (type == &PyTuple_Type)
    return std::move(items);
  return steal(PyTuple_Type.tp_new(type, py::make_tuple(std::move(items)).ptr(), nullptr));
}

py::object makeShape(Trace &trace, const Shape &shape, PyTypeObject *type) {
  py::tuple sizes(shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i)
    PyTuple_SET_ITEM(sizes.ptr(), i, makeSize(trace, shape[i]).release().ptr());
  return retypeTuple(std::move(sizes), type);
}

const Buffer &readOnHost(Cell &cell, const char *reason) {
  if (Recorder *recorder = Recorder::current())
    recorder->hostRead(cell, reason);
  else
    Recorder::compute(cell, reason);
  return cell.buffer;
}

Buffer copyUnlocked(const Buffer &buffer, tj_device device) {
  const Buffer source = buffer; // NOLINT(performance-unnecessary-copy-initialization): another thread may change it.
  Buffer copy = Buffer::allocate(source.dtype, source.shape, device);
  {
    InterpreterLock lock;
    if (source.device != device)
      lock.release();
    copy.fillFrom(source);
  }
  return copy;
}

py::handle requireTensor(py::handle object) {
  if (!isTensor(object))
    throw Error(ErrorKind::Type, std::string("expected a Tensor, not ") + Py_TYPE(object.ptr())->tp_name);
  return object;
}

Cell &pinForExport(py::handle tensor) {
  const char *reason = "a Tensor is exported";
  Cell &cell = cellOf(requireTensor(tensor));
  if (Recorder *recorder = Recorder::current()) {
    recorder->beforeLending(cell, reason);
    recorder->reachable.push_back(cell.buffer);
    recorder->reachable.back().storage = nullptr;
  }
  Recorder::compute(cell, reason);
  cell.makeWritable();
  cell.isPinned = true;
  return cell;
}

Recorder *StandIn::recorder() const {
  Recorder *current = Recorder::current();
  return current && current->serial() == cell->recording ? current : nullptr;
}

SizeValues StandIn::sizeValues() const {
  return [this](Symbol symbol) {
    if (std::optional<std::int64_t> value = origin->symbols[symbol.index].value)
      return *value;
    throw TraceError("this view has no value: it was local to a loop or a branch, or computing it failed");
  };
}

const View &StandIn::currentView(Recorder &recorder) {
  if (view.empty() || origin.get() == &recorder.trace())
    return view;
  recorder.typeOf(*cell); // Its symbols then serve the view too.
  for (ViewStep &step : view)
    for (Shape *sizes : {&step.attrs.type.shape, &step.attrs.sizes})
      for (Size &size : *sizes)
        size = recorder.adopt(size, *origin);
  origin = &recorder.trace();
  return view;
}

TensorType StandIn::type(Recorder &recorder) {
  return view.empty() ? recorder.typeOf(*cell) : currentView(recorder).back().attrs.type;
}

ValueId StandIn::read(Recorder &recorder) {
  ValueId base = recorder.read(*cell);
  if (view.empty())
    return base;
  if (seenEpoch != recorder.epoch() || seenBase != base) {
    seenValue = readThrough(recorder.trace(), base, currentView(recorder));
    seenBase = base;
    seenEpoch = recorder.epoch();
  }
  return seenValue;
}

void StandIn::write(Recorder &recorder, ValueId value) {
  ValueId base = recorder.read(*cell);
  recorder.write(*cell, writeThrough(recorder.trace(), base, currentView(recorder), value));
}

StrideFinder StandIn::findStrides(Recorder &recorder) const {
  Shape shape = recorder.typeOf(*cell).shape;
  return {recorder.trace(), std::move(shape), recorder.stridesOf(*cell)};
}

std::optional<Buffer> StandIn::layout() const {
  for (const ViewStep &step : view)
    if (!std::ranges::all_of(step.attrs.type.shape,
                             [&](const Size &size) { return origin->valueOf(size).has_value(); }))
      return std::nullopt;
  Buffer shown = cell->buffer;
  if (!cell->hasMemory() && cell->writer) {
    const Trace &trace = cell->writer->trace();
    for (const Size &size : trace.typeOf(cell->pendingValue).shape)
      shown.shape.push(trace.valueOf(size).value_or(2));
    shown.setDenseStrides();
  }
  auto valueOrFirst = [&](Symbol symbol) { return origin->symbols[symbol.index].value.value_or(0); };
  return applyView(shown, view, valueOrFirst) ? std::optional(shown) : std::nullopt;
}

Buffer StandIn::buffer() const {
  Buffer shown = cell->buffer;
  applyViewOrCopy(shown, view, sizeValues());
  return shown;
}

void StandIn::compute(const char *reason) const {
  Recorder *current = Recorder::current();
  if (current && origin.get() == &current->trace() && dependsOnData(*origin, view))
    current->splitToRead(reason);
  readOnHost(*cell, reason);
  if (current)
    current->giveUpIfWasteful();
}

py::object StandIn::lend(const char *reason) const {
  compute(reason);
  if (isScalar)
    return makeNumPyScalar(cell->buffer);
  if (Recorder *current = Recorder::current())
    current->beforeLending(*cell, reason);
  Recorder::finishReading(*cell);
  return lendNdarray(buffer(), isWritable());
}

} // namespace tj::frontend
