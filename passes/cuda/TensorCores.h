// `mma.sync`: a warp adds the product of 16 rows and 8 columns, over 32 bytes of k, to sums that its threads share out.
// Thread t has columns 2 * (t % 4) and the next, first of row t / 4 and then of the one 8 below it.
#pragma once

#include "passes/cuda/SharedTile.h"

namespace tj::cuda {

constexpr int kMmaRows = 16, kMmaColumns = 8, kMmaDepthBytes = 32;

/// A thread's part of 16 outer elements and one step of k, in four quarters: the outer index changes first, and then k.
using Fragments = std::array<mlir::Value, 4>;

/// The operands are 16-bit floats, or unsigned by signed bytes.
class TensorCores {
public:
  TensorCores(emit::Builder &b, DType dtype) : b(b), dtype(dtype) {}

  int step() const { return kMmaDepthBytes / byteWidth(dtype); }
  emit::Val lane() const { return threadIndex(b) % kWarpThreads; }

  Fragments load(const SharedTile &tile, const emit::Val &outer, int k) const;
  /// The sums of 16 rows and 16 columns, rounded to be the rows of another product.
  Fragments asRows(const emit::Val &sums) const;
  /// Adds to the four `sums` the product with the first or the second `half` of the columns.
  void accumulate(llvm::MutableArrayRef<mlir::Value> sums, const Fragments &rows, const Fragments &columns,
                  int half) const;

private:
  Fragments call(const llvm::Twine &intrinsic, mlir::Type element, llvm::ArrayRef<mlir::Value> operands) const;
  Fragments asOperands(Fragments words) const;

  emit::Builder &b;
  DType dtype;
};

} // namespace tj::cuda
