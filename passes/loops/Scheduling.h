// The steps that the devices' schedules share. Those that change a kernel outdate its `KernelBody`.
#pragma once

#include "passes/plan/KernelBody.h"

namespace tj::loops {

/// Keeping a value costs a store and a load, so recomputing less than this is no worse.
constexpr double kWorthStaging = 3;

/// A stage holds only real values.
bool handlesComplex(mlir::Operation *op);
/// True if the op's steps must come in an order that vectors of this index would not keep.
bool upsetsOrder(mlir::Operation *op, int index);
void markVectors(plan::KernelOp kernel, const IndexSet &vectors);

/// Keeps the op's result for all of `indices`, and gives its recall.
mlir::Value stage(mlir::Operation *op, const IndexSet &indices);
/// Keeps up to `limit` rows that a later pass needs again.
void stageRows(const KernelBody &body, llvm::function_ref<double(mlir::Operation *)> stepCost, int limit = INT_MAX);

} // namespace tj::loops
