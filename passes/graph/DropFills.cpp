// `np.empty` and `np.zeros` are constants, which are often filled in slice by slice. Where the slices leave nothing of
// the constant, they are written into an empty tensor.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

#include <map>

using namespace mlir;

namespace tj {
namespace {

/// The slices along one axis that span all others.
class Slabs {
public:
  /// Gives how far they reach from 0 without a gap.
  const Size &add(const Size &start, const Size &length) {
    ends[start] = start + length;
    for (auto next = ends.find(reached); next != ends.end(); next = ends.find(reached))
      reached = ends.extract(next).mapped();
    return reached;
  }

private:
  struct Order {
    bool operator()(const Size &a, const Size &b) const { return Size::order(a, b) < 0; }
  };
  std::map<Size, Size, Order> ends;
  Size reached;
};

/// True if the updates from `use` on overwrite all of its value before anything reads it.
bool isOverwritten(OpOperand *use) {
  const Shape &shape = ir::shapeOf(use->get());
  const Block *block = use->getOwner()->getBlock();
  std::vector<Slabs> slabs(shape.size());
  while (isa<ir::UpdateSliceOp>(use->getOwner()) && use->getOperandNumber() == 0 &&
         use->getOwner()->getBlock() == block) {
    Operation *update = use->getOwner();
    const Attrs &window = ir::attrsOf(update);
    const Shape &part = ir::shapeOf(update->getOperand(1));
    auto partial =
        llvm::make_filter_range(llvm::seq(shape.size()), [&](std::size_t axis) { return part[axis] != shape[axis]; });
    if (llvm::hasSingleElement(partial)) {
      const std::size_t axis = *partial.begin();
      if (window.axes[axis] == 1 && slabs[axis].add(window.sizes[axis], part[axis]) == shape[axis])
        return true;
    }
    if (!update->hasOneUse())
      break;
    use = &*update->use_begin();
  }
  return false;
}

} // namespace

void dropFills(ModuleOp module, const PassOptions &) {
  for (Operation *op : unfusedPrimitives(module)) {
    if (!isa<ir::UpdateSliceOp>(op) || !ir::constantOf(op->getOperand(0)) || !isOverwritten(&op->getOpOperand(0)))
      continue;
    OpBuilder builder(op);
    const Value fill = op->getOperand(0);
    op->setOperand(0, GraphBuilder(builder, op->getLoc())(Op::Empty, {}, {.type = ir::typeOf(fill)}));
    eraseIfDead(fill);
  }
}

} // namespace tj
