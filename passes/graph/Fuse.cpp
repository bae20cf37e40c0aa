// Puts the planner's kernels into `tj.fusion` ops. Afterwards no primitive with a result is outside one, but
// `tj.empty`.
#include "passes/Passes.h"
#include "passes/Target.h"
#include "passes/fusion/FusionPlanner.h"
#include "passes/graph/Rewrite.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace tj {

static ir::FusionOp createFusion(const PlannedKernel &kernel) {
  Operation *anchor = kernel.ops.back();
  OpBuilder builder(anchor);
  auto fusion = ir::FusionOp::create(builder, anchor->getLoc(), ValueRange(kernel.results).getTypes(),
                                     kernel.whyStored.empty() ? StringAttr() : builder.getStringAttr(kernel.whyStored));
  builder.createBlock(&fusion.getBodyRegion());
  IRMapping copies;
  for (Operation *op : kernel.ops)
    builder.clone(*op, copies);
  ir::YieldOp::create(builder, anchor->getLoc(),
                      llvm::map_to_vector(kernel.results, [&](Value result) { return copies.lookup(result); }));
  return fusion;
}

void fuse(ModuleOp module, const PassOptions &options) {
  // From here on, no pass merges repeated work.
  module.walk([](ir::AgainOp op) {
    if (ir::attrsOf(op).bits)
      return;
    op->replaceAllUsesWith(op->getOperands());
    op.erase();
  });
  for (auto graph : module.getOps<ir::GraphOp>()) {
    std::vector<PlannedKernel> kernels =
        planFusion(graph, /*fusesOps=*/options.level >= 2, Target::lookUp(options.target).isGpu);
    // All are built first, as building one looks its operands up among the original values.
    auto fusions = llvm::map_to_vector(kernels, createFusion);
    for (auto [kernel, fusion] : llvm::zip(kernels, fusions))
      for (auto [original, fused] : llvm::zip(kernel.results, fusion.getResults()))
        original.replaceAllUsesWith(fused);
    SmallVector<Operation *> originals = unfusedPrimitives(graph);
    for (Operation *op : llvm::reverse(originals))
      if (op->getNumResults() && op->use_empty())
        op->erase();
  }
}

} // namespace tj
