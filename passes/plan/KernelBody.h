// Analyses and rewrites of a kernel in index notation: the block of a `plan.compute` or a `plan.kernel`.
#pragma once

#include "dialects/plan/Plan.h"
#include "passes/fusion/Indexing.h"

namespace tj {

/// A snapshot: make a new one after changing the block.
class KernelBody {
public:
  explicit KernelBody(mlir::Block &block);

  mlir::Block &block() const { return *ops; }
  llvm::ArrayRef<Size> extents() const { return extentOf; }
  const IndexSet &vectorIndices() const { return vectorized; }
  /// The indices that tasks can share out: every store and every reduction runs once for each of their values.
  const IndexSet &grid() const { return gridIndices; }
  /// Stores, or one call.
  llvm::ArrayRef<mlir::Operation *> effects() const { return effectOps; }
  /// The last, if there are two.
  plan::ContractOp contraction() const { return contract; }
  /// The m of that contraction, which is also the number of its batch indices.
  int rowIndex() const;

  /// The indices that the op's value is a function of; for a store, all that it runs over.
  const IndexSet &freeIn(mlir::Operation *op) const { return free.at(op); }
  const IndexSet &freeIn(mlir::Value value) const { return freeIn(value.getDefiningOp()); }
  /// The number of loops that must end, one after another, before the op's value is known or its store is done.
  int depthOf(mlir::Operation *op) const { return depths.at(op); }

  /// The indices that a reduction or a stage loops over; empty for other ops.
  static IndexSet boundBy(mlir::Operation *op);
  /// The indices whose steps must come in order, the first being the slowest: those of a scan, of a reduction that
  /// finds a place, or of a scatter's writes that may meet.
  static IndexSet orderedBy(mlir::Operation *op);
  /// The checks that define the gathered symbols of a load or a store.
  static mlir::ValueRange gatheredBy(mlir::Operation *op);
  /// True for a load or a store that neither gathers nor scatters, and has no condition.
  static bool isPlainAccess(mlir::Operation *op);
  /// Of a load, a store, an `address`, an `index_value` or a `non_negative`; or the place that a reduction finds.
  static std::optional<Size> addressIn(mlir::Operation *op);
  /// How far the op's address moves for a step of `index`; nothing if that varies or is gathered.
  std::optional<Size> strideOf(mlir::Operation *op, int index) const;

private:
  void analyze(mlir::Operation *op);

  mlir::Block *ops;
  std::vector<Size> extentOf;
  IndexSet vectorized, gridIndices;
  llvm::SmallVector<mlir::Operation *> effectOps;
  plan::ContractOp contract;
  llvm::DenseMap<mlir::Operation *, IndexSet> free;
  llvm::DenseMap<mlir::Operation *, int> depths;
};

/// Rough vector instructions for one step of the op.
int costOf(mlir::Operation *op);
/// A size that an extent never exceeds, and that depends on no index.
Size upperBoundOf(const Size &extent);

/// Replaces every address, extent and other single size in the block. Lists of indices stay.
void mapSizes(mlir::Block &block, llvm::function_ref<Size(mlir::Operation *, const Size &)> map);
/// i0, i1 and so on: the replacements that change nothing.
std::vector<Size> identityMap(std::size_t count);
/// Gives the kernel new indices with `extents`, and writes `replacements[i]` for each old index i.
void reindex(mlir::Block &block, llvm::ArrayRef<Size> extents, llvm::ArrayRef<Size> replacements);
/// Drops unused ops, then the buffers that no op names.
void removeUnused(plan::ComputeOp compute);

} // namespace tj
