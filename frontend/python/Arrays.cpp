#include "frontend/python/Arrays.h"

#include "ops/Error.h"

// What numpy/arrayobject.h declares under NO_IMPORT_ARRAY.
// NOLINTBEGIN(readability-identifier-naming)
void **tjNumPyApi = nullptr;
int PyArray_RUNTIME_VERSION = 0;
// NOLINTEND(readability-identifier-naming)

namespace tj::frontend {

static constexpr int kTypeNumbers[] = {NPY_BOOL,    NPY_INT8,    NPY_INT16,     NPY_INT32,     NPY_INT64,
                                       NPY_UINT8,   NPY_UINT16,  NPY_UINT32,    NPY_UINT64,    NPY_FLOAT16,
                                       NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};

static PyArray_Descr *descriptors[kNumDTypes];
static std::optional<DType> dtypesByNumber[NPY_NTYPES_LEGACY];
/// The context variable that `numpy.errstate` sets.
static PyObject *errorState;

void importNumPy() {
  py::module_ core = py::module_::import("numpy._core._multiarray_umath");
  tjNumPyApi = py::capsule(core.attr("_ARRAY_API")).get_pointer<void *>();
  PyArray_RUNTIME_VERSION = static_cast<int>(PyArray_GetNDArrayCFeatureVersion());
  if (PyArray_GetNDArrayCVersion() != NPY_ABI_VERSION)
    throw py::import_error("tracejit was built for NumPy 2");
  for (std::size_t i = 0; i < std::size(kTypeNumbers); ++i) {
    descriptors[i] = PyArray_DescrFromType(kTypeNumbers[i]);
    dtypesByNumber[kTypeNumbers[i]] = static_cast<DType>(i);
  }
  dtypesByNumber[NPY_LONGLONG] = DType::I64;
  dtypesByNumber[NPY_ULONGLONG] = DType::U64;
  errorState = py::object(core.attr("_extobj_contextvar")).release().ptr();
}

/// ml_dtypes takes far longer to import than tracejit, so that waits until bfloat16 is used.
static PyArray_Descr *descriptorOf(DType dtype) {
  PyArray_Descr *&descriptor = descriptors[static_cast<int>(dtype)];
  if (!descriptor && !PyArray_DescrConverter(py::module_::import("ml_dtypes").attr("bfloat16").ptr(), &descriptor))
    throw py::error_already_set();
  return descriptor;
}

static std::optional<DType> dtypeOf(const PyArray_Descr *descriptor, Flavor flavor) {
  if (!PyArray_ISNBO(descriptor->byteorder))
    return std::nullopt;
  if (descriptor->type_num >= 0 && descriptor->type_num < NPY_NTYPES_LEGACY)
    return dtypesByNumber[descriptor->type_num];
  const bool isBfloat16 = descriptor->typeobj && descriptor->typeobj->tp_name == std::string_view("ml_dtypes.bfloat16");
  return isBfloat16 && flavor == Flavor::Tensor ? std::optional(DType::BF16) : std::nullopt;
}

DType parseDType(py::handle object) {
  if (PyUnicode_Check(object.ptr()) && PyUnicode_CompareWithASCIIString(object.ptr(), "bfloat16") == 0)
    return DType::BF16;
  PyArray_Descr *descriptor = nullptr;
  if (!PyArray_DescrConverter(object.ptr(), &descriptor))
    throw py::error_already_set();
  py::object owner = steal(reinterpret_cast<PyObject *>(descriptor));
  if (std::optional<DType> dtype = dtypeOf(descriptor, Flavor::Tensor))
    return *dtype;
  throw Error(ErrorKind::Type, "tracejit has no dtype " + std::string(py::str(owner)));
}

py::object dtypeObject(DType dtype) { return borrow(reinterpret_cast<PyObject *>(descriptorOf(dtype))); }

bool viewNdarray(py::handle object, Buffer &buffer, Flavor flavor) {
  if (!PyArray_CheckExact(object.ptr()))
    return false;
  PyArrayObject *array = asNdarray(object);
  std::optional<DType> dtype = dtypeOf(PyArray_DESCR(array), flavor);
  int rank = PyArray_NDIM(array);
  if (!dtype || rank > kMaxRank || !PyArray_ISALIGNED(array))
    return false;
  buffer.data = PyArray_BYTES(array);
  buffer.dtype = *dtype;
  buffer.shape = Dims(std::span(PyArray_DIMS(array), rank));
  buffer.strides = buffer.shape;
  int shift = std::countr_zero(static_cast<unsigned>(byteWidth(*dtype)));
  for (int axis = 0; axis < rank; ++axis) {
    buffer.strides[axis] = PyArray_STRIDES(array)[axis] >> shift;
    // Any other dtype is aligned to its width, so its strides are whole elements.
    if (isComplex(*dtype) && buffer.shape[axis] > 1 && PyArray_STRIDES(array)[axis] % byteWidth(*dtype) != 0)
      return false;
  }
  return true;
}

Ref<Storage> storageOwnedBy(py::handle owner) {
  return new Storage(owner.inc_ref().ptr(), [](void *object) { Py_DECREF(static_cast<PyObject *>(object)); });
}

py::object makeNdarray(const Buffer &buffer, py::object base, bool isWritable) {
  npy_intp strides[kMaxRank];
  for (int axis = 0; axis < buffer.rank(); ++axis)
    strides[axis] = buffer.strides[axis] * byteWidth(buffer.dtype);
  PyArray_Descr *descriptor = descriptorOf(buffer.dtype);
  Py_INCREF(descriptor);
  py::object array = steal(PyArray_NewFromDescr(&PyArray_Type, descriptor, buffer.rank(), buffer.shape.begin(), strides,
                                                buffer.data, isWritable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(asNdarray(array), base.release().ptr()) < 0)
    throw py::error_already_set();
  return array;
}

template <int Loans> static py::object holderOf(Storage *storage) {
  py::object holder = steal(PyCapsule_New(storage, nullptr, [](PyObject *capsule) {
    auto *held = static_cast<Storage *>(PyCapsule_GetPointer(capsule, nullptr));
    held->loans -= Loans;
    held->release();
  }));
  storage->retain();
  storage->loans += Loans;
  return holder;
}

py::object makeNdarray(const Buffer &buffer) { return makeNdarray(buffer, holderOf<0>(buffer.storage.get()), true); }

py::object lendNdarray(const Buffer &buffer, bool isWritable) {
  return makeNdarray(buffer, holderOf<1>(buffer.storage.get()), isWritable);
}

py::object makeNumPyScalar(const Buffer &buffer) {
  return steal(PyArray_Scalar(buffer.data, descriptorOf(buffer.dtype), nullptr));
}

std::optional<Scalar> readNumPyScalar(py::handle object, Flavor flavor) {
  if (!PyArray_IsScalar(object.ptr(), Generic))
    return std::nullopt;
  PyArray_Descr *descriptor = PyArray_DescrFromScalar(object.ptr());
  py::object owner = steal(reinterpret_cast<PyObject *>(descriptor));
  std::optional<DType> dtype = dtypeOf(descriptor, flavor);
  if (!dtype || isComplex(*dtype))
    return std::nullopt;
  Scalar value{*dtype};
  PyArray_ScalarAsCtype(object.ptr(), &value.bits);
  return value;
}

std::optional<DType> complexScalarType(py::handle object) {
  if (PyComplex_CheckExact(object.ptr()) || Py_IS_TYPE(object.ptr(), &PyCDoubleArrType_Type))
    return DType::C128;
  return Py_IS_TYPE(object.ptr(), &PyCFloatArrType_Type) ? std::optional(DType::C64) : std::nullopt;
}

bool numPyTrapsErrors() {
  static PyObject *lastState = nullptr;
  static bool lastAnswer = false;
  PyObject *found = nullptr;
  if (PyContextVar_Get(errorState, Py_None, &found) < 0)
    throw py::error_already_set();
  py::object state = steal(found);
  if (state.is_none() || state.ptr() == lastState)
    return !state.is_none() && lastAnswer;

  bool traps = false;
  for (auto [error, action] : py::dict(py::module_::import("numpy").attr("geterr")()))
    traps |= action.equal(py::str("raise")) || action.equal(py::str("call"));
  lastAnswer = traps;
  Py_XSETREF(lastState, state.release().ptr());
  return traps;
}

} // namespace tj::frontend
