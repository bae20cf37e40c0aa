// The closed list of rewrites that give the mathematically right value where the plain code overflows or cancels.
#include "passes/Passes.h"
#include "passes/graph/Rewrite.h"

#include <numbers>

using namespace mlir;

namespace tj {

static Value exponentOf(Value value) {
  Operation *exp = ir::definedBy(value, Op::Exp);
  return exp ? exp->getOperand(0) : Value();
}

static bool isConstant(Value value, double number) {
  std::optional<Scalar> constant = ir::constantOf(value);
  return constant && constant->toDouble() == number;
}

static Value logAddExp(Value a, Value b, const GraphBuilder &build) {
  Value distance = build(Op::Abs, build(Op::Sub, {a, b}));
  Value excess = build(Op::Log1p, build(Op::Exp, build(Op::Neg, distance)));
  // Equal infinities have no distance.
  excess = build(Op::Select, {build(Op::Eq, {a, b}), build.constantLike(a, std::numbers::ln2), excess});
  return build(Op::Add, {build(Op::Max, {a, b}), excess});
}

namespace {
struct Rewritten {
  Value value = {};
  StringRef form = "";
};
} // namespace

static Rewritten stabilizeLog(Value argument, const GraphBuilder &build) {
  if (Value a = exponentOf(argument))
    return {a, "log(exp(a))"};
  Operation *inner = argument.getDefiningOp();
  std::optional<Op> op = ir::primitiveOf(inner);
  if (op != Op::Add && op != Op::Mul && op != Op::Div)
    return {};
  Value left = inner->getOperand(0), right = inner->getOperand(1);
  if (op != Op::Add) {
    if (!exponentOf(left) && !exponentOf(right))
      return {};
    auto logOf = [&](Value factor) { return exponentOf(factor) ? exponentOf(factor) : build(Op::Log, factor); };
    return {build(op == Op::Mul ? Op::Add : Op::Sub, {logOf(left), logOf(right)}), "the log of a product with exp(a)"};
  }
  if (exponentOf(left) && exponentOf(right))
    return {logAddExp(exponentOf(left), exponentOf(right), build), "log(exp(a) + exp(b))"};
  if (isConstant(right, 1))
    std::swap(left, right);
  if (!isConstant(left, 1))
    return {};
  if (Value a = exponentOf(right))
    return {logAddExp(a, build.constantLike(a, 0), build), "log(1 + exp(a))"};
  return {build(Op::Log1p, right), "log(1 + a)"};
}

static Rewritten stabilizeOp(Operation *op, Op primitive, const GraphBuilder &build) {
  if (primitive == Op::Log)
    return stabilizeLog(op->getOperand(0), build);
  if (op->getNumOperands() != 2)
    return {};
  Value left = op->getOperand(0), right = op->getOperand(1);
  if (primitive == Op::Sub && exponentOf(left) && isConstant(right, 1))
    return {build(Op::Expm1, exponentOf(left)), "exp(a) - 1"};
  if (primitive == Op::Div && left == right && ir::attrsOf(op).bits == kDivOfTensors)
    return {build(Op::Select, {build(Op::Ne, {left, left}), left, build.constantLike(left, 1)}), "y / y"};
  return {};
}

void stabilize(ModuleOp module, const PassOptions &options) {
  rewriteGreedily(module, [&](Operation *op, Op primitive, const GraphBuilder &build) {
    Rewritten rewritten = stabilizeOp(op, primitive, build);
    if (rewritten.value && options.remarks)
      emitRemark(op->getLoc()) << rewritten.form << " is computed in its stable form";
    return rewritten.value;
  });
}

} // namespace tj
