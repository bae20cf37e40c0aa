// The C half of the NumPy stand-in.
#include "frontend/python/Dispatch.h"
#include "frontend/python/Methods.h"
#include "frontend/python/Operands.h"

namespace tj::frontend {

static const Elementwise *functionFor(PyObject *ufunc) {
  static const auto &byUfunc = *[] {
    auto *table = new std::unordered_map<PyObject *, const Elementwise *>();
    py::module_ numpy = py::module_::import("numpy");
    for (const Elementwise &function : elementwiseFunctions())
      if (function.ufunc)
        (*table)[py::object(numpy.attr(function.ufunc)).release().ptr()] = &function;
    return table;
  }();
  auto entry = byUfunc.find(ufunc);
  return entry == byUfunc.end() ? nullptr : entry->second;
}

/// Records a plain call of a ufunc that is one primitive. The package's `_ufunc` takes the rest.
static PyObject *arrayUfunc(PyObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
  return guarded([&] {
    const Elementwise *function = count > 2 && !keywords ? functionFor(arguments[0]) : nullptr;
    if (function && count == 2 + function->numOperands() && PyUnicode_Check(arguments[1]) &&
        PyUnicode_CompareWithASCIIString(arguments[1], "__call__") == 0) {
      try {
        Objects operands(arguments + 2, function->numOperands());
        if (py::object result = applyElementwise(*function, operands, flavorOf(operands)))
          return result;
      } catch (const NoLowering &) { // NOLINT(bugprone-empty-catch): the package takes it to NumPy.
      }
    }
    return steal(PyObject_Vectorcall(py::handle(self).attr("_ufunc").ptr(), arguments, count, keywords));
  });
}

static constexpr const char *kReductions[] = {"sum", "prod", "mean", "max", "min", "any", "all"};

/// Records a plain reduction, or a `numpy.where` of arrays with axes. Null for any other call.
static py::object tryCommonFunction(PyObject *function, Objects arguments, PyObject *keywords) {
  static const auto &names = *[] {
    auto *table = new std::unordered_map<PyObject *, const char *>();
    py::module_ numpy = py::module_::import("numpy");
    for (const char *name : kReductions)
      (*table)[py::object(numpy.attr(name)).release().ptr()] = name;
    (*table)[py::object(numpy.attr("where")).release().ptr()] = nullptr;
    return table;
  }();
  static const Elementwise &where = elementwise("where");
  auto entry = names.find(function);
  if (entry == names.end() || arguments.empty())
    return {};
  if (entry->second)
    return tryPlainReduction(entry->second, arguments[0], arguments.subspan(1), keywords);
  if (arguments.size() != 3 || !isTraced(arguments[0]) || asStandIn(arguments[0]).rank() == 0 ||
      flavorOf(arguments) != Flavor::NumPy)
    return {};
  try {
    return applyElementwise(where, arguments, Flavor::NumPy);
  } catch (const NoLowering &) {
    return {};
  }
}

/// The package's `_function` takes all but the most common calls.
static PyObject *arrayFunction(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
  return guarded([&] {
    if (count == 4 && PyTuple_CheckExact(arguments[2]) && PyDict_CheckExact(arguments[3]))
      if (py::object result = tryCommonFunction(arguments[0], itemsOf(arguments[2]), arguments[3]))
        return result;
    return call(py::handle(self).attr("_function"), Objects(arguments, count));
  });
}

static py::object callInPackage(py::handle self, const char *method, py::handle arguments, py::handle keywords) {
  return self.attr("_method")(method, arguments, keywords ? borrow(keywords) : py::dict());
}

template <int Index> static PyObject *reduction(PyObject *self, PyObject *arguments, PyObject *keywords) {
  return guarded([&] {
    py::object result = tryPlainReduction(kReductions[Index], self, itemsOf(arguments), keywords);
    return result ? result : callInPackage(self, kReductions[Index], arguments, keywords);
  });
}

static PyObject *reshapeMethod(PyObject *self, PyObject *sizes, PyObject *keywords) {
  return guarded([&] {
    PyObject *shape = itemsOf(sizes).size() == 1 ? itemsOf(sizes)[0] : sizes;
    bool hasTooManyAxes = (PyTuple_Check(shape) || PyList_Check(shape)) && itemsOf(shape).size() > kMaxRank;
    if (keywords || itemsOf(sizes).empty() || hasTooManyAxes || !asStandIn(self).recorder())
      return callInPackage(self, "reshape", sizes, keywords);
    return reshape(self, shape);
  });
}

static PyObject *getTransposed(PyObject *self, void * /*closure*/) {
  return guarded(
      [&] { return asStandIn(self).recorder() ? transpose(self) : callInPackage(self, "transpose", py::tuple(), {}); });
}

static PyObject *getShape(PyObject *self, void * /*closure*/) {
  return guarded([&] {
    StandIn &array = asStandIn(self);
    if (Recorder *recorder = array.recorder())
      return recorder->ask([&] { return makeShape(recorder->trace(), array.type(*recorder).shape, &PyTuple_Type); });
    Recorder::compute(*array.cell, "another thread uses a value");
    return makeShape(Trace::withoutSymbols(), array.buffer().type().shape, &PyTuple_Type);
  });
}

static int setShape(PyObject *self, PyObject *shape, void * /*closure*/) {
  return guardedStatus([&] {
    StandIn &array = asStandIn(self);
    if (!shape || array.isScalar)
      throw py::attribute_error("attribute 'shape' cannot be deleted, nor a scalar's set");
    if (array.cell->isPinned && array.view.empty())
      throw TraceError("the shape of an argument cannot be set: use `x = x.reshape(...)`");
    StandIn reshaped = array;
    if (array.recorder()) {
      reshaped = asStandIn(reshape(self, shape));
    } else {
      Recorder::compute(*array.cell, "another thread uses a value");
      Trace &trace = Trace::withoutSymbols();
      reshaped.view.push_back(reshapeStep(trace, array.buffer().type(), parseShape(shape, nullptr)));
      reshaped.origin = array.origin ? array.origin : &trace;
    }
    if (reshaped.cell != array.cell || (!array.recorder() && !reshaped.layout()))
      throw py::attribute_error("this shape needs a copy, so it cannot be set in place: use `reshape`");
    array = {reshaped.cell, false, reshaped.view, reshaped.origin};
  });
}

static int getBuffer(PyObject *self, Py_buffer *view, int flags) {
  return guardedStatus([&] {
    if (asStandIn(self).isScalar) // NumPy would take the buffer for an array's, and not ask for `__array__`.
      throw py::buffer_error("a traced scalar has no buffer");
    py::object real = asStandIn(self).lend("code outside tracejit takes an array");
    if (PyObject_GetBuffer(real.ptr(), view, flags) < 0)
      throw py::error_already_set();
    // `np.frombuffer` and `np.ndarray` ask for plain bytes, release them at once, and then hold only the stand-in.
    if (!(flags & PyBUF_FORMAT))
      asStandIn(self).loan = real;
  });
}

static PyGetSetDef standInProperties[] = {
    {"shape", getShape, setShape, nullptr, nullptr},
    {"T", getTransposed, nullptr, nullptr, nullptr},
    {"ndim", [](PyObject *self, void *) { return PyLong_FromLong(asStandIn(self).rank()); }, nullptr, nullptr, nullptr},
    {"dtype", [](PyObject *self, void *) { return dtypeObject(asStandIn(self).dtype()).release().ptr(); }, nullptr,
     nullptr, nullptr},
    {},
};

template <int Index> static PyMethodDef reductionMethod() noexcept {
  return method(kReductions[Index], reduction<Index>, METH_VARARGS | METH_KEYWORDS);
}

static PyMethodDef standInMethods[] = {
    method("__array_ufunc__", arrayUfunc, METH_FASTCALL | METH_KEYWORDS),
    method("__array_function__", arrayFunction, METH_FASTCALL),
    method("reshape", reshapeMethod, METH_VARARGS | METH_KEYWORDS),
    reductionMethod<0>(),
    reductionMethod<1>(),
    reductionMethod<2>(),
    reductionMethod<3>(),
    reductionMethod<4>(),
    reductionMethod<5>(),
    reductionMethod<6>(),
    {},
};

void addStandInType(py::module_ &module) {
  std::vector<PyType_Slot> slots = operatorSlots();
  slots.insert(slots.end(), {slot(Py_tp_dealloc, deallocate<StandInObject>), slot(Py_tp_getset, standInProperties),
                             slot(Py_tp_methods, standInMethods), slot(Py_bf_getbuffer, getBuffer)});
  standInBase = addType(module, "tracejit._core.StandInBase", sizeof(StandInObject), std::move(slots),
                        Py_TPFLAGS_DISALLOW_INSTANTIATION);
  module.attr("max_rank") = kMaxRank;
}

} // namespace tj::frontend
