// The array methods that are too common to go through Python: reductions, `reshape` and `T`.
#pragma once

#include "frontend/python/Operands.h"

namespace tj::frontend {

/// Records one of the reductions of core/Ops.h. With no `dtype`, the rules of the array's kind choose it.
py::object recordReduction(std::string_view name, py::handle array, py::handle axis, bool keepsDims, py::handle dtype);

/// Records `numpy.<name>(array, *arguments, **keywords)` for a stand-in. Null unless it has just an axis and
/// `keepdims`.
py::object tryPlainReduction(std::string_view name, py::handle array, Objects arguments, PyObject *keywords);

py::object reshape(py::handle array, py::handle shape);
/// Reverses the axes.
py::object transpose(py::handle array);

} // namespace tj::frontend
