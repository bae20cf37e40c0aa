// Buffers and dtypes as NumPy has them.
#pragma once

#include "frontend/core/Buffer.h"
#include "frontend/core/Promotion.h"
#include "frontend/python/Interop.h"

namespace tj::frontend {

void importNumPy();

inline PyArrayObject *asNdarray(py::handle object) { return reinterpret_cast<PyArrayObject *>(object.ptr()); }

/// Anything that `numpy.dtype` takes. Throws for a type that we lack.
DType parseDType(py::handle object);
py::object dtypeObject(DType dtype);

/// Points `buffer` at the memory, with no storage. False unless it is a plain, aligned ndarray of a dtype that we have.
/// Only Tensors have bfloat16: for ndarrays, ml_dtypes defines its arithmetic.
bool viewNdarray(py::handle object, Buffer &buffer, Flavor flavor = Flavor::NumPy);
/// Storage that keeps a Python object alive.
Ref<Storage> storageOwnedBy(py::handle owner);

/// An ndarray over the buffer's memory that keeps `base` alive.
py::object makeNdarray(const Buffer &buffer, py::object base, bool isWritable);
/// A writable one that keeps the storage alive.
py::object makeNdarray(const Buffer &buffer);
/// One that counts as a loan of the storage for as long as it, or any view of it, lives.
py::object lendNdarray(const Buffer &buffer, bool isWritable);
/// The first element.
py::object makeNumPyScalar(const Buffer &buffer);
/// Of a scalar that is not complex.
std::optional<Scalar> readNumPyScalar(py::handle object, Flavor flavor = Flavor::NumPy);
/// Of a complex number of Python's or NumPy's.
std::optional<DType> complexScalarType(py::handle object);

/// True if `numpy.errstate` asks for an exception or a call on a floating-point error.
bool numPyTrapsErrors();

} // namespace tj::frontend
