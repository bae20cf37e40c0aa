// The compiler's account of a graph, for people.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace tj::compiler {

/// "model.py:12", or "" if the location has no line.
std::string describe(mlir::Location location);

/// Each fusion with its ops, their source lines and the reason that its result is stored.
std::string explainFusions(mlir::ModuleOp module);
/// The launches, kernels and arena of each program.
std::string explainPlan(mlir::ModuleOp module);

} // namespace tj::compiler
