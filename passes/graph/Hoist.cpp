// Moves work out of loops. It then runs even if the loop has no round, so nothing moves that could fail.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

#include <set>

using namespace mlir;

namespace tj {
namespace {

/// With more rows than this, a product already uses each weight that it loads often enough.
constexpr double kFewRows = 16;

class Hoister {
public:
  Hoister(ir::WhileOp loop, const ir::SizeEstimates &estimates) : loop(loop), estimates(estimates) {}
  void run(bool mergesProducts);

private:
  void addLocal(ArrayRef<Size> sizes);
  bool isInvariant(ArrayRef<Size> sizes) const;
  bool isInvariant(Value value) { return !loop.getBodyRegion().isAncestor(value.getParentRegion()); }
  bool canMove(Operation *op);
  void multiplyAllRounds(Operation *matmul);

  ir::WhileOp loop;
  const ir::SizeEstimates &estimates;
  /// The symbols that get their values in the loop, or that are safe to use only once it has checked them.
  std::set<Symbol> local;
};

void Hoister::addLocal(ArrayRef<Size> sizes) {
  for (const Size &size : sizes)
    size.forEachSymbol([&](Symbol symbol) { local.insert(symbol); });
}

bool Hoister::isInvariant(ArrayRef<Size> sizes) const {
  bool isOutside = true;
  for (const Size &size : sizes)
    size.forEachSymbol([&](Symbol symbol) { isOutside &= !local.contains(symbol); });
  return isOutside;
}

bool Hoister::canMove(Operation *op) {
  return ir::kindOf(op) < OpKind::Effect && !isa<ir::EmptyOp>(op) && !ir::mayFail(op) &&
         llvm::all_of(
             op->getOperands(), [&](Value operand) { return isInvariant(operand); }) &&
         isInvariant(ir::shapeOf(op->getResult(0))) && isInvariant(ir::attrsOf(op).sizes);
}

/// `xs[t] @ w` becomes `(xs @ w)[t]`: one large product loads `w` once, where the loop would load it in each round.
void Hoister::multiplyAllRounds(Operation *matmul) {
  Value rows = matmul->getOperand(0), weight = matmul->getOperand(1), product = matmul->getResult(0);
  Operation *reshape = ir::definedBy(rows, Op::Reshape);
  Operation *slice = ir::definedBy(reshape ? reshape->getOperand(0) : rows, Op::Slice);
  const Shape &shape = ir::shapeOf(rows);
  if (!slice || shape.size() != 2 || !isInvariant(shape) || estimates.of(shape[0]) > kFewRows || !isInvariant(weight) ||
      !isInvariant(slice->getOperand(0)))
    return;
  Value all = slice->getOperand(0);
  const Size rounds = loop.getRoundsAttr().getValue(), start = ir::attrsOf(slice).sizes[0];
  Shape window = ir::shapeOf(all);
  if (std::exchange(window[0], 1) != rounds || window != ir::shapeOf(slice->getResult(0)) ||
      llvm::any_of(ir::attrsOf(slice).axes, [](std::int64_t step) { return step != 1; }))
    return;

  OpBuilder builder(loop);
  GraphBuilder build(builder, matmul->getLoc());
  Value products = build(Op::Matmul, {build.view(Op::Reshape, all, {rounds * shape[0], shape[1]}), weight});
  builder.setInsertionPoint(matmul);
  product.replaceAllUsesWith(
      build(Op::Slice, products, {.type = ir::typeOf(product), .axes = {1, 1}, .sizes = {start * shape[0], 0}}));
  eraseIfDead(product);
}

void Hoister::run(bool mergesProducts) {
  addLocal(ir::sizesBoundBy(loop));
  if (loop.getCounterAttr())
    addLocal(loop.getCounterAttr().getValue());
  for (Operation &op : llvm::make_early_inc_range(*loop.getBody())) {
    if (canMove(&op))
      op.moveBefore(loop);
    else if (isa<ir::BindSizeOp, ir::RequireOp>(op))
      addLocal(ir::attrsOf(&op).sizes);
    else if (isa<ir::WhileOp, ir::IfOp>(op))
      addLocal(ir::sizesBoundBy(&op));
    else if (mergesProducts && loop.getRoundsAttr() && isa<ir::MatmulOp>(op))
      multiplyAllRounds(&op);
  }
}

} // namespace

void hoist(ModuleOp module, const PassOptions &options) {
  std::vector<ir::WhileOp> innermostFirst;
  module.walk([&](ir::WhileOp loop) { innermostFirst.push_back(loop); });
  if (innermostFirst.empty())
    return;
  const ir::SizeEstimates estimates(module);
  for (ir::WhileOp loop : innermostFirst)
    Hoister(loop, estimates).run(/*mergesProducts=*/options.level >= 2);
}

} // namespace tj
