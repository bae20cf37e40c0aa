// Rewrites each op on complex tensors as ops on their real and imaginary parts. After it, complex tensors are only
// what lies in memory at the edge of a graph, a loop or a branch: `tj.real` and `tj.imag` read those, perhaps through
// views and gathers, and `tj.complex` makes what is written there.
#include "passes/Passes.h"
#include "passes/graph/ComplexMath.h"

using namespace mlir;

namespace tj {
namespace {

bool isComplexValue(Value value) { return isComplex(ir::dtypeOf(value)); }

class Splitter {
public:
  Splitter(Operation *op, const GraphBuilder &build)
      : op(op), primitive(cast<ir::Primitive>(op).getPrimitive()), build(build) {}

  /// Nothing for an op that stays.
  std::optional<ComplexParts> run() const;

private:
  ComplexParts partsOf(Value value) const;
  Value applyToParts(Value ComplexParts::*part) const;
  ComplexParts convert(DType dtype) const;
  ComplexParts matmul() const;

  Operation *op;
  Op primitive;
  const GraphBuilder &build;
};

ComplexParts Splitter::partsOf(Value value) const {
  if (Operation *pair = ir::definedBy(value, Op::Complex))
    return {pair->getOperand(0), pair->getOperand(1)};
  return {build(Op::Real, value), build(Op::Imag, value)};
}

/// For an op that treats both parts alike.
Value Splitter::applyToParts(Value ComplexParts::*part) const {
  Attrs attrs = ir::attrsOf(op);
  attrs.type = {realOf(ir::dtypeOf(op->getResult(0))), ir::shapeOf(op->getResult(0))};
  auto partOf = [&](Value operand) { return isComplexValue(operand) ? partsOf(operand).*part : operand; };
  return build(primitive, llvm::map_to_vector(op->getOperands(), partOf), std::move(attrs));
}

ComplexParts Splitter::convert(DType dtype) const {
  auto castPart = [&](Value part) {
    return ir::dtypeOf(part) == realOf(dtype) ? part : build(Op::Cast, part, {.type = {realOf(dtype), {}}});
  };
  if (Value operand = op->getOperand(0); !isComplexValue(operand)) {
    Value real = castPart(operand);
    return {real, build.constantLike(real, 0)};
  }
  auto [real, imaginary] = partsOf(op->getOperand(0));
  if (dtype == DType::Bool)
    return {build(Op::Or, {castPart(real), castPart(imaginary)}), {}};
  return {castPart(real), castPart(imaginary)};
}

ComplexParts Splitter::matmul() const {
  ComplexParts a = partsOf(op->getOperand(0)), b = partsOf(op->getOperand(1));
  auto product = [&](Value left, Value right) { return build(Op::Matmul, {left, right}); };
  return {build(Op::Sub, {product(a.real, b.real), product(a.imaginary, b.imaginary)}),
          build(Op::Add, {product(a.real, b.imaginary), product(a.imaginary, b.real)})};
}

std::optional<ComplexParts> Splitter::run() const {
  if (primitive == Op::Complex)
    return std::nullopt;
  bool onlyAddresses =
      ir::kindOf(op) == OpKind::View || isa<ir::GatherOp, ir::UpdateSliceOp, ir::RealOp, ir::ImagOp>(op);
  if (onlyAddresses && !ir::definedBy(op->getOperand(0), Op::Complex))
    return std::nullopt;
  if (primitive == Op::Real || primitive == Op::Imag)
    return ComplexParts{op->getOperand(0).getDefiningOp()->getOperand(primitive == Op::Imag), {}};
  if (primitive == Op::Cast)
    return convert(ir::dtypeOf(op->getResult(0)));
  if (primitive == Op::Matmul)
    return matmul();
  if (ir::kindOf(op) <= OpKind::Compare)
    return buildComplexMath(build, primitive,
                            llvm::map_to_vector(op->getOperands(), [&](Value value) { return partsOf(value); }));
  return ComplexParts{applyToParts(&ComplexParts::real), applyToParts(&ComplexParts::imaginary)};
}

} // namespace

void splitComplex(ModuleOp module, const PassOptions &) {
  bool hasSplit = false;
  for (Operation *op : unfusedPrimitives(module)) {
    if (llvm::none_of(op->getOperands(), isComplexValue) && llvm::none_of(op->getResults(), isComplexValue))
      continue;
    OpBuilder builder(op);
    GraphBuilder build(builder, op->getLoc());
    if (std::optional<ComplexParts> parts = Splitter(op, build).run()) {
      auto [real, imaginary] = *parts;
      op->getResult(0).replaceAllUsesWith(imaginary ? build(Op::Complex, {real, imaginary}) : real);
      op->erase();
      hasSplit = true;
    }
  }
  if (!hasSplit)
    return;
  SmallVector<Operation *> ops = unfusedPrimitives(module);
  for (Operation *op : llvm::reverse(ops))
    if (ir::isPointwise(op) && op->use_empty())
      op->erase();
}

} // namespace tj
