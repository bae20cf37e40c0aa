// `x[m] = f(x[m], y[m])` and `x[m].sum()` pack the chosen elements together only to spread or sum them again. Where
// nothing else needs them packed, computing all elements and selecting is several times faster, and fuses. That is safe
// because no pointwise op can fail.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

#include "mlir/IR/IRMapping.h"

#include <map>

using namespace mlir;

namespace tj {
namespace {

/// All that follows from one `tj.compact`. A packed value has a row for each true element of the mask.
class Selection {
public:
  explicit Selection(Operation *compact) : places(compact->getResult(0)), mask(compact->getOperand(0)) {}

  /// False, with nothing changed, if something needs the values packed.
  bool rewrite();

private:
  bool collect();
  bool isPacked(Value value) const { return packing.contains(value.getDefiningOp()); }
  bool canSpread(Value value) const;
  Value spread(Value value, const GraphBuilder &build);
  Value select(Value packed, Value otherwise, const GraphBuilder &build);

  Value places, mask;
  /// The ops that give packed values, and those that take them and give something else.
  llvm::SetVector<Operation *> packing, ends;
  IRMapping spreads;
};

bool Selection::canSpread(Value value) const {
  Operation *op = value.getDefiningOp();
  if (!isa_and_nonnull<ir::BroadcastOp>(op))
    return isPacked(value) || isa_and_nonnull<ir::ConstantOp, ir::SizeValueOp>(op);
  const Shape &narrow = ir::shapeOf(op->getOperand(0));
  return narrow.size() < ir::shapeOf(value).size() || narrow.front() == 1;
}

bool Selection::collect() {
  for (Operation *user : places.getUsers()) {
    bool takesOneIndex = user->getNumOperands() == (isa<ir::GatherOp>(user) ? 2 : 3);
    if (!isa<ir::GatherOp, ir::ScatterOp>(user) || !takesOneIndex || llvm::count(user->getOperands(), places) != 1 ||
        user->getOperand(1) != places || ir::shapeOf(user->getOperand(0)).front() != ir::shapeOf(mask).front())
      return false;
    (isa<ir::GatherOp>(user) ? packing : ends).insert(user);
  }
  for (std::size_t i = 0; i < packing.size(); ++i)
    for (Operation *user : packing[i]->getUsers()) {
      if (ir::isPointwise(user))
        packing.insert(user);
      else if (isa<ir::ReduceSumOp>(user) && llvm::is_contained(ir::attrsOf(user).axes, 0))
        ends.insert(user);
      else if (!ends.contains(user) || user->getOperand(0) == packing[i]->getResult(0))
        return false;
    }
  auto canSpreadOperands = [&](Operation *op) {
    return isa<ir::GatherOp>(op) || llvm::all_of(op->getOperands().drop_front(isa<ir::ScatterOp>(op) ? 2 : 0),
                                                 [&](Value operand) { return canSpread(operand); });
  };
  return llvm::all_of(llvm::concat<Operation *const>(packing, ends), [&](Operation *op) {
    return op->getBlock() == places.getParentBlock() && canSpreadOperands(op);
  });
}

/// With a row for each element of the mask. Those of the false ones hold anything.
Value Selection::spread(Value value, const GraphBuilder &build) {
  if (isPacked(value))
    return spreads.lookup(value);
  Operation *op = value.getDefiningOp();
  Attrs attrs = ir::attrsOf(op);
  attrs.type = ir::typeOf(value);
  attrs.type.shape.front() = ir::shapeOf(mask).front();
  return build(cast<ir::Primitive>(op).getPrimitive(), op->getOperands(), std::move(attrs));
}

Value Selection::select(Value packed, Value otherwise, const GraphBuilder &build) {
  const Shape &shape = ir::shapeOf(otherwise);
  Shape column(shape.size(), 1);
  column.front() = shape.front();
  Value chosen = build.view(Op::Broadcast, build.view(Op::Reshape, mask, column), shape);
  return build(Op::Select, {chosen, spread(packed, build), otherwise});
}

bool Selection::rewrite() {
  if (!collect())
    return false;
  SmallVector<Operation *> ops = llvm::to_vector(llvm::concat<Operation *const>(packing, ends));
  llvm::sort(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *op : ops) {
    OpBuilder builder(op);
    GraphBuilder build(builder, op->getLoc());
    Value result = op->getResult(0), first = op->getOperand(0);
    if (isa<ir::GatherOp>(op)) {
      spreads.map(result, first);
    } else if (isa<ir::ScatterOp>(op)) {
      result.replaceAllUsesWith(select(op->getOperand(2), first, build));
    } else if (isa<ir::ReduceSumOp>(op)) {
      Value summands = select(first, build.constantLike(spreads.lookup(first), 0), build);
      result.replaceAllUsesWith(build(Op::ReduceSum, summands, ir::attrsOf(op)));
    } else {
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return spread(operand, build); });
      spreads.map(result, build(cast<ir::Primitive>(op).getPrimitive(), operands, {.type = {ir::dtypeOf(result), {}}}));
    }
  }
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  return true;
}

