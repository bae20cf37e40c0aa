// Moves what depends only on weights from @main into @prepare, whose results @main reads as derived weights. The
// compiler never sees a weight's data, so this is its constant folding of anything larger than a scalar.
#include "dialects/plan/Plan.h"
#include "ops/Window.h"
#include "passes/Passes.h"
#include "passes/Target.h"
#include "passes/fusion/Indexing.h"
#include "passes/graph/KnownValues.h"
#include "passes/graph/WinogradWeights.h"

#include "mlir/IR/IRMapping.h"

#include <numeric>

using namespace mlir;

namespace tj {
namespace {

class WeightPreparer {
public:
  WeightPreparer(ir::GraphOp main, const PassOptions &options)
      : main(main), options(options), estimates(main->getParentOfType<ModuleOp>()), known(findKnownValues(main)) {}
  void run();

private:
  Value copyToPrepare(Value value);
  /// Makes `prepared`, a value of @prepare, a derived weight of @main.
  Value publish(Value prepared);
  /// A derived weight with `change` applied to `source`, made once for each `form`.
  Value derive(Value source, int form, function_ref<Value(const GraphBuilder &, Value)> change);
  void packOperandOf(Operation *product);
  void putTapsFirst(Operation *convolution);
  void hoistBelowViews(Value value);
  OpBuilder inPrepare();

  ir::GraphOp main, prepare;
  const PassOptions &options;
  ir::SizeEstimates estimates;
  KnownValues known;
  IRMapping copies;
  DenseMap<std::pair<Value, int>, Value> derived;
  llvm::SetVector<Value> hoisted;
  std::int64_t numDerived = 0;
};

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

/// From [..., K, N] to [..., panels, K, 16].
Value inPanels(const GraphBuilder &build, Value matrix) {
  const TensorType &type = ir::typeOf(matrix);
  Shape shape = paddedToPanels(type.shape);
  if (shape != type.shape)
    matrix =
        build(Op::UpdateSlice, {build(Op::Constant, {}, {.type = {type.dtype, shape}}), matrix}, windowAtOrigin(type));
  shape.back() = floorDiv(shape.back(), kPanelColumns);
  shape.emplace_back(kPanelColumns);
  return build(Op::Transpose, build.view(Op::Reshape, matrix, shape), swappingRowsAndPanels(type.rank() + 1));
}

/// A view of the matrix with that many columns.
Value fromPanels(const GraphBuilder &build, Value panels, const Size &columns) {
  Value view = build(Op::Transpose, panels, swappingRowsAndPanels(ir::typeOf(panels).rank()));
  TensorType type = ir::typeOf(view);
  type.shape.pop_back();
  type.shape.back() = columns;
  view = build.view(Op::Reshape, view, paddedToPanels(type.shape));
  return ir::typeOf(view) == type ? view : build(Op::Slice, view, windowAtOrigin(type));
}

Value WeightPreparer::derive(Value source, int form, function_ref<Value(const GraphBuilder &, Value)> change) {
  Value &weight = derived[{source, form}];
  if (!weight) {
    Value copy = copyToPrepare(source);
    OpBuilder builder = inPrepare();
    weight = publish(change(GraphBuilder(builder, source.getLoc()), copy));
  }
  return weight;
}

void WeightPreparer::packOperandOf(Operation *product) {
  Value operand = product->getOperand(1), matrix = operand;
  if (Operation *broadcast = ir::definedBy(operand, Op::Broadcast); broadcast && isa<ir::MatmulOp>(product))
    matrix = broadcast->getOperand(0);
  const TensorType &type = ir::typeOf(matrix);
  if (known.lookup(matrix) == 0 || type.rank() < 2 ||
      !std::equal(type.shape.end() - 2, type.shape.end(), ir::shapeOf(operand).end() - 2))
    return;
  const int side = isa<ir::ConvOp>(product) && !options.strictMath ? chooseWinogradSide(product, estimates) : 0;
  Value panels = derive(matrix, side, [&](const GraphBuilder &build, Value copy) {
    return inPanels(build, side ? transformKernels(build, copy, side) : copy);
  });
  OpBuilder builder(product);
  GraphBuilder build(builder, product->getLoc());
  Value view = fromPanels(build, panels, type.shape.back());
  if (matrix != operand)
    view = build.view(Op::Broadcast, view, ir::shapeOf(operand));
  std::vector<Window> windows = windowsOf(ir::attrsOf(product));
  for (Window &window : windows)
    window.size = side ? side + 2 : window.size;
  Attrs attrs = attrsWith(windows, ir::shapeOf(product->getResult(0)));
  attrs.bits = side ? 0 : ir::kPackedMatrix;
  product->getResult(0).replaceAllUsesWith(
      build(side ? Op::WinogradConv : *ir::primitiveOf(product), {product->getOperand(0), view}, attrs));
}

/// Lanes run along the groups of a depthwise convolution, and along the columns of any other.
void WeightPreparer::putTapsFirst(Operation *convolution) {
  const Attrs swap{.axes = {1, 0, 2}};
  Value kernels = convolution->getOperand(1);
  if (known.lookup(kernels) == 0)
    return;
  Value stored =
      derive(kernels, -1, [&](const GraphBuilder &build, Value copy) { return build(Op::Transpose, copy, swap); });
  OpBuilder builder(convolution);
  convolution->setOperand(1, GraphBuilder(builder, convolution->getLoc())(Op::Transpose, stored, swap));
}

void WeightPreparer::hoistBelowViews(Value value) {
  // Views and sources cost nothing where they are.
  while (ir::kindOf(value.getDefiningOp()) == OpKind::View)
    value = value.getDefiningOp()->getOperand(0);
  if (known.lookup(value) > 0 && !value.getDefiningOp<ir::WeightOp>())
    hoisted.insert(value);
}

void WeightPreparer::run() {
  SmallVector<Operation *> ops = unfusedPrimitives(main);
  const bool packs = !Target::lookUp(options.target).isGpu;
  DenseSet<Operation *> dead;
  for (Operation *op : ops) {
    if (options.level < 2 || !isa<ir::MatmulOp, ir::ConvOp>(op) || known.contains(op->getResult(0)))
      continue;
    if (packs && isContraction(op))
      packOperandOf(op);
    else if (isa<ir::ConvOp>(op))
      putTapsFirst(op);
  }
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
  if (ir::GraphOp main = mainWithWeights(module))
    WeightPreparer(main, options).run();
}

} // namespace tj
