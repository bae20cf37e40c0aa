// A convolution whose kernels are no weights, as in training, packs them on each call if it has many pixels.
#include "passes/Passes.h"
#include "passes/fusion/OpClasses.h"
#include "passes/graph/Panels.h"
#include "passes/graph/WinogradWeights.h"

using namespace mlir;

namespace tj {

void packKernels(ModuleOp module, const PassOptions &options) {
  constexpr double kLeastPixels = 512;
  std::optional<ir::SizeEstimates> estimates;
  for (Operation *op : unfusedPrimitives(module)) {
    if (!isa<ir::ConvOp>(op) || !isContraction(op) || hasPackedOperand(op))
      continue;
    if (!estimates)
      estimates.emplace(module);
    // An eager op knows nothing of its sizes.
    const Shape pixels = ArrayRef(ir::shapeOf(op->getResult(0))).drop_back();
    if (!isStatic(ArrayRef(pixels).drop_front()) || estimates->of(elementCount(pixels)) < kLeastPixels)
      continue;
    OpBuilder builder(op);
    const GraphBuilder build(builder, op->getLoc());
    Value kernels = op->getOperand(1);
    usePanels(op, kernels, options.strictMath ? 0 : chooseWinogradSide(op, *estimates),
              [&](Value plain, WeightForm, auto pack) { return build(Op::Again, pack(build, plain), {.bits = 1}); });
    op->erase();
  }
}

} // namespace tj
