// Writes a fusion as a kernel in index notation.
#pragma once

#include "dialects/plan/Plan.h"
#include "ops/Window.h"
#include "passes/fusion/Indexing.h"
#include "passes/fusion/OpClasses.h"

#include <map>

namespace tj {

/// Where a tensor lies.
struct Placement {
  mlir::Value buffer;
  std::vector<Size> strides;
};

/// First reads the fusion, so that the caller can ask where each result may go; `finish` then adds the stores.
class KernelBuilder {
public:
  using PlacementOf = llvm::function_ref<Placement(mlir::Value)>;

  /// For the results of a fusion or, given a value from outside any, for a copy of that value.
  KernelBuilder(mlir::ValueRange results, mlir::Block *fused, PlacementOf placementOf);

  /// True if the kernel, storing a result there, would read nothing that it had already written.
  bool canOverwrite(int result, const Placement &target) const;
  plan::ComputeOp finish(mlir::OpBuilder &at, llvm::ArrayRef<Placement> targets);

private:
  struct IndexOrder {
    bool operator()(const Index &a, const Index &b) const;
  };
  struct Result {
    mlir::Value element;
    Index index;
    IndexSet loops;
    /// Of a scatter: the op, and the checks of its indices.
    mlir::Operation *scatter = nullptr;
    llvm::SmallVector<mlir::Value> checks = {};
  };

  void addResult(mlir::Value result, const Shape &shape, const Index &domain);
  mlir::Value belowFusedReshapes(mlir::Value value) const;
  mlir::Value element(mlir::Value value, const Index &index);
  mlir::Value compute(mlir::Operation *op, const Index &index);
  mlir::Value load(mlir::Value value, const Index &index);
  mlir::Value reduce(mlir::Operation *op, Op combiner, mlir::Value value, const IndexSet &indices, bool fused);
  mlir::Value matmul(mlir::Operation *op, const Index &index);
  /// False if the op must be computed element by element instead.
  bool beginContraction(mlir::Operation *op, const Index &index);
  Size addProductIndex(const Size &extent);
  bool isMatrix(mlir::Value value, bool isPacked = false) const;
  static std::pair<Index, Index> operandsOfProduct(Index place, const Size &k);
  plan::ContractOp contract(mlir::Operation *op, mlir::Value lhs, mlir::Value rhs);
  mlir::Value contraction(mlir::Operation *op, const Index &index);
  mlir::Value attention(mlir::Operation *op, const Index &index);
  mlir::Value convolution(mlir::Operation *op, const Index &index);
  mlir::Value kernelGradient(mlir::Operation *op, const Index &index);
  struct WindowElement {
    mlir::Value value;
    /// Its number within the window, with all channels of a tap together.
    Size number;
    bool hasOneTap;
  };
  /// Adds the indices of a tap and of a place in its run, and loads that of the window at `place`, among `pixels`.
  WindowElement loadWindow(mlir::Value image, llvm::ArrayRef<Window> windows, const Shape &pixels, Index place,
                           const Size &group, std::int64_t inputs, bool mayJoinTaps);
  /// A pooling, or a convolution that is no contraction.
  mlir::Value slide(mlir::Operation *op, const Index &index);
  /// Narrows `inRange`.
  void requireNonNegative(const Size &size);
  /// The same for a tap of one of `places` windows, at each end where it may leave the axis. `place` counts in
  /// `unit`ths of an element.
  void requireWithin(const Size &place, const Size &extent, const Window &window, const Size &places, const Size &tap,
                     std::int64_t unit = 1);
  mlir::Value concat(mlir::Operation *op, const Index &index);
  mlir::Value nonNegative(const Size &size);
  mlir::Value findPlace(mlir::Operation *op, const Index &index);
  mlir::Value scan(mlir::Operation *op, const Index &index);
  Index checkedPlace(mlir::Operation *op, const Index &index, llvm::SmallVectorImpl<mlir::Value> &checks);
  mlir::Value gather(mlir::Operation *op, const Index &index);
  void store(const Result &result, const Placement &target);
  mlir::Value cast(mlir::Location location, mlir::Value value, DType dtype);
  mlir::Type elementType(DType dtype);
  std::int64_t numberOf(mlir::Value buffer);
  void reindexAroundContraction();
  std::string label() const;

  mlir::Block *fused;
  PlacementOf placementOf;
  mlir::Location location;
  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  mlir::OpBuilder builder;
  IndexSpace space;
  IndexSet domainIndices;
  llvm::SmallVector<mlir::Value> buffers;
  std::int32_t numGathered = 0;
  /// Inside a part of a concatenation or a window, the index is in range only where this is true.
  mlir::Value inRange;
  /// By value and `inRange`.
  llvm::DenseMap<std::pair<mlir::Value, mlir::Value>, std::map<Index, mlir::Value, IndexOrder>> elements;
  std::map<Index, mlir::Value, IndexOrder> tests;
  std::vector<Result> results;

  /// Of a contraction: its own indices, as `plan.contract` orders them; the offset in the product that they give; and
  /// the kernel's indices as digits of that offset.
  std::vector<int> contractionIndices;
  Size productOffset;
  /// Of a convolution of dense images, for a library: the extent, places, size, stride, dilation and margin of each
  /// axis.
  std::vector<Size> windowAxes;
  /// True while the logits of an attention are written, up to the product of queries and keys.
  bool awaitsScores = false;
  std::vector<std::pair<int, Size>> productDigits;
};

} // namespace tj
