// Emits what a map or a reduction kernel does at one point of its grid. Each device adds the loops.
//
// Each value is computed in the outermost loop that has all its indices. Reductions, stages and stores that run over
// the same indices, and do not wait for one another, share a loop nest: a sweep.
#pragma once

#include "passes/loops/Accumulator.h"
#include "passes/loops/KernelShape.h"
#include "passes/loops/Scanner.h"

namespace tj::loops {

class SweepEmitter {
public:
  /// With a `team`, its threads share out the vector index of each sweep.
  SweepEmitter(emit::Builder &b, const KernelShape &shape, ValueEmitter &values, const Team *team = nullptr);
  virtual ~SweepEmitter() = default;

  /// The stores and all that they need, once the grid's indices have values.
  void emitStores();
  /// One value and all that it needs, once its indices have values.
  emit::Val compute(mlir::Value value);

protected:
  using Body = llvm::function_ref<emit::Vals(emit::Vals)>;

  /// A loop that gives `index` its values. It calls `endBlock`, if set, after at most `Accumulator::kBlockSteps` turns.
  /// The state is back in its registers after a `turn` of steps, so the loop had best take that many at a time.
  virtual emit::Vals forIndex(int index, const emit::Val &begin, const emit::Val &end, emit::Vals state, Body body,
                              Body endBlock, int turn) = 0;

  void computeAhead(llvm::ArrayRef<mlir::Value> needed, const IndexSet &unbound,
                    llvm::ArrayRef<mlir::Operation *> stores = {});
  emit::Width widthOf(int index) const { return widths.lookup(index); }
  virtual Lanes lanesOf(int index) const { return {index, widthOf(index), std::nullopt}; }
  llvm::SmallVector<int> inLoopOrder(const IndexSet &indices) const;

  emit::Builder &b;
  const KernelShape &shape;
  const KernelBody &body;
  ValueEmitter &values;
  /// Of the vector indices.
  llvm::SmallDenseMap<int, emit::Width> widths;
  llvm::SmallVector<mlir::Value> stored;

private:
  struct Sweep {
    llvm::SmallVector<int> indices; ///< From the outermost.
    llvm::SmallVector<mlir::Operation *> ops;
    std::vector<Accumulator> accumulators = {};
    std::vector<Scanner> scanners = {};
    llvm::SmallVector<mlir::Value> inputs = {};
    int chains = 1;
  };

  int chainsFor(const Sweep &sweep) const;
  void emitSweep(const IndexSet &indices, llvm::ArrayRef<mlir::Operation *> ops);
  emit::Vals emitNest(const Sweep &sweep, std::size_t level, emit::Vals state);

  const Team *team;
};

} // namespace tj::loops
