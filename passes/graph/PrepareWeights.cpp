// Moves what depends only on weights from @main into @prepare, whose results @main reads as derived weights. The
// compiler never sees a weight's data, so this is its constant folding of anything larger than a scalar.
#include "dialects/plan/Plan.h"
#include "passes/Passes.h"
#include "passes/Target.h"
#include "passes/fusion/Indexing.h"
#include "passes/fusion/OpClasses.h"
#include "passes/graph/Dequantized.h"
#include "passes/graph/KnownValues.h"
#include "passes/graph/Panels.h"
#include "passes/graph/WinogradWeights.h"

#include "mlir/IR/IRMapping.h"

#include <map>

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
  Value derive(Value source, WeightForm form, function_ref<Value(const GraphBuilder &, Value)> change);
  void packOperandOf(Operation *product);
  void reorderWeights(Operation *product);
  void hoistBelowViews(Value value);
  OpBuilder inPrepare();

  ir::GraphOp main, prepare;
  const PassOptions &options;
  ir::SizeEstimates estimates;
  KnownValues known;
  IRMapping copies;
  std::map<std::pair<void *, WeightForm>, Value> derived;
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

Value WeightPreparer::derive(Value source, WeightForm form, function_ref<Value(const GraphBuilder &, Value)> change) {
  Value &weight = derived[{source.getAsOpaquePointer(), form}];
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
  const int side = isa<ir::ConvOp>(product) && type.dtype == DType::F32 && !options.strictMath
                       ? chooseWinogradSide(product, estimates)
                       : 0;
  usePanels(product, matrix, side, [&](auto... request) { return derive(request...); });
}

/// Lanes run along the groups of a depthwise convolution. For a contraction, cuDNN wants each column in one run, and
/// so do tensor cores for bytes.
void WeightPreparer::reorderWeights(Operation *product) {
  Value weights = product->getOperand(1);
  const int rank = ir::typeOf(weights).rank(), untouched = rank == 3 && isContraction(product) ? 0 : 2;
  if (known.lookup(weights) == 0 || rank > 3)
    return;
  Attrs swap = untouched == 0 ? Attrs{.axes = {0, 2, 1}} : Attrs{.axes = {1, 0, 2}};
  swap.axes.resize(rank);
  Value stored = derive(weights, {.unswappedAxis = untouched},
                        [&](const GraphBuilder &build, Value copy) { return build(Op::Transpose, copy, swap); });
  OpBuilder builder(product);
  product->setOperand(1, GraphBuilder(builder, product->getLoc())(Op::Transpose, stored, swap));
}

void WeightPreparer::hoistBelowViews(Value value) {
  // Views and sources cost nothing where they are.
  value = belowViews(value);
  if (known.lookup(value) > 0 && !value.getDefiningOp<ir::WeightOp>())
    hoisted.insert(value);
}

void WeightPreparer::run() {
  SmallVector<Operation *> ops = unfusedPrimitives(main);
  const bool packs = !Target::lookUp(options.target).isGpu;
  DenseSet<Operation *> dead;
  for (Operation *op : ops) {
    if (isa<ir::ScaledMatmulOp>(op) && known.contains(op->getOperand(1)) && known.contains(op->getOperand(2)))
      useScaledPanels(op, [&](auto... request) { return derive(request...); });
    if (options.level < 2 || !isa<ir::MatmulOp, ir::ConvOp>(op) || known.contains(op->getResult(0)))
      continue;
    if (packs && isContraction(op))
      packOperandOf(op);
    else if (isa<ir::ConvOp>(op) || (isContraction(op) && !isFloat(ir::dtypeOf(op->getResult(0)))))
      reorderWeights(op);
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
