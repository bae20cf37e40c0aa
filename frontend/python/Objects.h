// The Python objects that stand for arrays and sizes. The package subclasses their types, and adds most methods.
#pragma once

#include "frontend/core/Recorder.h"
#include "frontend/core/Sharing.h"
#include "frontend/python/Arrays.h"

namespace tj::frontend {

/// What the Python package tells the extension, once, when it is imported.
struct Package {
  PyTypeObject *tensor = nullptr, *standIn = nullptr, *scalarStandIn = nullptr, *symInt = nullptr, *symFloat = nullptr,
               *shape = nullptr;
  /// Frames in these folders are not the user's.
  std::vector<std::string> libraryFolders;
  /// Of new Tensors. It may change at any time.
  tj_device defaultDevice = TJ_HOST;

  bool holds(std::string_view file) const {
    return std::ranges::any_of(libraryFolders, [&](const std::string &folder) { return file.starts_with(folder); });
  }
};
extern Package package;

bool isLibraryCode(PyCodeObject *code);

struct TensorObject {
  PyObject base;
  Ref<Cell> cell;
};

/// An ndarray or a NumPy scalar while it is traced.
struct StandIn {
  Ref<Cell> cell;
  bool isScalar = false;
  View view = {};
  Ref<Trace> origin = {}; ///< Whose symbols the view uses.

  /// The view's value, while the cell's is `seenBase`.
  std::uint64_t seenEpoch = 0;
  ValueId seenBase = 0, seenValue = 0;
  /// Its real array, once someone may keep its address without holding that.
  py::object loan = {};

  int rank() const { return view.empty() ? cell->rank() : view.back().attrs.type.rank(); }
  DType dtype() const { return view.empty() ? cell->dtype() : view.back().attrs.type.dtype; }
  bool isWritable() const { return !isScalar && !cell->isReadOnly && frontend::isWritable(view); }
  /// This thread's recorder, if the stand-in belongs to it. Otherwise it acts as its array.
  Recorder *recorder() const;
  SizeValues sizeValues() const;

  /// These are parts of an op of its recorder.
  const View &currentView(Recorder &recorder);
  TensorType type(Recorder &recorder);
  ValueId read(Recorder &recorder);
  void write(Recorder &recorder, ValueId value);
  /// Gives its cell's strides, for `currentView` to change.
  StrideFinder findStrides(Recorder &recorder) const;

  /// The sizes and strides that it has or will have. Nothing if they depend on data, or it would need a copy.
  std::optional<Buffer> layout() const;
  /// Computes it, as a host read.
  void compute(const char *reason) const;
  /// Its memory, once it is computed.
  Buffer buffer() const;
  /// The real array or scalar, for code that may write it and keep it.
  py::object lend(const char *reason) const;
};

struct StandInObject {
  PyObject base;
  /// Some compiled code casts whatever it is given to an ndarray. These zeros make it see one that it cannot use.
  std::byte arrayFields[offsetof(PyArrayObject_fields, weakreflist) - sizeof(PyObject)];
  StandIn state;
};

struct SymIntObject {
  PyObject base;
  Ref<Trace> origin;
  Size size;
};

extern PyTypeObject *tensorBase, *standInBase, *symIntBase;

inline bool isTensor(py::handle object) {
  return Py_TYPE(object.ptr()) == package.tensor || PyType_IsSubtype(Py_TYPE(object.ptr()), tensorBase);
}
inline bool isStandIn(py::handle object) {
  return Py_TYPE(object.ptr()) == package.standIn || Py_TYPE(object.ptr()) == package.scalarStandIn;
}
inline bool isSymInt(py::handle object) { return Py_TYPE(object.ptr()) == package.symInt; }
inline bool isSymFloat(py::handle object) { return Py_TYPE(object.ptr()) == package.symFloat; }

inline Cell &cellOf(py::handle tensor) { return *reinterpret_cast<TensorObject *>(tensor.ptr())->cell; }
inline StandIn &asStandIn(py::handle object) { return reinterpret_cast<StandInObject *>(object.ptr())->state; }
inline SymIntObject &asSymInt(py::handle object) { return *reinterpret_cast<SymIntObject *>(object.ptr()); }

/// Whether it is a stand-in whose arithmetic is being recorded.
inline bool isTraced(py::handle object) {
  return isStandIn(object) && asStandIn(object).recorder() && !numPyTrapsErrors();
}

py::object makeTensor(Ref<Cell> cell, PyTypeObject *type = package.tensor);
/// None for a null cell.
py::list tensorsOf(const Cells &cells);
Cells cellsOf(py::handle tensors);
py::object makeStandIn(StandIn state);
/// A plain int if the size is constant.
py::object makeSize(Trace &trace, const Size &size);
/// A tuple of the given type.
py::object makeShape(Trace &trace, const Shape &shape, PyTypeObject *type);
py::object retypeTuple(py::tuple items, PyTypeObject *type);

/// Computes a cell that Python is about to look at.
const Buffer &readOnHost(Cell &cell, const char *reason);
/// A dense copy. Other threads run while it waits for a GPU.
Buffer copyUnlocked(const Buffer &buffer, tj_device device);
/// Computes a Tensor, and fixes its memory for another library to share.
Cell &pinForExport(py::handle tensor);
py::handle requireTensor(py::handle object);

/// Frees an object whose C++ fields follow its header.
template <typename Object> void deallocate(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  reinterpret_cast<Object *>(self)->~Object();
  type->tp_free(self);
  Py_DECREF(type);
}

void addTensorType(py::module_ &module);
void addStandInType(py::module_ &module);
void addSymIntType(py::module_ &module);

} // namespace tj::frontend
