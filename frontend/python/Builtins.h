// The groups of functions in the extension module.
#pragma once

#include "frontend/core/Ref.h"
#include "frontend/python/Interop.h"

PYBIND11_DECLARE_HOLDER_TYPE(T, tj::frontend::Ref<T>, true)

namespace tj::frontend {

/// Ops.
void addBuiltins(py::module_ &module);
/// Loops, branches and assertions.
void addControl(py::module_ &module);
/// The passage of values between graphs and Python.
void addCapturedTables(py::module_ &module);
void addTransfers(py::module_ &module);
/// Printing and loading graphs.
void addFiles(py::module_ &module);
/// Naming and dumping them.
void addDump(py::module_ &module);
/// Random generators.
void addRandom(py::module_ &module);

} // namespace tj::frontend
