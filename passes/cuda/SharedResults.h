// A contraction's sums reach its epilogue through shared memory, so that neighbouring threads touch neighbouring runs.
#pragma once

#include "passes/cuda/Alignment.h"

namespace tj::cuda {

class SharedResults {
public:
  SharedResults(emit::Builder &b, const KernelBody &body, loops::ValueEmitter &values);

  /// Takes a line, a column, and the width of the run that starts there. That is aligned in every buffer.
  using Visitor = llvm::function_ref<void(const emit::Val &, const emit::Val &, emit::Width)>;
  /// Shares out `lines` lines among the block's threads. Of their `columns`, a power of two, `columnsLeft` may exist.
  void forEachRun(const emit::Val &lines, int columns, const emit::Val &columnsLeft, Visitor visit) const;

private:
  emit::Builder &b;
  Alignment alignment;
  emit::Val isAligned;
};

} // namespace tj::cuda
