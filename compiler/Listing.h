// The ops of a simplified graph, as plain data.
#pragma once

#include "compiler/Compiler.h"

#include "mlir/IR/BuiltinOps.h"

namespace tj::compiler {

/// `module` was imported with `Locations::Nodes`.
std::vector<ListedOp> listOps(mlir::ModuleOp module);

} // namespace tj::compiler
