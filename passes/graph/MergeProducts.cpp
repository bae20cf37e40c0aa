// Products of one matrix with several known weights, as for queries, keys and values, become one product with the
// weights side by side. That is done only where no epilogue but a bias is lost.
#include "passes/Passes.h"
#include "passes/fusion/OpClasses.h"
#include "passes/graph/KnownValues.h"
#include "passes/graph/Rewrite.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace tj {
namespace {

struct Projection {
  Operation *product;
  /// Null if there is none.
  Value bias;
  Value result;
};

bool feedsOnlyProducts(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    return ir::kindOf(user) == OpKind::View ? feedsOnlyProducts(user->getResult(0))
                                            : isa<ir::MatmulOp, ir::AttendOp>(user);
  });
}

Projection withBias(Operation *product, const KnownValues &known) {
  Value value = product->getResult(0);
  const Size columns = ir::shapeOf(value).back();
  while (value.hasOneUse() && isa<ir::ReshapeOp>(*value.user_begin()))
    value = value.user_begin()->getResult(0);
  Operation *sum = value.hasOneUse() && isa<ir::AddOp>(*value.user_begin()) ? *value.user_begin() : nullptr;
  if (sum && sum->getBlock() == product->getBlock() && !ir::shapeOf(value).empty() &&
      ir::shapeOf(value).back() == columns)
    if (Value bias = knownRow(sum->getOperand(sum->getOperand(0) == value), known))
      return {product, bias, sum->getResult(0)};
  return {product, Value(), product->getResult(0)};
}

/// For a known value, which can be computed anywhere.
Value moveUpTo(Operation *place, Value value) {
  Operation *op = value.getDefiningOp();
  if (op->getBlock() == place->getBlock() && place->isBeforeInBlock(op)) {
    for (Value operand : op->getOperands())
      moveUpTo(place, operand);
    op->moveBefore(place);
  }
  return value;
}

void merge(ArrayRef<Projection> projections) {
  Operation *first = projections.front().product;
  OpBuilder builder(first);
  GraphBuilder build(builder, first->getLoc());
  const DType dtype = ir::dtypeOf(first->getResult(0));
  SmallVector<Value> weights, biases;
  for (const Projection &each : projections) {
    weights.push_back(moveUpTo(first, each.product->getOperand(1)));
    const Shape row{ir::shapeOf(weights.back()).back()};
    // Adding -0.0 changes nothing.
    biases.push_back(each.bias ? build.view(Op::Reshape, moveUpTo(first, each.bias), row)
                               : ir::createConstant(builder, first->getLoc(), Scalar::fromDouble(dtype, -0.0), row));
  }
  Value all = build(Op::Matmul, {first->getOperand(0), build(Op::Concat, weights, {.axes = {1}})});
  if (llvm::any_of(projections, [](const Projection &each) { return !!each.bias; }))
    all = build(Op::Add, {all, build.view(Op::Broadcast, build(Op::Concat, biases, {.axes = {0}}), ir::shapeOf(all))});
  Size column;
  for (const Projection &each : projections) {
    const TensorType &type = ir::typeOf(each.product->getResult(0));
    Value part = build(Op::Slice, all, {.type = type, .axes = {1, 1}, .sizes = {0, column}});
    Value(each.result).replaceAllUsesWith(build.view(Op::Reshape, part, ir::shapeOf(each.result)));
    column = column + type.shape.back();
  }
  for (const Projection &each : projections)
    eraseIfDead(each.result);
}

} // namespace

void mergeProducts(ModuleOp module, const PassOptions &) {
  ir::GraphOp main = mainWithWeights(module);
  if (!main)
    return;
  const KnownValues known = findKnownValues(main);
  llvm::MapVector<std::tuple<Value, Block *, DType>, SmallVector<Projection>> byRows;
  for (Operation *op : unfusedPrimitives(main)) {
    if (!isa<ir::MatmulOp>(op) || !isContraction(op) || ir::typeOf(op->getResult(0)).rank() != 2 ||
        known.lookup(op->getOperand(1)) == 0 || known.contains(op->getResult(0)))
      continue;
    if (Projection projection = withBias(op, known); feedsOnlyProducts(projection.result))
      byRows[{op->getOperand(0), op->getBlock(), ir::dtypeOf(op->getOperand(1))}].push_back(projection);
  }
  for (const auto &[rows, projections] : byRows)
    if (projections.size() > 1)
      merge(projections);
}

} // namespace tj
