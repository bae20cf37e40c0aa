// Emits the loops of a map or a reduction kernel.
//
// Each value is computed in the outermost loop that has all its indices. Reductions, stages and stores that run over
// the same indices, and do not wait for one another, share a loop nest: a sweep.
#pragma once

#include "passes/cpu/Accumulator.h"
#include "passes/cpu/KernelShape.h"
#include "passes/cpu/Scanner.h"

namespace tj::cpu {

/// How a launch is shared out, in the kernel's symbols. See the kernel ABI.
struct Geometry {
  Size tasks, work, grain = 1, scratch = 0;
};

class LoopEmitter {
public:
  LoopEmitter(emit::Builder &b, const KernelShape &shape, ValueEmitter &values);

  /// The whole kernel, for the tasks from `begin` to `end`.
  Geometry emitTasks();
  /// The stores and all that they need, once the grid's indices have values.
  void emitStores();

private:
  using Body = llvm::function_ref<emit::Vals(emit::Vals)>;
  struct Sweep {
    llvm::SmallVector<int> indices; ///< From the outermost.
    llvm::SmallVector<mlir::Operation *> ops;
    std::vector<Accumulator> accumulators = {};
    std::vector<Scanner> scanners = {};
    llvm::SmallVector<mlir::Value> inputs = {};
  };

  void computeAhead(llvm::ArrayRef<mlir::Value> needed, const IndexSet &unbound,
                    llvm::ArrayRef<mlir::Operation *> stores = {});
  void emitSweep(const IndexSet &indices, llvm::ArrayRef<mlir::Operation *> ops);
  emit::Vals emitNest(const Sweep &sweep, std::size_t level, emit::Vals state);
  emit::Vals forIndex(int index, const emit::Val &begin, const emit::Val &end, emit::Vals state, Body body,
                      Body endBlock = {});
  void emitGrid(llvm::ArrayRef<int> indices);
  void emitRuns(llvm::ArrayRef<int> outer, int last, std::int64_t unit, llvm::ArrayRef<int> inner);

  emit::Width chooseWidth(int index) const;
  emit::Width widthOf(int index) const { return widths.lookup(index); }
  llvm::SmallVector<int> inLoopOrder(const IndexSet &indices) const;
  Size placeStages();
  Size estimateWork(bool onlyAtEntry) const;

  emit::Builder &b;
  const KernelShape &shape;
  const KernelBody &body;
  ValueEmitter &values;
  llvm::SmallDenseMap<int, emit::Width> widths;
  llvm::SmallVector<mlir::Value> stored;
};

} // namespace tj::cpu
