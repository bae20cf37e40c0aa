// Decides which values are stored, and which kernel computes each op.
#pragma once

#include "dialects/tj/Tj.h"

namespace tj {

struct PlannedKernel {
  /// In the order of execution. The kernel takes the place of the last. A cheap op may be in several kernels.
  std::vector<mlir::Operation *> ops;
  /// From the last to the first.
  std::vector<mlir::Value> results;
  /// Why the first result is not computed inside the kernels that use it; empty if none does.
  llvm::StringRef whyStored;
};

/// Covers every primitive of the graph that has a used result, but `tj.empty`. Unless `fusesOps`, a kernel holds one
/// op with its views and constants.
std::vector<PlannedKernel> planFusion(ir::GraphOp graph, bool fusesOps, bool isForGpu);

} // namespace tj
