#include "passes/graph/KnownValues.h"

#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

static double numElements(Value value) { return static_cast<double>(elementCount(ir::shapeOf(value)).constant()); }

KnownValues findKnownValues(ir::GraphOp main) {
  // A result much larger than its sources would cost more to store and read than to compute.
  constexpr double kMaxGrowth = 2, kAlwaysSmall = 1 << 14;
  KnownValues known;
  for (auto weight : main.getOps<ir::WeightOp>())
    known[weight] = numElements(weight);
  // An index can be out of range. That error may come early only if it would surely come, and nothing before it shows.
  const bool hasEffects =
      main.walk([](Operation *op) {
            return isa<ir::WriteBackOp, ir::CustomCallOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
          })
          .wasInterrupted();
  for (Operation *op : unfusedPrimitives(main)) {
    const bool canFail = checksIndices(cast<ir::Primitive>(op).getPrimitive());
    if (ir::kindOf(op) == OpKind::Effect || (canFail && (hasEffects || op->getParentOp() != main)) ||
        !isStatic(ir::shapeOf(op->getResult(0))) || !isStatic(ir::attrsOf(op).sizes) ||
        !llvm::all_of(op->getOperands(), [&](Value v) { return known.contains(v); }))
      continue;
    if (isa<ir::AgainOp>(op) && !ir::attrsOf(op).bits) // Work on it is meant for each call.
      continue;
    double sources = 0;
    for (Value operand : op->getOperands())
      sources += known[operand];
    double size = numElements(op->getResult(0));
    if (ir::kindOf(op) == OpKind::View || ir::kindOf(op) == OpKind::Source ||
        size <= std::max(kMaxGrowth * sources, kAlwaysSmall))
      known[op->getResult(0)] = std::min(sources, size);
  }
  return known;
}

Value knownRow(Value operand, const KnownValues &known) {
  Operation *broadcast = ir::definedBy(operand, Op::Broadcast);
  Value source = broadcast ? broadcast->getOperand(0) : operand;
  const Shape &shape = ir::shapeOf(source);
  const Size &channels = ir::shapeOf(operand).back();
  return known.lookup(source) > 0 && !shape.empty() && shape.back() == channels && elementCount(shape) == channels
             ? source
             : Value();
}

ir::GraphOp mainWithWeights(ModuleOp module) {
  auto main = module.lookupSymbol<ir::GraphOp>("main");
  return main && !module.lookupSymbol("prepare") && !main.getOps<ir::WeightOp>().empty() ? main : nullptr;
}

} // namespace tj
