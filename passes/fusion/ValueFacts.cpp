#include "passes/fusion/ValueFacts.h"

#include "passes/fusion/OpClasses.h"

using namespace mlir;

namespace tj {

/// Also keeps the sum over a diamond-shaped graph from growing without bound.
constexpr int kDear = 1000;

GraphFacts::GraphFacts(ir::GraphOp graph, bool isForGpu)
    : estimates(graph->getParentOfType<ModuleOp>()), forGpu(isForGpu) {
  DenseMap<Value, int> updatedAt;
  DenseMap<Value, Value> latestIn;
  graph.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto position = static_cast<int>(ordered.size());
    positions[op] = position;
    ordered.push_back(op);
    if (isUpdate(op))
      updatedAt.try_emplace(op->getOperand(0), position);
    if (auto back = dyn_cast<ir::WriteBackOp>(op)) {
      Value &latest = latestIn.try_emplace(back.getInput(), back.getInput()).first->second;
      updatedAt.try_emplace(std::exchange(latest, back.getValue()), position);
    }
    return isa<ir::FusionOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  for (Operation *op : ordered) {
    if (ir::kindOf(op) >= OpKind::Effect || isSolitary(op))
      continue;
    ValueFacts derived = derive(op);
    for (Value operand : op->getOperands())
      for (int update : {of(operand).expires, updatedAt.lookup_or(operand, INT_MAX)})
        if (update > positionOf(op))
          derived.expires = std::min(derived.expires, update);
    facts[op->getResult(0)] = derived;
  }
}

ValueFacts GraphFacts::derive(Operation *op) const {
  if (ir::kindOf(op) == OpKind::Reduce)
    return {.cost = kDear, .reduction = op};
  if (ir::kindOf(op) == OpKind::Other && !isa<ir::ConcatOp>(op))
    return {.cost = kDear};
  // What is broadcast is either cheap or stored, and is computed seldom.
  if (isa<ir::BroadcastOp>(op))
    return {.cost = 1, .needsAxes = true};
  ValueFacts derived{.cost = infoOf(cast<ir::Primitive>(op).getPrimitive()).cost,
                     .needsAxes = isa<ir::TransposeOp, ir::SliceOp, ir::IotaOp, ir::ConcatOp>(op)};
  for (Value operand : op->getOperands()) {
    derived.cost = std::min(kDear, derived.cost + of(operand).cost);
    derived.needsAxes |= of(operand).needsAxes;
    if (of(operand).reduction)
      derived.reduction = of(operand).reduction;
  }
  return derived;
}

ReductionShape GraphFacts::shapeOfReduction(Operation *reduce) const {
  ArrayRef<std::int64_t> axes = ir::attrsOf(reduce).axes;
  ReductionShape shape{forGpu};
  for (auto [axis, size] : llvm::enumerate(ir::shapeOf(reduce->getOperand(0)))) {
    auto place = static_cast<std::int64_t>(axis);
    bool isInner = !axes.empty() && place > axes.back();
    (llvm::is_contained(axes, place) ? shape.reduced : isInner ? shape.inner : shape.outer) *= estimate(size);
  }
  return shape;
}

} // namespace tj
