// A call's arguments, flattened into what decides whether an earlier call can be repeated.
#pragma once

#include "frontend/python/Objects.h"

namespace tj::frontend {

/// Containers deeper than this are opaque. That also ends cycles.
constexpr int kMaxNesting = 16;

inline bool isNamedTuple(PyObject *object) {
  return PyTuple_Check(object) && (Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE) &&
         Py_TYPE(object)->tp_base->tp_basicsize == PyTuple_Type.tp_basicsize &&
         (Py_TYPE(object) == package.shape || PyObject_HasAttrString(object, "_make"));
}

struct ArrayArgument {
  PyObject *given; ///< What the caller passed. For a stand-in of another call, that is not the array itself.
  Cell *cell;      ///< A Tensor's; null for an ndarray.
  Buffer ndarray;
  bool isDense = true;

  const Buffer &buffer() const { return cell ? cell->buffer : ndarray; }
};

/// Borrows the arguments.
struct Signature {
  /// For an eager op, sizes that deserve other code count as structure, and a Tensor's attributes do not.
  void describe(Objects arguments, PyObject *keywordNames, const Settings &settings);
  void clear();
  /// Of all but the identities of objects and the contents of arrays.
  std::uint64_t hash() const;

  /// Containers, types, dtypes, ranks, kinds of stride, and which arrays are one object.
  std::vector<std::uint64_t> structure;
  /// The values of numbers and strings.
  std::vector<std::uint64_t> scalars;
  /// For each array: its sizes, then its strides unless it is dense.
  std::vector<std::int64_t> layout;
  /// The distinct Tensors and ndarrays.
  std::vector<ArrayArgument> arrays;
  std::vector<PyObject *> arrayObjects;
  /// All other leaves.
  std::vector<PyObject *> objects;
  /// The records that were taken apart, as they hold arrays.
  std::vector<PyObject *> records;
  bool hasNdarray = false, hasMutableContainer = false, repeatsArray = false;

private:
  void add(PyObject *object, int depth);
  bool addArray(PyObject *given);
  bool addScalar(PyObject *object);
  bool addRecord(PyObject *record, int depth);
  bool addRepeat(PyObject *container);
  void addObject(PyObject *object);
  void addClassOf(PyObject *object);
  void addAttributes(PyObject *tensor);

  std::vector<py::object> lent;
  /// The lists, dicts and records so far.
  std::vector<PyObject *> containers;
  bool isEager = false;
};

} // namespace tj::frontend