/// The mask whose true elements a `tj.bind_size` counts, or null.
Value maskCountedBy(Operation *bind) {
  Operation *sum = ir::definedBy(bind->getOperand(0), Op::ReduceSum);
  Operation *widened = sum ? ir::definedBy(sum->getOperand(0), Op::Cast) : nullptr;
  return widened && ir::dtypeOf(widened->getOperand(0)) == DType::Bool ? widened->getOperand(0) : Value();
}

/// The symbols that anything but a `tj.bind_size` names.
DenseSet<std::int32_t> symbolsUsedIn(ModuleOp module) {
  DenseSet<std::int32_t> used;
  auto note = [&](ArrayRef<Size> sizes) {
    for (const Size &size : sizes)
      size.forEachSymbol([&](Symbol symbol) { used.insert(symbol.index); });
  };
  for (auto graph : module.getOps<ir::GraphOp>())
    graph.walk([&](Operation *op) {
      for (Value result : op->getResults())
        note(ir::shapeOf(result));
      if (ir::primitiveOf(op) && !isa<ir::BindSizeOp>(op))
        note(ir::attrsOf(op).sizes);
      if (auto loop = dyn_cast<ir::WhileOp>(op); loop && loop.getRoundsAttr())
        note(loop.getRoundsAttr().getValue());
    });
  return used;
}

bool unmaskSelection(Operation *count) {
  const Value mask = maskCountedBy(count);
  if (!mask) // It was a packed value itself, and is unmasked by now.
    return false;
  for (Operation *compact : mask.getUsers())
    if (isa<ir::CompactOp>(compact) && ir::shapeOf(compact->getResult(0)).front() == ir::attrsOf(count).sizes[0])
      return Selection(compact).rewrite();
  return false;
}

} // namespace

void unmask(ModuleOp module, const PassOptions &options) {
  SmallVector<Operation *> counts = unfusedPrimitives(module);
  llvm::erase_if(counts, [](Operation *op) { return !isa<ir::BindSizeOp>(op) || !maskCountedBy(op); });
  std::map<Symbol, Operation *> unmasked;
  for (Operation *count : counts)
    if (unmaskSelection(count))
      unmasked[ir::attrsOf(count).sizes[0].asSymbol().value_or(Symbol())] = count;
  if (unmasked.empty())
    return;

  // A mean divides by the count. Taken as a value and not as a size, that can share the sum's kernel.
  for (Operation *op : unfusedPrimitives(module)) {
    std::optional<Symbol> symbol = isa<ir::SizeValueOp>(op) ? ir::attrsOf(op).sizes[0].asSymbol() : std::nullopt;
    if (!symbol || !unmasked.contains(*symbol))
      continue;
    OpBuilder builder(op);
    GraphBuilder build(builder, op->getLoc());
    const TensorType &type = ir::typeOf(op->getResult(0));
    Value count = build(Op::Cast, unmasked[*symbol]->getOperand(0), {.type = {type.dtype, {}}});
    op->getResult(0).replaceAllUsesWith(build.view(Op::Broadcast, count, type.shape));
  }
  simplify(module, options);
  DenseSet<std::int32_t> used = symbolsUsedIn(module);
  for (auto [symbol, count] : unmasked)
    if (!used.contains(symbol.index)) {
      Value sum = count->getOperand(0);
      count->erase();
      eraseIfDead(sum);
    }
}

} // namespace tj
