// Compares Python values and NumPy arrays with earlier ones, without running Python code.
#pragma once

#include <Python.h>

#include <memory>
#include <string>
#include <vector>

namespace tj::guards {

struct Release {
  void operator()(PyObject *object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Release>;

inline PyObject *orNone(PyObject *object) { return object ? object : Py_None; }

/// Loads NumPy's C API. False means that an exception is set.
bool importNumPy();

bool isArray(PyObject *object);

/// Whether two distinct objects are interchangeable: scalars of one type with the same bits, or tuples or bound
/// methods made of the same values.
bool equalImmutables(PyObject *a, PyObject *b);

/// Null stands for an absent value.
inline bool sameValue(PyObject *a, PyObject *b) { return a == b || (a && b && equalImmutables(a, b)); }

/// An ndarray as it was when a guard was made. The array's dtype must be kept alive.
class ArraySnapshot {
public:
  ArraySnapshot(PyObject *array, bool withContent);

  bool matches(PyObject *array) const;
  bool mayOverlap(PyObject *array) const;

private:
  struct Extent {
    const char *begin;
    const char *end;
  };
  static Extent extentOf(PyObject *array);

  const void *dtype;
  const void *data;
  int flags;
  std::vector<Py_ssize_t> shape;
  std::vector<Py_ssize_t> strides;
  Extent extent;
  std::string content;
};

} // namespace tj::guards
