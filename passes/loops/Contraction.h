// A batched product of matrices with any elementwise epilogue, as each device's emitter takes it.
#pragma once

#include "ops/Primitive.h"
#include "passes/emit/Builder.h"

namespace tj::loops {

struct Extent {
  Size size;
  /// What a symbolic size is tuned for. The kernel is right for every value.
  std::int64_t typical = 1024;

  std::int64_t estimate() const { return size.isConstant() ? size.constant() : typical; }
};

/// A stack of matrices in memory. Strides count elements, and may have any value or sign. The fast paths need a stride
/// of 1 to be a constant.
struct Matrices {
  /// The first element. The two dtypes are as `productType` allows; on a CPU they differ only if `b` is packed.
  emit::Ptr first;
  std::vector<Size> batchStrides;
  Size rowStride, columnStride;
};

/// Consecutive elements in the run of one tap of one row.
struct WindowRun {
  llvm::ArrayRef<emit::Val> batch;
  emit::Val row, tap, offset;
  emit::Width width;
  emit::Count count;
};

/// The rows of a convolution's first operand: each is a run of elements for each tap.
struct Windows {
  std::int64_t run;
  /// Gives zeros for the margins.
  llvm::function_ref<emit::Val(const WindowRun &)> load;
  /// If not 0, see `plan.contract`.
  int winogradSide = 0;
};

/// [batch..., m, k] by [batch..., k, n].
struct Contraction {
  std::vector<Extent> batch;
  Extent m, n, k;
  Matrices a, b;
  /// Each matrix of `b` is [ceil(n / 16)][k][16], with anything in the padding, or with its rows as `interleavedRows`
  /// says. Its row and column strides are unused.
  bool isBPacked = false;
  /// If set, only the dtype of `a` counts.
  const Windows *windows = nullptr;
  /// If not 0, each group of this many rows of `b` is scaled by a row of `scales`, which are packed too.
  int groupRows = 0;
  emit::Ptr scales = {};
  /// Each byte of `b` holds two rows.
  bool hasNibbles = false;
  /// Its bytes are from -64 to 64.
  bool hasSmallBytes = false;

  DType sumType() const { return workingTypeOf(productType(a.first.dtype, b.first.dtype).value_or(a.first.dtype)); }
};

/// Finished sums for consecutive columns of one row.
struct ResultRun {
  llvm::ArrayRef<emit::Val> batch;
  emit::Val row, column;
  /// Of the `sumType`, of any width, and maybe a scalar.
  emit::Val sums;
  /// If set, only that many leading elements exist; at least one does.
  emit::Count count;
  /// On a GPU, as those of `Lanes`.
  int run = 0, spacing = 0;
};

/// Emits all that follows the product, stores included. It is called at most twice, and its code sees each element
/// once.
using Epilogue = llvm::function_ref<void(const ResultRun &)>;
/// Gives the I64 value of a size that is not a constant. It is called only outside loops and branches.
using SizeEmitter = llvm::function_ref<emit::Val(const Size &)>;

/// What the plan needs to launch the kernel.
struct ContractionLaunch {
  Size tasks, work, grain, scratchBytes;
};

} // namespace tj::loops
