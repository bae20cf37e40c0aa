// From the flat graph to the tj dialect.
#pragma once

#include "ops/Graph.h"

#include "mlir/IR/BuiltinOps.h"

namespace tj::compiler {

/// A module with the graph's symbols and a `tj.graph @main`.
mlir::OwningOpRef<mlir::ModuleOp> importGraph(const Graph &graph, mlir::MLIRContext &context);

} // namespace tj::compiler
