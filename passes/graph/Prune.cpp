// Drops the ops, carried values and results of branches that nothing needs.
//
// A kernel checks indices as it uses them. That misses some, if the array is empty or not all of the result is used,
// and is too late, if an argument is written or a call has effects afterwards: the kernel may not have run by then. In
// those cases a `tj.assert` checks first.
#include "passes/Passes.h"
#include "passes/fusion/Indexing.h"
#include "passes/graph/Rewrite.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace tj {
namespace {

class Liveness {
public:
  /// With `needsEveryElement`, a value that is read only in part is not live.
  explicit Liveness(bool needsEveryElement) : needsEveryElement(needsEveryElement) {}

  bool isLive(Value value) const { return live.contains(value); }

  void mark(ValueRange roots) {
    SmallVector<Value> pending(roots);
    while (!pending.empty()) {
      Value value = pending.pop_back_val();
      if (!live.insert(value).second)
        continue;
      if (auto carried = dyn_cast<BlockArgument>(value)) {
        pending.push_back(carried.getOwner()->getParentOp()->getResult(carried.getArgNumber()));
        continue;
      }
      Operation *op = value.getDefiningOp();
      unsigned place = cast<OpResult>(value).getResultNumber();
      for (Region &region : op->getRegions())
        pending.push_back(region.front().getTerminator()->getOperand(place));
      if (isa<ir::WhileOp>(op))
        pending.push_back(op->getOperand(place));
      else
        llvm::append_range(pending, op->getOperands().drop_front(needsEveryElement && readsPartOfFirstOperand(op)));
    }
  }

private:
  static bool readsPartOfFirstOperand(Operation *op) {
    return isa<ir::SliceOp, ir::GatherOp>(op) ||
           (isa<ir::BroadcastOp>(op) && elementCount(ir::shapeOf(op->getResult(0))) == 0);
  }

  bool needsEveryElement;
  DenseSet<Value> live;
};

/// True for places that were found along an axis of this size.
bool isKnownInRange(Value index, const Size &extent) {
  index = belowViews(index);
  Operation *op = index.getDefiningOp();
  if (isa_and_nonnull<ir::CompactOp, ir::ArgSortOp>(op))
    return ir::shapeOf(op->getOperand(0)).back() == extent;
  return isa_and_nonnull<ir::IotaOp>(op) && ir::dtypeOf(index) == DType::I64 &&
         ir::shapeOf(index)[ir::attrsOf(op).axes[0]] == extent;
}

void checkIndicesOf(Operation *op, Liveness &liveness) {
  OpBuilder builder(op);
  GraphBuilder build(builder, op->getLoc());
  ValueRange indices = op->getOperands().drop_front().drop_back(isa<ir::GatherOp>(op) ? 0 : 1);
  Value fit;
  for (auto [index, extent] : llvm::zip(indices, ir::shapeOf(op->getOperand(0)))) {
    if (isKnownInRange(index, extent))
      continue;
    const TensorType type{DType::I64, ir::shapeOf(index)};
    auto size = [&](const Size &value) { return build(Op::SizeValue, {}, {.type = type, .sizes = {value}}); };
    Value wide = ir::typeOf(index) == type ? index : build(Op::Cast, index, {.type = type});
    Value fits = build(Op::And, {build(Op::Le, {size(-extent), wide}), build(Op::Lt, {wide, size(extent)})});
    fit = fit ? build(Op::And, {fit, fits}) : fits;
  }
  if (!fit)
    return;
  if (auto axes = llvm::seq<std::int64_t>(ir::typeOf(fit).rank()); !axes.empty())
    fit = build(Op::ReduceMin, fit, {.axes = {axes.begin(), axes.end()}});
  build(Op::Assert, fit, {.bits = static_cast<std::uint64_t>(Assertion::Index), .text = "index out of range"});
  liveness.mark(fit);
}

/// Makes the yields of a loop or a branch let go of the results that are dead, and gives their places.
BitVector dropDeadYields(Operation *op, const Liveness &liveness) {
  BitVector dead;
  for (Value result : op->getResults())
    dead.push_back(!liveness.isLive(result));
  for (Region &region : op->getRegions())
    region.front().getTerminator()->eraseOperands(dead);
  return dead;
}

void sweep(Block &block, const Liveness &liveness) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (ir::kindOf(&op) < OpKind::Effect && !liveness.isLive(op.getResult(0))) {
      op.erase();
    } else if (auto call = dyn_cast<ir::CustomCallOp>(op)) {
      if (call.getPure() && llvm::none_of(op.getResults(), [&](Value result) { return liveness.isLive(result); }))
        op.erase();
    } else if (isa<ir::WhileOp, ir::IfOp>(op)) {
      BitVector dead = dropDeadYields(&op, liveness);
      for (Region &region : op.getRegions())
        sweep(region.front(), liveness);
      if (auto loop = dyn_cast<ir::WhileOp>(op)) {
        loop->eraseOperands(dead);
        loop.getBody()->eraseArguments(dead);
      }
      if (dead.any())
        IRRewriter(op.getContext()).eraseOpResults(&op, dead);
    }
  }
}

void prune(ir::GraphOp graph) {
  std::vector<Operation *> ops;
  graph.getBody()->walk([&](Operation *op) { ops.push_back(op); });
  auto checks = [](Operation *op) { return checksIndices(ir::primitiveOf(op).value_or(Op::Input)); };
  // Later passes drop dead ops too, so only these need this one.
  if (llvm::any_of(ops, llvm::IsaPred<ir::FusionOp>) ||
      llvm::none_of(ops, [&](Operation *op) { return op->getNumRegions() || checks(op); }))
    return;

  SmallVector<Value> roots;
  for (Operation *op : ops) {
    auto call = dyn_cast<ir::CustomCallOp>(op);
    if (call ? !call.getPure() : isa<ir::IfOp>(op) || (op->getNumResults() == 0 && !isa<ir::YieldOp>(op)))
      llvm::append_range(roots, op->getOperands());
    llvm::copy_if(op->getResults(), std::back_inserter(roots), ir::hasBoundSize);
  }
  Liveness liveness(/*needsEveryElement=*/false), fullyRead(/*needsEveryElement=*/true);
  liveness.mark(roots);
  fullyRead.mark(roots);
  bool writeFollows = false;
  for (Operation *op : llvm::reverse(ops)) {
    auto call = dyn_cast<ir::CustomCallOp>(op);
    writeFollows |= isa<ir::WriteBackOp>(op) || (call && !call.getPure());
    if (!checks(op))
      continue;
    bool checksAll = (isa<ir::GatherOp>(op) ? fullyRead : liveness).isLive(op->getResult(0)) &&
                     elementCount(ir::shapeOf(op->getOperand(0))) != 0;
    // No op leaves its loop or branch, and one that may fail never works in an argument's memory.
    if (!checksAll || (writeFollows && op->getParentOp() == graph))
      checkIndicesOf(op, liveness);
  }
  sweep(*graph.getBody(), liveness);
}

} // namespace

void prune(ModuleOp module, const PassOptions &) {
  for (auto graph : module.getOps<ir::GraphOp>())
    prune(graph);
}

} // namespace tj
