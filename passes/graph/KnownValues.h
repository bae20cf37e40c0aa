// Finds the values of @main that follow from its weights alone.
#pragma once

#include "dialects/tj/Tj.h"

namespace tj {

/// For each value that needs no argument and is worth computing ahead: the number of weight elements that it is made
/// from, which is 0 for one made of constants.
using KnownValues = llvm::DenseMap<mlir::Value, double>;
KnownValues findKnownValues(ir::GraphOp main);

/// The row that `operand` repeats, if that is made from weights; else null.
mlir::Value knownRow(mlir::Value operand, const KnownValues &known);

/// Null if it has no weights, or they are already prepared.
ir::GraphOp mainWithWeights(mlir::ModuleOp module);

} // namespace tj
