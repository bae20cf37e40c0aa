// select(c, f(a), f(b)) is f(select(c, a, b)), which computes f once, as for the two logarithms of a cross-entropy.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

/// The one elementwise op that gives both values, if nothing else needs either.
static std::optional<Op> sharedOp(Value first, Value second) {
  Operation *one = first.getDefiningOp(), *other = second.getDefiningOp();
  const bool areTwins = ir::kindOf(one) == OpKind::Elementwise && ir::primitiveOf(one) == ir::primitiveOf(other) &&
                        first.hasOneUse() && second.hasOneUse() && one->getBlock() == other->getBlock() &&
                        one->getBlock() == first.user_begin()->getBlock() &&
                        one->getOperandTypes() == other->getOperandTypes();
  if (!areTwins)
    return std::nullopt;
  // A dear op, such as a division or a power, is often cheap with a constant.
  const bool losesConstant = llvm::any_of(llvm::zip_equal(one->getOperands(), other->getOperands()), [](auto pair) {
    auto [x, y] = pair;
    return x != y && (ir::constantOf(x) || ir::constantOf(y));
  });
  const Op op = cast<ir::Primitive>(one).getPrimitive();
  return losesConstant && infoOf(op).cost > 1 ? std::nullopt : std::optional(op);
}

/// What `selectOperands` saves, less the selects that it makes.
static int gainOfSelectingFirst(Value first, Value second, int depth) {
  const std::optional<Op> shared = depth > 0 ? sharedOp(first, second) : std::nullopt;
  if (!shared)
    return first == second ? 0 : -1;
  int gain = infoOf(*shared).cost;
  for (auto [x, y] : llvm::zip_equal(first.getDefiningOp()->getOperands(), second.getDefiningOp()->getOperands()))
    gain += gainOfSelectingFirst(x, y, depth - 1);
  return std::max(gain, -1);
}

static Value selectOperands(Value condition, Value first, Value second, int depth, const GraphBuilder &build) {
  const std::optional<Op> shared = sharedOp(first, second);
  if (!shared || gainOfSelectingFirst(first, second, depth) <= 0)
    return first == second ? first : build(Op::Select, {condition, first, second});
  SmallVector<Value> operands;
  for (auto [x, y] : llvm::zip_equal(first.getDefiningOp()->getOperands(), second.getDefiningOp()->getOperands()))
    operands.push_back(selectOperands(condition, x, y, depth - 1, build));
  return build(*shared, operands);
}

void selectFirst(ModuleOp module, const PassOptions & /*options*/) {
  // Cheap arms stay as they are, since their products may yet fuse into sums.
  constexpr int kDeepestArm = 6, kLeastGain = 6;
  for (Operation *op : unfusedPrimitives(module)) {
    if (!isa<ir::SelectOp>(op) || gainOfSelectingFirst(op->getOperand(1), op->getOperand(2), kDeepestArm) < kLeastGain)
      continue;
    OpBuilder builder(op);
    op->getResult(0).replaceAllUsesWith(selectOperands(op->getOperand(0), op->getOperand(1), op->getOperand(2),
                                                       kDeepestArm, GraphBuilder(builder, op->getLoc())));
    eraseIfDead(op->getResult(0));
  }
}

} // namespace tj
