#include "passes/graph/Rewrite.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace tj {
namespace {

class RulePattern : public RewritePattern {
public:
  RulePattern(MLIRContext *context, RewriteRule rule)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context), rule(std::move(rule)) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    std::optional<Op> primitive = ir::primitiveOf(op);
    Value replacement = primitive ? rule(op, *primitive, GraphBuilder(rewriter, op->getLoc())) : Value();
    if (!replacement)
      return failure();
    rewriter.replaceOp(op, replacement);
    return success();
  }

private:
  RewriteRule rule;
};

} // namespace

void rewriteGreedily(ModuleOp module, RewriteRule rule) {
  RewritePatternSet patterns(module.getContext());
  patterns.add<RulePattern>(module.getContext(), std::move(rule));
  FrozenRewritePatternSet frozen(std::move(patterns));
  GreedyRewriteConfig config;
  // Gathering constants at the entry would move one with a data-dependent size above the op that binds it.
  config.enableConstantCSE(false).setUseTopDownTraversal().setRegionSimplificationLevel(
      GreedySimplifyRegionLevel::Disabled);
  for (auto graph : module.getOps<ir::GraphOp>())
    if (!graph.walk([](ir::FusionOp) { return WalkResult::interrupt(); }).wasInterrupted())
      (void)applyPatternsGreedily(graph, frozen, config); // Stopping early leaves a graph that is still right.
}

SmallVector<Operation *> unfusedPrimitives(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](ir::Primitive op) {
    if (isa<ir::GraphOp, ir::WhileOp, ir::IfOp>(op->getParentOp()))
      ops.push_back(op);
  });
  return ops;
}

void eraseIfDead(Value value) {
  llvm::SetVector<Operation *> candidates;
  candidates.insert(value.getDefiningOp());
  while (!candidates.empty()) {
    Operation *op = candidates.pop_back_val();
    if (!ir::primitiveOf(op) || !op->use_empty())
      continue;
    for (Value operand : op->getOperands())
      candidates.insert(operand.getDefiningOp());
    op->erase();
  }
}

} // namespace tj
