// Moves what depends only on weights from @main into @prepare, whose results @main reads as derived weights. The
// compiler never sees a weight's data, so this is its constant folding of anything larger than a scalar.
#include "dialects/plan/Plan.h"
#include "passes/Passes.h"
#include "passes/Target.h"
#include "passes/graph/Rewrite.h"

#include "mlir/IR/IRMapping.h"

#include <numeric>

using namespace mlir;

namespace tj {
namespace {

class WeightPreparer {
public:
  explicit WeightPreparer(ir::GraphOp main) : main(main) {}
  void run(bool packs);

private:
  void findKnownValues(ArrayRef<Operation *> ops);
  Value copyToPrepare(Value value);
  /// Makes `prepared`, a value of @prepare, a derived weight of @main.
  Value publish(Value prepared);
  Value packed(Value matrix);
  void packOperandOf(Operation *matmul);
  void hoistBelowViews(Value value);
  OpBuilder inPrepare();

  ir::GraphOp main, prepare;
  /// For each value that needs no argument: the number of weight elements that it is made from.
  DenseMap<Value, double> known;
  IRMapping copies;
  DenseMap<Value, Value> panelsOf;
  llvm::SetVector<Value> hoisted;
  std::int64_t numDerived = 0;
};

double numElements(Value value) { return static_cast<double>(elementCount(ir::shapeOf(value)).constant()); }

void WeightPreparer::findKnownValues(ArrayRef<Operation *> ops) {
  // A result much larger than its sources would cost more to store and read than to compute.
  constexpr double kMaxGrowth = 2, kAlwaysSmall = 1 << 14;
  for (auto weight : main.getOps<ir::WeightOp>())
    known[weight] = numElements(weight);
  for (Operation *op : ops) {
    // An index can be out of range, and that error belongs to the call.
    if (ir::kindOf(op) == OpKind::Effect || ir::kindOf(op) == OpKind::Scatter || isa<ir::GatherOp>(op) ||
        !isStatic(ir::shapeOf(op->getResult(0))) || !isStatic(ir::attrsOf(op).sizes) ||
        !llvm::all_of(op->getOperands(), [&](Value v) { return known.contains(v); }))
      continue;
    double sources = 0;
    for (Value operand : op->getOperands())
      sources += known[operand];
    double size = numElements(op->getResult(0));
    if (ir::kindOf(op) == OpKind::View || ir::kindOf(op) == OpKind::Source ||
        size <= std::max(kMaxGrowth * sources, kAlwaysSmall))
      known[op->getResult(0)] = std::min(sources, size);
  }
}

OpBuilder WeightPreparer::inPrepare() {
  if (!prepare) {
    OpBuilder builder(main);
    prepare = ir::GraphOp::create(builder, main.getLoc(), "prepare");
    prepare.getBodyRegion().emplaceBlock();
  }
  return OpBuilder::atBlockEnd(prepare.getBody());
}

Value WeightPreparer::copyToPrepare(Value value) {
  SmallVector<Operation *> pending{value.getDefiningOp()};
  while (!pending.empty()) {
    Operation *op = pending.back();
    auto missing = llvm::find_if(op->getOperands(), [&](Value operand) { return !copies.contains(operand); });
    if (missing != op->operand_end()) {
      pending.push_back((*missing).getDefiningOp());
      continue;
    }
    if (!copies.contains(op->getResult(0)))
      inPrepare().clone(*op, copies);
    pending.pop_back();
  }
  return copies.lookup(value);
}

Value WeightPreparer::publish(Value prepared) {
  OpBuilder builder = inPrepare();
  ir::OutputOp::create(builder, prepared.getLoc(), prepared, StringAttr());
  builder.setInsertionPointToStart(main.getBody());
  return ir::WeightOp::create(builder, prepared.getLoc(), prepared.getType(), /*derived=*/true, numDerived++,
                              StringAttr());
}

Attrs swappingRowsAndPanels(int rank) {
  Attrs attrs{.axes = std::vector<std::int64_t>(rank)};
  std::iota(attrs.axes.begin(), attrs.axes.end(), 0);
  std::swap(attrs.axes[rank - 3], attrs.axes[rank - 2]);
  return attrs;
}

Attrs windowAtOrigin(const TensorType &type) {
  return {.type = type, .axes = std::vector<std::int64_t>(type.rank(), 1), .sizes = std::vector<Size>(type.rank(), 0)};
}

Shape paddedToPanels(Shape shape) {
  shape.back() = ceilDiv(shape.back(), kPanelColumns) * kPanelColumns;
  return shape;
}

/// [..., K, N] as a derived weight of [..., panels, K, 16].
Value WeightPreparer::packed(Value matrix) {
  Value &panels = panelsOf[matrix];
  if (panels)
    return panels;
  Value copy = copyToPrepare(matrix);
  OpBuilder builder = inPrepare();
  GraphBuilder build(builder, matrix.getLoc());
  const TensorType &type = ir::typeOf(matrix);
  Shape shape = paddedToPanels(type.shape);
  if (shape != type.shape)
    copy = build(Op::UpdateSlice, {build(Op::Constant, {}, {.type = {type.dtype, shape}}), copy}, windowAtOrigin(type));
  shape.back() = floorDiv(shape.back(), kPanelColumns);
  shape.emplace_back(kPanelColumns);
  panels = publish(build(Op::Transpose, build.view(Op::Reshape, copy, shape), swappingRowsAndPanels(type.rank() + 1)));
  return panels;
}

void WeightPreparer::packOperandOf(Operation *matmul) {
  Value operand = matmul->getOperand(1), matrix = operand;
  if (Operation *broadcast = ir::definedBy(operand, Op::Broadcast))
    matrix = broadcast->getOperand(0);
  const TensorType &type = ir::typeOf(matrix);
  if (known.lookup(matrix) == 0 || !isFloat(type.dtype) || type.rank() < 2 || type.shape.back() == 1 ||
      !std::equal(type.shape.end() - 2, type.shape.end(), ir::shapeOf(operand).end() - 2))
    return;
  Value panels = packed(matrix);
  OpBuilder builder(matmul);
  GraphBuilder build(builder, matmul->getLoc());
  Value view = build(Op::Transpose, panels, swappingRowsAndPanels(type.rank() + 1));
  view = build.view(Op::Reshape, view, paddedToPanels(type.shape));
  if (ir::typeOf(view) != type)
    view = build(Op::Slice, view, windowAtOrigin(type));
  if (matrix != operand)
    view = build.view(Op::Broadcast, view, ir::shapeOf(operand));
  Value product = build(Op::Matmul, {matmul->getOperand(0), view}, {.bits = ir::kPackedMatrix});
  matmul->getResult(0).replaceAllUsesWith(product);
}

void WeightPreparer::hoistBelowViews(Value value) {
  // Views and sources cost nothing where they are.
  while (ir::kindOf(value.getDefiningOp()) == OpKind::View)
    value = value.getDefiningOp()->getOperand(0);
  if (known.lookup(value) > 0 && !value.getDefiningOp<ir::WeightOp>())
    hoisted.insert(value);
}

void WeightPreparer::run(bool packs) {
  SmallVector<Operation *> ops = unfusedPrimitives(main);
  findKnownValues(ops);
  DenseSet<Operation *> dead;
  for (Operation *op : ops)
    if (packs && isa<ir::MatmulOp>(op) && !known.contains(op->getResult(0)))
      packOperandOf(op);
  for (Operation *op : llvm::reverse(ops))
    if (op->getNumResults() && llvm::all_of(op->getUsers(), [&](Operation *user) { return dead.contains(user); }))
      dead.insert(op);

  main.walk([&](Operation *op) {
    if (!dead.contains(op) && (op->getNumResults() != 1 || !known.contains(op->getResult(0))))
      for (Value operand : op->getOperands())
        hoistBelowViews(operand);
  });
  for (Value value : hoisted)
    copyToPrepare(value);
  for (Value value : hoisted)
    value.replaceAllUsesWith(publish(copies.lookup(value)));
  for (Operation *op : llvm::reverse(ops))
    if (op->getNumResults() && op->use_empty())
      op->erase();
}

} // namespace

void prepareWeights(ModuleOp module, const PassOptions &options) {
  auto main = module.lookupSymbol<ir::GraphOp>("main");
  if (main && !module.lookupSymbol("prepare") && !main.getOps<ir::WeightOp>().empty())
    WeightPreparer(main).run(/*packs=*/options.level >= 2 && !Target::lookUp(options.target).isGpu);
}

} // namespace tj
