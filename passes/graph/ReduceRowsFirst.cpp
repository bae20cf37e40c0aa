// A reduction over many rows and over a short last axis, as in a group norm with its channels last, would read a few
// elements here and a few there. Down the rows first, it reads whole rows, and little is left for the last axis.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

static Value reduceInTwoSteps(Operation *op, const GraphBuilder &build, const ir::SizeEstimates &estimates) {
  constexpr double kShortRun = 16, kManyRows = 32;
  if (!isa<ir::ReduceSumOp, ir::ReduceMaxOp, ir::ReduceMinOp>(op) || isHalf(ir::dtypeOf(op->getResult(0))))
    return {};
  const Shape &shape = ir::shapeOf(op->getOperand(0));
  Attrs ofRows = ir::attrsOf(op), ofRun;
  Size run = 1;
  std::int64_t axis = std::ssize(shape) - 1;
  for (; !ofRows.axes.empty() && ofRows.axes.back() == axis; --axis) {
    run = run * shape[axis];
    ofRows.axes.pop_back();
  }
  double rows = 1;
  for (std::int64_t each : ofRows.axes)
    rows *= estimates.of(shape[each]);
  if (!run.isConstant() || run.constant() < 2 || run.constant() >= kShortRun || rows < kManyRows || shape[axis] == 1)
    return {};
  while (++axis < std::ssize(shape))
    ofRun.axes.push_back(axis - std::ssize(ofRows.axes));
  const Op reduce = cast<ir::Primitive>(op).getPrimitive();
  return build(reduce, build(reduce, op->getOperand(0), ofRows), ofRun);
}

void reduceRowsFirst(ModuleOp module, const PassOptions & /*options*/) {
  const ir::SizeEstimates estimates(module);
  for (Operation *op : unfusedPrimitives(module)) {
    OpBuilder builder(op);
    if (Value reduced = reduceInTwoSteps(op, GraphBuilder(builder, op->getLoc()), estimates)) {
      op->getResult(0).replaceAllUsesWith(reduced);
      op->erase();
    }
  }
}

} // namespace tj
