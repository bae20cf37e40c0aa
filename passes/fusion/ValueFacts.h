// What fusion wants to know about a value before it has decided on the value's operands.
#pragma once

#include "dialects/tj/Tj.h"
#include "passes/fusion/ReductionShape.h"

#include <climits>

namespace tj {

/// These assume that everything above the value which could be fused with it will be.
struct ValueFacts {
  /// Of computing one element, a load counting as 1.
  int cost = 1;
  /// A reduction that the value follows from without a broadcast between, as a variance follows from a sum.
  mlir::Operation *reduction = nullptr;
  /// It reads something through a view other than a reshape, so that an index must be taken apart into its axes.
  bool needsAxes = false;
  /// The position of the first later update of something that the value reads. Computing the value after that
  /// would force the update to work on a copy.
  int expires = INT_MAX;
};

class GraphFacts {
public:
  GraphFacts(ir::GraphOp graph, bool isForGpu);

  bool isForGpu() const { return forGpu; }

  /// All ops but those inside fusions, in the order of execution; a loop comes before its body.
  llvm::ArrayRef<mlir::Operation *> ops() const { return ordered; }
  int positionOf(mlir::Operation *op) const { return positions.at(op); }
  ValueFacts of(mlir::Value value) const { return facts.lookup(value); }
  double estimate(const Size &size) const { return estimates.of(size); }
  ReductionShape shapeOfReduction(mlir::Operation *reduce) const;

private:
  ValueFacts derive(mlir::Operation *op) const;

  ir::SizeEstimates estimates;
  bool forGpu;
  std::vector<mlir::Operation *> ordered;
  llvm::DenseMap<mlir::Operation *, int> positions;
  llvm::DenseMap<mlir::Value, ValueFacts> facts;
};

} // namespace tj
