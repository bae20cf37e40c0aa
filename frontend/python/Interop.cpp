#include "frontend/python/Interop.h"

#include "frontend/core/Check.h"
#include "frontend/core/Host.h"
#include "frontend/core/Promotion.h"
#include "ops/Error.h"

namespace tj::frontend {

static PyObject *shapeError, *traceError, *checkError, *noLoweringError;

static PyObject *classOf(ErrorKind kind) {
  switch (kind) {
  case ErrorKind::Value:
    return shapeError;
  case ErrorKind::Type:
    return PyExc_TypeError;
  case ErrorKind::Index:
    return PyExc_IndexError;
  case ErrorKind::Overflow:
    return PyExc_OverflowError;
  case ErrorKind::Assertion:
    return PyExc_AssertionError;
  default:
    return PyExc_RuntimeError;
  }
}

static PyObject *classOf(tj_status status) {
  switch (status) {
  case TJ_ERROR_USAGE:
  case TJ_ERROR_DTYPE:
    return PyExc_TypeError;
  case TJ_ERROR_SHAPE:
  case TJ_ERROR_CONDITION:
    return shapeError;
  case TJ_ERROR_INDEX:
    return PyExc_IndexError;
  case TJ_ERROR_OVERFLOW:
    return PyExc_OverflowError;
  case TJ_ERROR_ZERO_DIVISION:
    return PyExc_ZeroDivisionError;
  case TJ_ERROR_ASSERTION:
    return PyExc_AssertionError;
  case TJ_ERROR_OUT_OF_MEMORY:
    return PyExc_MemoryError;
  case TJ_ERROR_UNSUPPORTED:
  case TJ_ERROR_DEVICE:
  case TJ_ERROR_CUSTOM_CALL:
    return PyExc_RuntimeError;
  default:
    return PyExc_ValueError;
  }
}

static void raiseAtSite(PyObject *type, const char *message) {
  PyErr_Format(type, "%s: %s", currentSite()->str().c_str(), message);
}

/// Whether it starts as "model.py:12: " does. A graph knows the lines of its own ops.
static bool beginsWithSite(std::string_view message) {
  std::string_view head = message.substr(0, message.find(": "));
  std::size_t lastOther = head.find_last_not_of("0123456789");
  return lastOther != std::string_view::npos && lastOther + 1 < head.size() && head[lastOther] == ':';
}

void raiseCurrentException() {
  try {
    throw;
  } catch (py::error_already_set &error) {
    error.restore();
  } catch (const py::builtin_exception &error) {
    error.set_error();
  } catch (const Error &error) {
    raiseAtSite(classOf(error.kind()), error.what());
  } catch (const TraceError &error) {
    raiseAtSite(traceError, error.what());
  } catch (const CheckError &error) {
    PyErr_SetString(checkError, error.what());
  } catch (const RuntimeError &error) {
    if (beginsWithSite(error.what()))
      PyErr_SetString(classOf(error.status), error.what());
    else if (error.status != TJ_ERROR_IO)
      raiseAtSite(classOf(error.status), error.what());
    else if (PyObject *arguments = Py_BuildValue("(is)", error.errorNumber, error.what()))
      PyErr_SetObject(PyExc_OSError, py::reinterpret_steal<py::object>(arguments).ptr());
  } catch (const NoLowering &) {
    PyErr_SetNone(noLoweringError);
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  } catch (const std::exception &error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void addErrors(py::module_ &module) {
  auto add = [&](const char *name, const char *doc, py::handle bases) {
    py::object type = steal(PyErr_NewExceptionWithDoc(("tracejit." + std::string(name)).c_str(), doc, bases.ptr(), {}));
    module.attr(name) = type;
    return type.release().ptr();
  };
  // NumPy raises ValueError for bad shapes, and MegEngine RuntimeError.
  shapeError = add("ShapeError", "The sizes or axes of an op's operands do not suit it.",
                   tupleOf(std::array{PyExc_ValueError, PyExc_RuntimeError}));
  traceError = add("TraceError", "A use that tracing cannot serve.", PyExc_ValueError);
  checkError = add("CheckError", "Compiled code gave another value than its ops do one at a time.", PyExc_RuntimeError);
  noLoweringError = add("NoLowering", "A NumPy operation must run in NumPy.", PyExc_NotImplementedError);
  py::register_local_exception_translator([](std::exception_ptr exception) {
    try {
      std::rethrow_exception(std::move(exception));
    } catch (...) {
      raiseCurrentException();
    }
  });
}

PyTypeObject *addType(py::module_ &module, const char *name, std::size_t size, std::vector<PyType_Slot> slots,
                      unsigned long flags) {
  slots.push_back({0, nullptr});
  PyType_Spec spec{name, static_cast<int>(size), 0,
                   static_cast<unsigned>(Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE | flags),
                   slots.data()};
  py::object type = steal(PyType_FromSpec(&spec));
  module.attr(type.attr("__name__")) = type;
  return reinterpret_cast<PyTypeObject *>(type.release().ptr());
}

} // namespace tj::frontend
