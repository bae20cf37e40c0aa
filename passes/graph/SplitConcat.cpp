// A concatenation becomes slice updates of an empty tensor. Those run in place, so each part is computed straight
// into the result, and no kernel branches on which part it is in.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

void splitConcat(ModuleOp module, const PassOptions &) {
  for (Operation *op : unfusedPrimitives(module)) {
    if (!isa<ir::ConcatOp>(op))
      continue;
    OpBuilder builder(op);
    GraphBuilder build(builder, op->getLoc());
    const TensorType &type = ir::typeOf(op->getResult(0));
    std::int64_t axis = ir::attrsOf(op).axes[0];
    Attrs window{.axes = std::vector<std::int64_t>(type.rank(), 1), .sizes = std::vector<Size>(type.rank(), 0)};
    Value joined = build(Op::Empty, {}, {.type = type});
    for (Value part : op->getOperands()) {
      joined = build(Op::UpdateSlice, {joined, part}, window);
      window.sizes[axis] = window.sizes[axis] + ir::shapeOf(part)[axis];
    }
    op->getResult(0).replaceAllUsesWith(joined);
    op->erase();
  }
}

} // namespace tj
