#include "passes/fusion/LibraryProducts.h"

#include "passes/fusion/Indexing.h"
#include "passes/fusion/OpClasses.h"

using namespace mlir;

namespace tj {

static bool suitsLibrary(Operation *op, const GraphFacts &facts) {
  // With fewer multiplications, a second launch costs more than the library saves.
  constexpr double kLeastWork = 1 << 25;
  return isa_and_nonnull<ir::MatmulOp, ir::ConvOp>(op) && isContraction(op) && isFloat(ir::dtypeOf(op->getResult(0))) &&
         facts.estimate(elementCount(ir::shapeOf(op->getResult(0))) * ir::shapeOf(op->getOperand(1)).end()[-2]) >=
             kLeastWork;
}

/// The sum of a matmul and a row, if that is all that the matmul is used for; else null.
static Operation *biasedSumOf(Operation *product) {
  Value value = product->getResult(0);
  if (!isa<ir::MatmulOp>(product) || ir::dtypeOf(value) == DType::F64)
    return nullptr;
  while (value.hasOneUse() && isa<ir::ReshapeOp>(*value.user_begin()))
    value = value.user_begin()->getResult(0);
  Operation *sum = value.hasOneUse() ? *value.user_begin() : nullptr;
  if (!isa_and_nonnull<ir::AddOp>(sum) || sum->getBlock() != product->getBlock())
    return nullptr;
  IndexSpace space;
  const Index index = space.spanning(ir::shapeOf(value));
  const auto [row, place] = space.belowViews(sum->getOperand(sum->getOperand(0) == value), index);
  const bool isRow = ir::kindOf(row.getDefiningOp()) == OpKind::Structure && !index.empty() &&
                     ir::shapeOf(value).back() == ir::shapeOf(product->getResult(0)).back() &&
                     addressOf(place, stridesOf(row)) == index.back();
  return isRow ? sum : nullptr;
}

bool endsLibraryProduct(Operation *op, const GraphFacts &facts) {
  if (!facts.isForGpu())
    return false;
  if (!isa<ir::AddOp>(op))
    return suitsLibrary(op, facts) && !biasedSumOf(op);
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    Operation *product = belowReshapes(operand).getDefiningOp();
    return suitsLibrary(product, facts) && biasedSumOf(product) == op;
  });
}

} // namespace tj
