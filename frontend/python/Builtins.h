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
/// Recordings of gradients, and the rules of composites.
void addGradients(py::module_ &module);
/// Captured arrays that traced values index.
void addCapturedTables(py::module_ &module);
/// The passage of values between graphs and Python.
void addTransfers(py::module_ &module);
/// Loading graphs.
void addFiles(py::module_ &module);
/// Naming and dumping them.
void addDump(py::module_ &module);
/// Looking at them.
void addReport(py::module_ &module);
/// The settings of mixed precision.
void addAutocast(py::module_ &module);
/// The hook that `quantization` sees products through.
void addProductHook(py::module_ &module);
/// Random generators.
void addRandom(py::module_ &module);
/// Moving Tensors, and the settings for GPUs.
void addDevices(py::module_ &module);
/// Sharing GPU memory.
void addDLPack(py::module_ &module);

} // namespace tj::frontend
