// Emits the loops of a map or a reduction kernel: tasks for the thread pool, and vectors inside them.
#pragma once

#include "passes/loops/Kernels.h"

namespace tj::cpu {

using loops::Accumulator, loops::Geometry, loops::KernelShape, loops::Lanes, loops::ValueEmitter;

class LoopEmitter : public loops::SweepEmitter {
public:
  LoopEmitter(emit::Builder &b, const KernelShape &shape, ValueEmitter &values);

  /// The whole kernel, for the tasks from `begin` to `end`.
  Geometry emitTasks();

private:
  emit::Vals forIndex(int index, const emit::Val &begin, const emit::Val &end, emit::Vals state, Body body,
                      Body endBlock, int turn) override;
  void emitGrid(llvm::ArrayRef<int> indices);
  void emitRuns(llvm::ArrayRef<int> outer, int last, std::int64_t unit, llvm::ArrayRef<int> inner);

  emit::Width chooseWidth(int index) const;
  bool hasFewScalarSteps(int index) const;
  bool isWrittenOut(int index) const;
  Size placeStages();
  Size estimateWork(bool onlyAtEntry) const;
};

} // namespace tj::cpu
