// Index arithmetic: which element of its operands an op reads for a given element of its result. The fusion planner
// and the kernel builder both walk a kernel with it, and so agree on what the kernel is.
#pragma once

#include "dialects/tj/Tj.h"
#include "passes/fusion/IndexSet.h"

namespace tj {

/// One expression of loop indices for each axis of a tensor.
using Index = std::vector<Size>;

/// The offset of an element.
Size addressOf(llvm::ArrayRef<Size> index, llvm::ArrayRef<Size> strides);
/// Those of a `tj.input` that has some; dense for any other value.
std::vector<Size> stridesOf(mlir::Value value);
/// The element of the whole that `index` is in the window of a slice or a slice update.
Index indexInWindow(mlir::Operation *op, const Index &index);
/// True if no loop index is divided, or multiplied by itself.
bool isLinear(const Size &size);
/// With every loop index at 0.
Size atFirstStep(const Size &size);
/// Drops the divisions that the indices' extents show to be zero.
Size simplifyWithin(const Size &size, llvm::ArrayRef<Size> extents);
/// True if the indices' extents show that `size` is never negative and never reaches `limit`.
bool isAlwaysBelow(const Size &size, const Size &limit, llvm::ArrayRef<Size> extents);
/// The same for its sign alone. Here it may also fall as an index grows.
bool isNeverNegative(const Size &size, llvm::ArrayRef<Size> extents);
/// An index in `size` that is divided by a factor of its extent, and that factor. Splitting it removes the division.
std::optional<std::pair<int, Size>> findIndexToSplit(const Size &size, llvm::ArrayRef<Size> extents);
mlir::Value belowViews(mlir::Value value);
/// A kernel's loops run over this value's shape rather than that of its reshaped result, and so need no division.
mlir::Value belowReshapes(mlir::Value value);

/// Numbers loop indices. An index is "the nth with this extent", so that two walks over equal axes give equal
/// expressions: a row that is summed and then scaled is seen to be read at one index.
class IndexSpace {
public:
  llvm::ArrayRef<Size> extents() const { return extentOf; }
  int addIndex(const Size &extent);
  /// Distinct indices, none of them in `taken`, that run over `shape`. An axis of size 1 gets the constant 0.
  Index spanning(llvm::ArrayRef<Size> shape, IndexSet taken = {});

  /// The element of `from` that is at `index` once it is reshaped to `to`.
  Index operandOfReshape(const Shape &from, const Shape &to, const Index &index) const;
  Index operandOfView(mlir::Operation *view, const Index &index) const;
  /// With further indices for the reduced axes.
  Index operandOfReduce(mlir::Operation *reduce, const Index &index);
  /// The element of the first value below `value` that is not a view, and that value.
  std::pair<mlir::Value, Index> belowViews(mlir::Value value, Index index) const;

  /// If `index` meets each element of `shape` exactly once as its loop indices run: the stride of each of those in the
  /// dense layout, from the innermost.
  std::optional<std::vector<std::pair<int, Size>>> digitsOf(const Index &index, const Shape &shape) const;
  bool covers(const Index &index, const Shape &shape) const { return digitsOf(index, shape).has_value(); }
  /// True if, along some axis, all elements of `first` come before the one that `second` starts with.
  bool liesBefore(const Index &first, const Index &second) const;

private:
  std::vector<Size> extentOf;
  llvm::DenseMap<std::uint64_t, llvm::SmallVector<int, 2>> indicesByExtentHash;
};

} // namespace tj
