#include "passes/loops/Scheduling.h"

using namespace mlir;

namespace tj::loops {

bool handlesComplex(Operation *op) {
  auto isComplexValue = [](Value value) { return isComplex(ir::dtypeOf(value)); };
  return llvm::any_of(isa<plan::StoreOp>(op) ? ValueRange(op->getOperands()) : op->getResults(), isComplexValue);
}

/// Lanes are the fastest index, so only the last of those that run in order may have them.
bool upsetsOrder(Operation *op, int index) {
  IndexSet ordered = KernelBody::orderedBy(op);
  // Regrouped, a running product could overflow where the plain one does not, and make NaN of a 0.
  auto scan = dyn_cast<plan::ScanOp>(op);
  bool isProduct = scan && scan.getCombiner() == "mul" && isFloat(ir::dtypeOf(scan));
  return ordered.contains(index) && (isProduct || index != ordered.end()[-1]);
}

void markVectors(plan::KernelOp kernel, const IndexSet &vectors) {
  for (auto [number, index] : llvm::enumerate(kernel.getOps<plan::IndexOp>()))
    plan::IndexOp(index).setVector(vectors.contains(static_cast<int>(number)));
}

Value stage(Operation *op, const IndexSet &indices) {
  OpBuilder builder(op->getContext());
  builder.setInsertionPointAfter(op);
  Value value = op->getResult(0);
  Value kept = plan::StageOp::create(builder, op->getLoc(), value.getType(), value, indices.symbols());
  return plan::RecallOp::create(builder, op->getLoc(), value.getType(), kept);
}

void stageRows(const KernelBody &body, function_ref<double(Operation *)> stepCost, int limit) {
  // A pass is named by the depth of its reductions and stores.
  auto ops = llvm::to_vector(llvm::make_pointer_range(body.block()));
  auto rowOf = [&](Operation *op) { return body.freeIn(op) - body.grid(); };
  DenseMap<Operation *, int> firstPass;
  for (Operation *op : llvm::reverse(ops)) {
    if (isa<plan::IndexOp>(op))
      continue;
    bool isPass = isa<plan::StoreOp>(op) || (isa<plan::ReduceOp, plan::StageOp>(op) && rowOf(op).empty());
    int pass = isPass ? body.depthOf(op) : INT_MAX;
    if (!isPass && !rowOf(op).empty())
      for (Operation *user : op->getUsers())
        pass = std::min(pass, firstPass.lookup_or(user, INT_MAX));
    firstPass[op] = pass;
  }

  DenseMap<Value, double> costs;
  for (Operation *op : ops) {
    if (!op->getNumResults() || rowOf(op).empty() || isa<plan::CheckIndexOp, plan::StageOp>(op))
      continue;
    double cost = isa<plan::ReduceOp>(op) ? kWorthStaging : stepCost(op);
    for (Value operand : op->getOperands())
      cost += isa<plan::RecallOp>(op) ? 0 : costs.lookup(operand);
    costs[op->getResult(0)] = cost;
    // A stage joins the first pass that can compute it.
    int pass = body.depthOf(op) + 1;
    auto isLater = [&](OpOperand &use) { return firstPass.lookup(use.getOwner()) > firstPass[op]; };
    if (cost < kWorthStaging || handlesComplex(op) || pass > firstPass[op] || llvm::none_of(op->getUses(), isLater) ||
        !body.freeIn(op).includes(body.grid()))
      continue;
    if (limit-- == 0)
      return;
    Value recalled = stage(op, rowOf(op));
    op->getResult(0).replaceUsesWithIf(recalled, isLater);
    costs[recalled] = 1;
  }
}

} // namespace tj::loops
