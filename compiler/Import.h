// From the flat graph to the tj dialect.
#pragma once

#include "ops/Graph.h"

#include "mlir/IR/BuiltinOps.h"

namespace tj::compiler {

/// What an op's location tells: the user's line; the same unless it `isCaller`; or the node that it comes from.
enum class Locations : std::uint8_t { Lines, HashedLines, Nodes };

/// A module with the graph's symbols and a `tj.graph @main`.
mlir::OwningOpRef<mlir::ModuleOp> importGraph(const Graph &graph, mlir::MLIRContext &context,
                                              Locations locations = Locations::Lines);

} // namespace tj::compiler
