// The CPython and NumPy C APIs, and the passage of errors between them and C++.
#pragma once

#define PYBIND11_NO_ASSERT_GIL_HELD_INCREF_DECREF // It would cost a tenth of a warm call.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tjNumPyApi
#define NO_IMPORT_ARRAY // Arrays.cpp holds the table.
#include <numpy/arrayobject.h>

#include <span>

namespace tj::frontend {

namespace py = pybind11;

using Objects = std::span<PyObject *const>;

inline py::object borrow(py::handle object) { return py::reinterpret_borrow<py::object>(object); }

/// Takes the new reference that a C API call gave, or throws its error.
inline py::object steal(PyObject *object) {
  if (!object)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

/// Of a tuple or a list.
inline Objects itemsOf(py::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

inline py::object call(py::handle function, Objects arguments) {
  return steal(PyObject_Vectorcall(function.ptr(), arguments.data(), arguments.size(), nullptr));
}

inline py::tuple tupleOf(Objects items) {
  py::tuple tuple(items.size());
  for (std::size_t i = 0; i < items.size(); ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, Py_NewRef(items[i]));
  return tuple;
}

/// Sets the Python error for the exception in flight, with the user's line in its message.
void raiseCurrentException();
/// Adds the exception classes.
void addErrors(py::module_ &module);

/// The body of a C API slot that returns an object.
template <typename Body> PyObject *guarded(Body body) noexcept {
  try {
    return py::object(body()).release().ptr();
  } catch (...) {
    raiseCurrentException();
    return nullptr;
  }
}

/// The body of one that returns a status.
template <typename Body> int guardedStatus(Body body) noexcept {
  try {
    body();
    return 0;
  } catch (...) {
    raiseCurrentException();
    return -1;
  }
}

template <typename Function> PyType_Slot slot(int id, Function *function) {
  return {id, reinterpret_cast<void *>(function)};
}

template <typename Function> PyMethodDef method(const char *name, Function *function, int flags) noexcept {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(function)), flags, nullptr};
}

/// Makes a class that Python can subclass, and adds it to the module. `name` is the full, static name.
PyTypeObject *addType(py::module_ &module, const char *name, std::size_t size, std::vector<PyType_Slot> slots,
                      unsigned long flags = 0);

} // namespace tj::frontend
