// The passage of values between graphs and Python. _core.pyi describes each function.
#include "frontend/core/Region.h"
#include "frontend/python/Builtins.h"
#include "frontend/python/Dispatch.h"
#include "ops/Error.h"

namespace tj::frontend {

static Buffer requireNdarray(py::handle array) {
  Buffer buffer;
  if (!viewNdarray(array, buffer, Flavor::Tensor))
    throw Error(ErrorKind::Type, "a Tensor needs aligned bools, integers, floats or complex numbers, with at most " +
                                     std::to_string(kMaxRank) + " axes; this has dtype " +
                                     std::string(py::str(array.attr("dtype"))));
  buffer.storage = storageOwnedBy(array);
  return buffer;
}

static py::object copyToTensor(py::handle array) {
  Buffer buffer = requireNdarray(array);
  Recorder *recorder = Recorder::current();
  if (!recorder)
    return makeTensor(new Cell(buffer.denseCopy()));
  return recorder->record([&] { return makeTensor(recorder->define(recorder->snapshot(buffer))); });
}

static StandIn &requireStandIn(py::handle object) {
  if (!isStandIn(object))
    throw NoLowering();
  return asStandIn(object);
}

static py::object peek(py::handle array, const char *reason) {
  const StandIn &source = requireStandIn(array);
  source.compute(reason);
  return source.isScalar ? makeNumPyScalar(source.buffer()) : makeNdarray(source.buffer());
}

/// Whether nothing but the caller's one reference can reach the array's memory.
static bool isUnshared(py::handle array) {
  if (!PyArray_CheckExact(array.ptr()) || array.ref_count() != 1)
    return false;
  PyObject *base = PyArray_BASE(asNdarray(array));
  return base ? isUnshared(base) : PyArray_CHKFLAGS(asNdarray(array), NPY_ARRAY_OWNDATA);
}

static py::object adopt(Recorder &recorder, py::handle array) {
  Ref<Cell> cell = new Cell;
  if (!isUnshared(array) || !PyArray_ISWRITEABLE(asNdarray(array)) || !viewNdarray(array, cell->buffer) ||
      !cell->buffer.isDense())
    return borrow(array);
  cell->buffer.storage = storageOwnedBy(array);
  recorder.adoptArray(*cell);
  return makeStandIn({cell});
}

static py::object callAndAdopt(py::handle function, const py::tuple &arguments, const py::dict &keywords) {
  py::object result = steal(PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()));
  Recorder *recorder = Recorder::current();
  if (!recorder || !recorder->dependence)
    return result;
  if (!PyTuple_CheckExact(result.ptr()) || result.ref_count() != 1)
    return adopt(*recorder, result);
  py::list items;
  for (PyObject *item : itemsOf(result))
    items.append(adopt(*recorder, item));
  return py::tuple(items);
}

namespace {

/// Stops recording on this thread until it is resumed. While gradients are recorded it only splits the graph, at both
/// ends, and allows reads.
class Pause {
public:
  Pause() : recorder(Recorder::current()) {
    if (recorder)
      recorder->split("exclude_from_trace is entered");
    goesOn = recorder && recorder->tape;
    if (goesOn)
      ++recorder->exclusions;
    else
      Recorder::makeCurrent(nullptr);
  }

  void resume() {
    const Ref<Recorder> paused = std::exchange(recorder, nullptr);
    if (!std::exchange(goesOn, false)) {
      Recorder::makeCurrent(paused.get());
      return;
    }
    --paused->exclusions;
    if (Recorder::current() == paused.get())
      paused->split("exclude_from_trace is left");
  }

private:
  Ref<Recorder> recorder;
  bool goesOn = false;
};

/// If it `settles`, the graph depends on the answer.
std::pair<bool, SharingDoubt> findContiguity(StandIn &array, bool settles) {
  Recorder *recorder = array.recorder();
  if (!recorder) {
    const std::optional<Buffer> layout = array.layout();
    return {layout && layout->isDense(), {}};
  }
  return recorder->record([&] {
    StrideFinder strides = array.findStrides(*recorder);
    const bool isDense = strides.follow(array.currentView(*recorder)) && strides.isDense();
    if (settles)
      strides.doubt.settle(recorder->trace());
    return std::pair(isDense, std::move(strides.doubt));
  });
}

bool isContiguous(py::handle object) { return findContiguity(requireStandIn(object), /*settles=*/true).first; }

/// Gives the array itself if one of its `views` is contiguous.
py::object copyUnlessContiguous(py::handle array, const py::list &views, const py::function &makeCopy) {
  const Ref<Cell> cell = requireStandIn(array).cell;
  std::vector<SharingDoubt> doubts;
  for (py::handle view : views) {
    auto [isDense, doubt] = findContiguity(requireStandIn(view), /*settles=*/false);
    if (isDense) {
      rememberDoubt(std::move(doubt), *cell, nullptr);
      return borrow(array);
    }
    doubts.push_back(std::move(doubt));
  }
  py::object copy = makeCopy();
  for (SharingDoubt &doubt : doubts)
    if (isStandIn(copy))
      rememberDoubt(std::move(doubt), *cell, asStandIn(copy).cell.get());
  return copy;
}

} // namespace

void addTransfers(py::module_ &module) {
  module.def("copy_to_tensor", copyToTensor);
  module.def("copy_to_numpy", [](py::handle tensor, const char *reason) {
    return makeNdarray(copyUnlocked(readOnHost(cellOf(requireTensor(tensor)), reason), TJ_HOST));
  });
  module.def("peek", peek);
  module.def("lend", [](py::handle array, const char *reason) { return requireStandIn(array).lend(reason); });
  module.def("call_and_adopt", callAndAdopt);
  module.def("is_contiguous", isContiguous);
  module.def("copy_unless_contiguous", copyUnlessContiguous);
  module.def("is_writable", [](py::handle array) { return requireStandIn(array).isWritable(); });
  module.def("is_recording_numpy", [] { return Recorder::current() && !numPyTrapsErrors(); });
  module.def("current_line", [] { return currentSite()->str(); });
  module.def("reset",
             [](py::handle tensor, py::handle value) { resetTensor(requireTensor(tensor), requireTensor(value)); });
  module.def("next_moment", [] { return ++recordingClock; });
  module.def("made_at", [](py::handle tensor) { return cellOf(requireTensor(tensor)).madeAt; });
  module.def("store", storeResult);
  module.def("stand_in_for", [](py::handle tensor, bool mayBeScalar) {
    Recorder &recorder = requireRecorder();
    return recorder.record([&] {
      Ref<Cell> cell = recorder.define(recorder.trace().moved(recorder.read(cellOf(requireTensor(tensor))), TJ_HOST));
      return makeStandIn({cell, mayBeScalar && cell->rank() == 0});
    });
  });
  module.def("is_recording", [] { return Recorder::current() != nullptr; });
  module.def("must_stay_whole", [] {
    const Trace &trace = requireRecorder().trace();
    return trace.mustStayWhole || !trace.openRegions.empty();
  });
  module.def("is_in_region", [] { return !requireRecorder().trace().openRegions.empty(); });
  module.def("is_from_outside_region", [](py::handle tensor) {
    Recorder *recorder = Recorder::current();
    return recorder && !recorder->trace().openRegions.empty() &&
           recorder->trace().openRegions.back()->isOutside(cellOf(requireTensor(tensor)));
  });
  module.def("is_traced", isTraced);
  py::class_<Pause>(module, "Pause").def(py::init<>()).def("resume", &Pause::resume);
}

} // namespace tj::frontend
