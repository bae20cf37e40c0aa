// What the GPU's two ways to attend share: a block has some queries of one head, and writes their results.
#pragma once

#include "passes/cuda/SharedResults.h"
#include "passes/cuda/SharedTile.h"
#include "passes/loops/Attention.h"
#include "runtime/format/ProductPhase.h"

namespace tj::cuda {

class AttentionEmitter : protected loops::Attention {
protected:
  AttentionEmitter(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                   loops::SweepEmitter &sweeps);

  struct Corner {
    emit::Vals batch;
    emit::Val row, column;
  };
  /// Gives the number of blocks, each of which has that many rows and columns of the result.
  Size forEachBlock(int rows, int columns, llvm::function_ref<void(const Corner &)> emitBlock);
  OperandMatrix operandOf(mlir::Value operand, llvm::ArrayRef<emit::Val> batch, int across, int along);
  /// None if a library has attended to them.
  emit::Val keysToWalk() { return select(isPhase(format::ProductPhase::EpilogueOnly), 0, length(key)); }
  /// What a query's sums are divided by. A total of 0 makes NaN of a row that is masked throughout, but is also that of
  /// no keys.
  emit::Val divisorFor(const emit::Val &total) { return select(length(key) == 0, 1, total); }
  /// From the sums and each row's divisor, both in shared memory.
  void finish(const Corner &corner, int rows, int columns, const emit::Ptr &sums, int lineLength,
              const emit::Ptr &divisors);

  /// Of the operands.
  const DType stored;

private:
  emit::Val isPhase(format::ProductPhase which) const { return phase == static_cast<int>(which); }

  const emit::Val phase;
  const SharedResults results;
};

/// Whether `attendInRegisters` can take the kernel.
bool fitsRegisters(const KernelBody &body);
Size attendInRegisters(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                       loops::SweepEmitter &sweeps);
Size attendInSharedMemory(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                          loops::SweepEmitter &sweeps);

} // namespace tj::cuda
