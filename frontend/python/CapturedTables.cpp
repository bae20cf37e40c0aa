// Records `table[i]` where only the index is traced. NumPy has no protocol for that, so while any body runs, ndarray's
// subscript slot leads here first.
#include "frontend/python/Builtins.h"
#include "frontend/python/Operands.h"

namespace tj::frontend {

/// Each recording compares a captured array with its copy. For a larger one, a split costs less.
static constexpr npy_intp kMaxTableBytes = 1 << 20;

static binaryfunc plainSubscript;

static PyObject *subscript(PyObject *array, PyObject *key) {
  Recorder *recorder = Recorder::current();
  if (!recorder || !PyArray_CheckExact(array))
    return plainSubscript(array, key);
  return guarded([&] {
    py::handle parts = key;
    const Trace &trace = recorder->trace();
    if (std::ranges::any_of(partsOf(parts), isTraced) &&
        (PyArray_NBYTES(asNdarray(array)) <= kMaxTableBytes || trace.mustStayWhole || !trace.openRegions.empty())) {
      py::handle standIn(reinterpret_cast<PyObject *>(package.standIn));
      if (py::object result = standIn.attr("_look_up")(py::handle(array), parts); !result.is_none())
        return result;
    }
    return steal(plainSubscript(array, key));
  });
}

void addCapturedTables(py::module_ &module) {
  plainSubscript = PyArray_Type.tp_as_mapping->mp_subscript;
  module.def("watch_subscripts",
             [](bool watches) { PyArray_Type.tp_as_mapping->mp_subscript = watches ? subscript : plainSubscript; });
}

} // namespace tj::frontend
