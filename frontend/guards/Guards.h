// Checks, on each call, that all that a traced function's body can reach is as it was. tracejit._guards makes guards.
#pragma once

#include <Python.h>

#include <cstdint>
#include <span>

namespace tj::guards {

/// What guards need to know of Tensors.
struct TensorHooks {
  PyTypeObject *type;
  /// A hash of a Tensor's dtype and shape. It must not run Python code.
  uint64_t (*typeHash)(PyObject *tensor);
};

/// Adds `Guards`, `attributes_of` and `TensorType` to the extension module. False means that an exception is set.
bool addToModule(PyObject *module, TensorHooks hooks);

/// Whether a `Guards` object holds for a call. `arrays` are the call's ndarrays and Tensors, and `objects` are its
/// other arguments, as they were given to `Judge.watch`. It runs no Python code, and sets no exception.
bool hold(PyObject *guards, std::span<PyObject *const> objects, std::span<PyObject *const> arrays);

} // namespace tj::guards
