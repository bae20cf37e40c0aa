// A concatenation of computed parts becomes slice updates of an empty tensor. Those run in place, so each part is
// computed straight into the result. One that only rearranges what is in memory, as a roll or a margin does, stays: its
// consumers can read the parts where they lie.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

static bool onlyRearranges(Operation *op) {
  auto isAtHand = [](Value part) {
    Operation *source = part.getDefiningOp();
    if (isa_and_nonnull<ir::NegOp, ir::RealOp, ir::ImagOp>(source))
      source = source->getOperand(0).getDefiningOp();
    while (isa_and_nonnull<ir::ReshapeOp, ir::BroadcastOp>(source))
      source = source->getOperand(0).getDefiningOp();
    return ir::kindOf(source) == OpKind::Structure || isa<ir::SliceOp, ir::ConstantOp, ir::ConcatOp>(source);
  };
  // Each element takes a test for each part.
  constexpr unsigned kMaxParts = 3;
  return op->getNumOperands() <= kMaxParts && llvm::all_of(op->getOperands(), isAtHand);
}

static void split(Operation *op) {
  OpBuilder builder(op);
  GraphBuilder build(builder, op->getLoc());
  const TensorType &type = ir::typeOf(op->getResult(0));
  std::int64_t axis = ir::attrsOf(op).axes[0];
  Attrs window{.axes = std::vector<std::int64_t>(type.rank(), 1), .sizes = std::vector<Size>(type.rank(), 0)};
  Value joined = build(Op::Empty, {}, {.type = type});
  for (Value part : op->getOperands()) {
    joined = build(Op::UpdateSlice, {joined, part}, window);
    window.sizes[axis] = window.sizes[axis] + ir::shapeOf(part)[axis];
  }
  op->getResult(0).replaceAllUsesWith(joined);
  op->erase();
}

void splitConcat(ModuleOp module, const PassOptions &options) {
  // For a tensor that is only copied, a kernel for each part is fastest.
  DenseSet<Operation *> feedsArithmetic;
  SmallVector<Operation *> ops = unfusedPrimitives(module);
  for (Operation *op : llvm::reverse(ops)) {
    bool isUsedSo = llvm::any_of(op->getUsers(), [&](Operation *user) { return feedsArithmetic.contains(user); });
    // What is transposed and then reshaped is copied anyway.
    const bool isCopiedAnyway = isa<ir::TransposeOp>(op) && llvm::all_of(op->getUsers(), llvm::IsaPred<ir::ReshapeOp>);
    if (isa<ir::ConcatOp>(op) && (options.level < 2 || !isUsedSo || !onlyRearranges(op)))
      split(op);
    else if (ir::isPointwise(op) || ir::kindOf(op) == OpKind::Reduce || isCopiedAnyway ||
             (isUsedSo && isa<ir::SliceOp, ir::TransposeOp, ir::ReshapeOp, ir::ConcatOp>(op)))
      feedsArithmetic.insert(op);
  }
}

} // namespace tj
