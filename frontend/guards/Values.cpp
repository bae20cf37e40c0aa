// Compares Python values and NumPy arrays with earlier ones, without running Python code.

#include "frontend/guards/Values.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

namespace tj::guards {
namespace {

PyArrayObject *asArray(PyObject *object) { return reinterpret_cast<PyArrayObject *>(object); }

bool sameBits(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }

bool equalTuples(PyObject *a, PyObject *b) {
  PyObject **first = PySequence_Fast_ITEMS(a);
  PyObject **second = PySequence_Fast_ITEMS(b);
  return std::equal(first, first + PyTuple_GET_SIZE(a), second, second + PyTuple_GET_SIZE(b), sameValue);
}

/// A NumPy number is an object header and then its value. Padding that differs costs only a run of the body.
bool equalNumPyNumbers(PyObject *a, PyObject *b) {
  PyArray_Descr *dtype = PyArray_DescrFromScalar(a);
  size_t size = PyDataType_ELSIZE(dtype);
  size_t offset = std::max<size_t>(sizeof(PyObject), PyDataType_ALIGNMENT(dtype));
  Py_DECREF(dtype);
  return std::memcmp(reinterpret_cast<char *>(a) + offset, reinterpret_cast<char *>(b) + offset, size) == 0;
}

bool isNumPyNumber(PyObject *object) {
  return !PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) && PyArray_IsScalar(object, Number) &&
         !PyArray_IsScalar(object, Timedelta);
}

} // namespace

bool importNumPy() { return PyArray_ImportNumPyAPI() == 0; }

bool isArray(PyObject *object) { return PyArray_Check(object); }

bool equalImmutables(PyObject *a, PyObject *b) {
  if (Py_TYPE(a) != Py_TYPE(b))
    return false;
  if (PyFloat_CheckExact(a))
    return sameBits(PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b));
  if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a))
    return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  if (PyComplex_CheckExact(a))
    return sameBits(PyComplex_RealAsDouble(a), PyComplex_RealAsDouble(b)) &&
           sameBits(PyComplex_ImagAsDouble(a), PyComplex_ImagAsDouble(b));
  if (PyTuple_CheckExact(a))
    return equalTuples(a, b);
  if (PyMethod_Check(a))
    return PyMethod_GET_FUNCTION(a) == PyMethod_GET_FUNCTION(b) && PyMethod_GET_SELF(a) == PyMethod_GET_SELF(b);
  return isNumPyNumber(a) && equalNumPyNumbers(a, b);
}

ArraySnapshot::ArraySnapshot(PyObject *array, bool withContent) : extent(extentOf(array)) {
  PyArrayObject *source = asArray(array);
  dtype = PyArray_DESCR(source);
  data = PyArray_DATA(source);
  flags = PyArray_FLAGS(source);
  shape.assign(PyArray_DIMS(source), PyArray_DIMS(source) + PyArray_NDIM(source));
  strides.assign(PyArray_STRIDES(source), PyArray_STRIDES(source) + PyArray_NDIM(source));
  if (withContent)
    content.assign(extent.begin, extent.end);
}

bool ArraySnapshot::matches(PyObject *array) const {
  PyArrayObject *now = asArray(array);
  return PyArray_DESCR(now) == dtype && PyArray_DATA(now) == data && PyArray_FLAGS(now) == flags &&
         PyArray_NDIM(now) == std::ssize(shape) && std::equal(shape.begin(), shape.end(), PyArray_DIMS(now)) &&
         std::equal(strides.begin(), strides.end(), PyArray_STRIDES(now)) &&
         std::memcmp(content.data(), extent.begin, content.size()) == 0;
}

bool ArraySnapshot::mayOverlap(PyObject *array) const {
  Extent other = extentOf(array);
  return other.begin < extent.end && extent.begin < other.end;
}

ArraySnapshot::Extent ArraySnapshot::extentOf(PyObject *array) {
  PyArrayObject *source = asArray(array);
  const char *start = PyArray_BYTES(source);
  Extent result{start, start + PyArray_ITEMSIZE(source)};
  for (int axis = 0; axis < PyArray_NDIM(source); ++axis) {
    if (PyArray_DIM(source, axis) == 0)
      return {start, start};
    Py_ssize_t reach = (PyArray_DIM(source, axis) - 1) * PyArray_STRIDE(source, axis);
    (reach < 0 ? result.begin : result.end) += reach;
  }
  return result;
}

} // namespace tj::guards
