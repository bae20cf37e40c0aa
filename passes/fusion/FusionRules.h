// The planner's kernels as they grow, and the rules for what may join one.
#pragma once

#include "passes/fusion/Indexing.h"
#include "passes/fusion/ValueFacts.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SetVector.h"

namespace tj::fusion {

struct Kernel {
  mlir::Operation *anchor;
  int position;
  Shape shape;
  /// The indices over `shape`, and those among them that tasks can share out. A reduction that is broadcast back over
  /// its row takes the row's indices off the grid, and fixes it.
  IndexSet domain = {}, grid = {};
  bool gridIsFixed = false;
  bool hasContraction = false;
  /// Of an attention that may yet take in the product of queries and keys: its last two indices.
  Index scoresAt = {};
  DType scoresType = DType::F32;
  /// Its one result is that of a solitary op.
  bool isSolitary = false;
  int numReductions = 0, cost = 0;
  /// The kernel must run before these positions.
  int firstReader = INT_MAX, expires = INT_MAX;
  llvm::SetVector<mlir::Operation *> ops = {};
  /// The values that one of its ops addresses in memory.
  llvm::DenseSet<mlir::Value> loaded = {};
  std::vector<mlir::Value> results = {};
  llvm::StringRef whyStored = "";
  Kernel *mergedInto = nullptr;
};

/// A kernel's need for one element of a value.
struct Access {
  Kernel *kernel;
  Index index;
  /// The loops around the need. The value would be computed again for each step of those that `index` lacks.
  IndexSet scope;
  int enclosingReductions = 0;
  bool inChunkedReduction = false;
  /// That reduction walks down columns, which suits loads far better than stores.
  bool walksColumns = false;
  /// The consumer addresses memory itself, so only views can come between.
  bool needsMemory = false;
  /// It is for a part of a concatenation, so the index is often out of range.
  bool isInPart = false;
  /// It is for the logits of an attention, which are computed row by row and never stored.
  bool isInLogits = false;

  Access at(Index other) const {
    Access moved = *this;
    moved.index = std::move(other);
    return moved;
  }
};

/// Null for yes, else the reason for no.
using Refusal = const char *;

class FusionRules {
public:
  FusionRules(const GraphFacts &facts, const IndexSpace &space, bool fusesOps)
      : facts(facts), space(space), fusesOps(fusesOps) {}

  /// Whether each kernel that needs the op's result may compute it. The earliest kernel's accesses come first.
  Refusal refuseInlining(mlir::Operation *op, llvm::ArrayRef<Access> accesses) const;
  /// True if the first of those kernels can compute it and store it for the others, and for the op at `storedFor`.
  bool canStoreInPassing(mlir::Operation *op, llvm::ArrayRef<Access> accesses, int storedFor) const;
  /// For two kernels that read a value alike.
  bool canMerge(const Kernel &earlier, const Kernel &later) const;

  /// The position of the first contraction after the op that is being judged.
  int nextProduct = INT_MAX;

private:
  Refusal refuseAt(mlir::Operation *op, const Access &access) const;
  Refusal refuseRowValue(mlir::Operation *reduction, const Access &access) const;
  Refusal refuseContraction(mlir::Operation *op, const Access &access) const;
  Refusal refuseInLogits(mlir::Operation *op, const Access &access) const;
  bool readsSeparateParts(llvm::ArrayRef<Access> accesses) const;
  bool isLargeMask(mlir::Operation *op, const Access &access) const;
  bool wouldKeepOperandsAlive(mlir::Operation *op, const Kernel &kernel) const;
  double count(const IndexSet &indices) const;

  const GraphFacts &facts;
  const IndexSpace &space;
  bool fusesOps;
};

} // namespace tj::fusion
