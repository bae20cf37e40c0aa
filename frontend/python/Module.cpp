// tracejit._core.
#include "frontend/guards/Guards.h"
#include "frontend/python/Builtins.h"
#include "frontend/python/CustomCalls.h"
#include "frontend/python/Function.h"

namespace tj::frontend {

static PyTypeObject *keepSubclass(const py::type &type, PyTypeObject *base) {
  auto *subclass = reinterpret_cast<PyTypeObject *>(type.inc_ref().ptr());
  if (!PyType_IsSubtype(subclass, base))
    throw py::type_error(std::string("expected a subclass of ") + base->tp_name);
  return subclass;
}

static void registerPackage(const py::type &tensor, const py::type &standIn, const py::type &scalarStandIn,
                            const py::type &symInt, const py::type &symFloat, const py::type &shape,
                            std::vector<std::string> libraryFolders) {
  package = {keepSubclass(tensor, tensorBase),
             keepSubclass(standIn, standInBase),
             keepSubclass(scalarStandIn, standInBase),
             keepSubclass(symInt, symIntBase),
             keepSubclass(symFloat, &PyBaseObject_Type),
             keepSubclass(shape, &PyTuple_Type),
             std::move(libraryFolders)};
  // NumPy takes only a sequence for a shape or a list of axes. A Python class cannot fill this slot but by a method
  // that would slow every subscript.
  package.standIn->tp_as_sequence->sq_item = [](PyObject *array, Py_ssize_t index) {
    return guarded([&] { return steal(PyObject_GetItem(array, py::int_(index).ptr())); });
  };
}

static std::uint64_t hashTensorType(PyObject *tensor) {
  const Cell &cell = cellOf(tensor);
  std::uint64_t hash = cell.writer ? 0 : static_cast<std::uint64_t>(cell.buffer.dtype) + 1;
  for (std::int64_t size : cell.buffer.shape)
    hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 + size;
  return hash;
}

} // namespace tj::frontend

PYBIND11_MODULE(_core, module) {
  using namespace tj::frontend;
  importNumPy();
  addErrors(module);
  addTensorType(module);
  addStandInType(module);
  addSymIntType(module);
  addFunctionType(module);
  addBuiltins(module);
  addControl(module);
  addCustomCalls(module);
  addGradients(module);
  addCapturedTables(module);
  addTransfers(module);
  addFiles(module);
  addDump(module);
  addReport(module);
  addAutocast(module);
  addProductHook(module);
  addRandom(module);
  addDevices(module);
  addDLPack(module);
  if (!tj::guards::addToModule(module.ptr(), {tensorBase, hashTensorType}))
    throw py::error_already_set();
  module.def("register_package", registerPackage);
  module.def("get_num_threads", tj_get_num_threads);
  module.def("set_num_threads", [](std::int32_t count) {
    if (tj_status status = tj_set_num_threads(count); status != TJ_OK)
      throw py::value_error(tj_last_error());
  });
}
