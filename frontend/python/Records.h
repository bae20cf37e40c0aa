// Objects that are nothing but their attributes, and so can be taken apart and made again as a dict can.
#pragma once

#include "frontend/python/Interop.h"

namespace tj::frontend {

/// A `SimpleNamespace`, or an instance of a Python class that has no say in how its instances are made or freed.
bool isPlainInstance(py::handle object);
/// Such an instance of a dataclass, or a `SimpleNamespace`.
bool isRecord(py::handle object);

/// A new dict of its attributes, those in slots too.
py::dict fieldsOf(py::handle object);
/// Gives it these attributes and no others, also if it is frozen.
void setFields(py::handle object, const py::dict &fields);
/// An instance with these attributes, made without `__init__`.
py::object makeInstance(py::handle type, const py::dict &fields);
/// The instance dict, if it has an entry. This makes no dict, and so is quick for a new Tensor.
PyObject *ownAttributes(py::handle object);

} // namespace tj::frontend
