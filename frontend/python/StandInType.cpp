// The C half of the NumPy stand-in.
#include "frontend/python/Dispatch.h"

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

static PyObject *getShape(PyObject *self, void * /*closure*/) {
  return guarded([&] {
    StandIn &array = asStandIn(self);
    if (Recorder *recorder = array.recorder())
      return makeShape(recorder->trace(), array.type(*recorder).shape, &PyTuple_Type);
    Recorder::compute(*array.cell, "another thread uses a value");
    return makeShape(Trace::withoutSymbols(), array.buffer().type().shape, &PyTuple_Type);
  });
}

static int getBuffer(PyObject *self, Py_buffer *view, int flags) {
  return guardedStatus([&] {
    if (asStandIn(self).isScalar) // NumPy would take the buffer for an array's, and not ask for `__array__`.
      throw py::buffer_error("a traced scalar has no buffer");
    if (PyObject_GetBuffer(asStandIn(self).lend("code outside tracejit takes an array").ptr(), view, flags) < 0)
      throw py::error_already_set();
  });
}

static PyGetSetDef properties[] = {
    {"shape", getShape, nullptr, nullptr, nullptr},
    {"ndim", [](PyObject *self, void *) { return PyLong_FromLong(asStandIn(self).rank()); }, nullptr, nullptr, nullptr},
    {"dtype", [](PyObject *self, void *) { return dtypeObject(asStandIn(self).cell->dtype()).release().ptr(); },
     nullptr, nullptr, nullptr},
    {"_is_scalar", [](PyObject *self, void *) { return PyBool_FromLong(asStandIn(self).isScalar); }, nullptr, nullptr,
     nullptr},
    {},
};

static PyMethodDef methods[] = {
    {"__array_ufunc__", reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(arrayUfunc)),
     METH_FASTCALL | METH_KEYWORDS, nullptr},
    {},
};

void addStandInType(py::module_ &module) {
  std::vector<PyType_Slot> slots = operatorSlots();
  slots.insert(slots.end(), {slot(Py_tp_dealloc, deallocate<StandInObject>), slot(Py_tp_getset, properties),
                             slot(Py_tp_methods, methods), slot(Py_bf_getbuffer, getBuffer)});
  standInBase = addType(module, "tracejit._core.StandInBase", sizeof(StandInObject), std::move(slots),
                        Py_TPFLAGS_DISALLOW_INSTANTIATION);
}

} // namespace tj::frontend
