// Custom calls: recording one, and the function through which a graph calls Python.
#pragma once

#include "frontend/python/Interop.h"
#include "ops/Graph.h"

namespace tj::frontend {

/// True for a custom call of a Python function, which only this process can make.
bool callsPython(const Node &node);

void addCustomCalls(py::module_ &module);

} // namespace tj::frontend
