// One row by a matrix would leave most of each square of the contraction emitter empty, and few blocks to read the
// matrix. Turned around it is a matrix by a vector, which is fused and split like any other reduction. Bytes stay
// as they are, since only the contraction emitter multiplies unsigned by signed ones.
#include "passes/Passes.h"
#include "passes/fusion/OpClasses.h"
#include "passes/graph/Rewrite.h"

#include <numeric>

using namespace mlir;

void tj::turnRows(ModuleOp module, const PassOptions & /*options*/) {
  for (Operation *op : unfusedPrimitives(module)) {
    if (!isa<ir::MatmulOp>(op) || !isContraction(op) || ir::shapeOf(op->getResult(0)).end()[-2] != 1 ||
        !isFloat(ir::dtypeOf(op->getResult(0))))
      continue;
    OpBuilder builder(op);
    GraphBuilder build(builder, op->getLoc());
    Attrs swap{.axes = std::vector<std::int64_t>(ir::shapeOf(op->getResult(0)).size())};
    std::iota(swap.axes.begin(), swap.axes.end(), 0);
    std::swap(swap.axes.back(), swap.axes.end()[-2]);
    auto turned = [&](Value matrix) { return build(Op::Transpose, matrix, swap); };
    Value product = build(Op::Matmul, {turned(op->getOperand(1)), turned(op->getOperand(0))});
    op->getResult(0).replaceAllUsesWith(turned(product));
    op->erase();
  }
}
