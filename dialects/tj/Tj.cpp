// Building, inspecting and verifying the ops of the tj dialect.
#include "dialects/tj/Shared.h"
#include "ops/Error.h"
#include "ops/Graph.h"

#include "llvm/ADT/SetVector.h"

#include <cmath>
#include <set>

using namespace mlir;

namespace tj {

llvm::hash_code hash_value(const Size &size) { return llvm::hash_value(size.hash()); }
llvm::hash_code hash_value(const std::vector<Size> &sizes) { return llvm::hash_combine_range(sizes); }
llvm::hash_code hash_value(const TensorType &type) { return llvm::hash_combine(type.dtype, type.shape); }
llvm::hash_code hash_value(const Attrs &attrs) {
  return llvm::hash_combine(llvm::hash_combine_range(attrs.axes), attrs.sizes, attrs.bits, attrs.text);
}

namespace ir {

std::optional<Op> primitiveOf(Operation *op) {
  if (auto primitive = dyn_cast_or_null<Primitive>(op))
    return primitive.getPrimitive();
  return std::nullopt;
}

OpKind kindOf(Operation *op) { return infoOf(primitiveOf(op).value_or(Op::Input)).kind; }

const Attrs &attrsOf(Operation *op) {
  static const Attrs none;
  auto params = op->getAttrOfType<ParamsAttr>(kParamsName);
  return params ? params.getValue() : none;
}

Operation *definedBy(Value value, Op op) {
  Operation *definition = value.getDefiningOp();
  return primitiveOf(definition) == op ? definition : nullptr;
}

std::optional<Scalar> constantOf(Value value) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return Scalar{dtypeOf(value), attrsOf(constant).bits};
  return std::nullopt;
}

void addParams(OperationState &state, Attrs attrs) {
  attrs.type = {};
  if (attrs != Attrs{})
    state.addAttribute(kParamsName, ParamsAttr::get(state.getContext(), std::move(attrs)));
}

static TensorType applyShapeRule(Op op, ValueRange operands, const Attrs &attrs) {
  auto types = llvm::map_to_vector<4>(operands, [](Value operand) { return &typeOf(operand); });
  return inferType(op, types, attrs);
}

Value createPrimitive(OpBuilder &builder, mlir::Location location, Op op, ValueRange operands, Attrs attrs) {
  OperationState state(location, "tj." + std::string(infoOf(op).mnemonic));
  state.addOperands(operands);
  if (infoOf(op).kind != OpKind::Effect)
    state.addTypes(ValueType::get(builder.getContext(), applyShapeRule(op, operands, attrs)));
  addParams(state, std::move(attrs));
  Operation *created = builder.create(state);
  return created->getNumResults() ? created->getResult(0) : Value();
}

Value createConstant(OpBuilder &builder, mlir::Location location, Scalar value, const Shape &shape) {
  return createPrimitive(builder, location, Op::Constant, {}, {.type = {value.dtype, shape}, .bits = value.bits});
}

Operation *TjDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type, mlir::Location location) {
  const TensorType &tensor = cast<ValueType>(type).getTensor();
  return createConstant(builder, location, {tensor.dtype, cast<ParamsAttr>(value).getValue().bits}, tensor.shape)
      .getDefiningOp();
}

SmallVector<Value> valuesReadBy(Operation *op) {
  llvm::SetVector<Value> values;
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      if (!op->isAncestor(operand.getParentBlock()->getParentOp()))
        values.insert(operand);
  });
  return {values.begin(), values.end()};
}

bool mayFail(Operation *op) {
  auto visit = [](Operation *inner) {
    const bool fails = isa<CustomCallOp>(inner) || tj::mayFail(primitiveOf(inner).value_or(Op::Input));
    return fails ? WalkResult::interrupt() : WalkResult::advance();
  };
  return op->walk(visit).wasInterrupted();
}

ArrayRef<Size> sizesBoundBy(Operation *op) {
  auto binds = isa<WhileOp, IfOp>(op) ? op->getAttrOfType<SizesAttr>("binds") : SizesAttr();
  return binds ? ArrayRef(binds.getValue()) : ArrayRef<Size>();
}

bool hasBoundSize(OpResult result) {
  return llvm::any_of(sizesBoundBy(result.getOwner()),
                      [&](const Size &size) { return llvm::is_contained(shapeOf(result), size); });
}

SizeEstimates::SizeEstimates(ModuleOp module) {
  for (auto symbol : module.getOps<SymbolOp>())
    set(symbol.getSymbol().asSymbol().value_or(Symbol{}), static_cast<std::int64_t>(symbol.getTypical()));
}

std::int64_t SizeEstimates::of(Symbol symbol) const {
  if (symbol.kind == Symbol::Kind::Loop || symbol.kind == Symbol::Kind::Gathered)
    return 0;
  return typical.lookup_or(symbol.index, SymbolInfo().typical);
}

double SizeEstimates::of(const Size &size) const {
  auto estimate = [&](const Factor &factor) {
    if (factor.kind == Factor::Kind::Symbol)
      return static_cast<double>(of(factor.symbol));
    double lhs = of(factor.lhs), rhs = of(factor.rhs);
    if (factor.kind == Factor::Kind::FloorDiv)
      return rhs == 0 ? 0 : std::floor(lhs / rhs);
    return factor.kind == Factor::Kind::Min ? std::min(lhs, rhs) : std::max(lhs, rhs);
  };
  auto sum = static_cast<double>(size.constant());
  for (const Term &term : size.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const Factor &factor : term.factors)
      product *= estimate(factor);
    sum += product;
  }
  return sum;
}

LogicalResult verifyPrimitive(Operation *op) {
  if (!llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()),
                    [](Value value) { return isa<ValueType>(value.getType()); }))
    return op->emitOpError("takes and gives only tensors");
  Attrs attrs = attrsOf(op);
  if (op->getNumResults())
    attrs.type = typeOf(op->getResult(0));
  try {
    TensorType inferred = applyShapeRule(cast<Primitive>(op).getPrimitive(), op->getOperands(), attrs);
    if (op->getNumResults() && inferred != attrs.type)
      return op->emitOpError("gives ") << inferred.str() << ", not " << attrs.type.str();
  } catch (const Error &error) {
    return op->emitError(error.what());
  }
  return success();
}

LogicalResult SymbolOp::verify() {
  return getSymbol().asSymbol() ? success() : emitOpError("must name one symbol, such as s0");
}

LogicalResult InputOp::verify() {
  if (getStridesAttr() && getStridesAttr().getValue().size() != shapeOf(getResult()).size())
    return emitOpError("needs one stride for each axis");
  return success();
}

LogicalResult WeightOp::verify() {
  return isStatic(shapeOf(getResult())) ? success() : emitOpError("must have a static shape");
}

LogicalResult WriteBackOp::verify() {
  return getInput().getDefiningOp<InputOp>() ? success() : emitOpError("must write to a tj.input");
}

/// Types have no def-use edges, so MLIR cannot check that a symbol has a value where it is used.
static LogicalResult verifySymbolsAreBound(Block &block, std::set<Symbol> bound) {
  auto bind = [](ArrayRef<Size> sizes, std::set<Symbol> &into) {
    return llvm::all_of(sizes,
                        [&](const Size &size) { return size.asSymbol() && into.insert(*size.asSymbol()).second; });
  };
  for (Operation &op : block) {
    auto loop = dyn_cast<WhileOp>(op);
    std::set<Symbol> inside = op.getNumRegions() ? bound : std::set<Symbol>();
    if (!bind(isa<BindSizeOp>(op) ? ArrayRef(attrsOf(&op).sizes) : sizesBoundBy(&op), bound) ||
        (loop && !bind(sizesBoundBy(loop), inside)) ||
        (loop && loop.getCounterAttr() && !bind(loop.getCounterAttr().getValue(), inside)))
      return op.emitOpError("binds a symbol that already has a value");
    std::vector<Size> sizes = attrsOf(&op).sizes;
    if (loop && loop.getRoundsAttr())
      sizes.push_back(loop.getRoundsAttr().getValue());
    for (Value result : op.getResults())
      llvm::append_range(sizes, shapeOf(result));
    for (const Size &size : sizes) {
      bool known = true;
      size.forEachSymbol([&](Symbol symbol) { known &= bound.contains(symbol); });
      if (!known)
        return op.emitOpError("uses the size ") << size.str() << ", which no input or tj.bind_size before it decides";
    }
    for (Region &region : op.getRegions())
      if (failed(verifySymbolsAreBound(region.front(), inside)))
        return failure();
  }
  return success();
}

LogicalResult GraphOp::verifyRegions() {
  WalkResult foreign = walk([&](Operation *op) {
    if (op->getDialect() == getOperation()->getDialect())
      return WalkResult::advance();
    return WalkResult(op->emitOpError("cannot be in a tj.graph"));
  });
  if (foreign.wasInterrupted())
    return failure();
  std::set<Symbol> bound;
  for (auto input : getOps<InputOp>()) {
    std::vector<Size> sizes = shapeOf(input);
    if (input.getStridesAttr())
      llvm::append_range(sizes, input.getStridesAttr().getValue());
    for (const Size &size : sizes)
      if (std::optional<Symbol> symbol = size.asSymbol())
        bound.insert(*symbol);
  }
  return verifySymbolsAreBound(*getBody(), bound);
}

/// True if the values have the types of the op's results, but for the sizes that it binds.
static bool fitResults(ValueRange values, Operation *op) {
  auto fitsSize = [&](const Size &given, const Size &declared) {
    return given == declared || llvm::is_contained(sizesBoundBy(op), declared);
  };
  return llvm::equal(values, op->getResults(), [&](Value given, Value result) {
    return dtypeOf(given) == dtypeOf(result) && llvm::equal(shapeOf(given), shapeOf(result), fitsSize);
  });
}

static LogicalResult verifyBoundSizes(Operation *op) {
  for (const Size &size : sizesBoundBy(op)) {
    std::size_t uses = 0;
    for (Value result : op->getResults())
      uses += llvm::count(shapeOf(result), size);
    if (uses != 1)
      return op->emitOpError("binds ") << size.str() << ", which must be exactly one size of its results";
  }
  return success();
}

static bool isOneBool(Value value) { return typeOf(value) == TensorType{DType::Bool, {}}; }

LogicalResult WhileOp::verifyRegions() {
  if (!fitResults(getInitial(), *this) || getBody()->getArgumentTypes() != getResultTypes())
    return emitOpError("must carry values of its results' types");
  auto tests = getBody()->getOps<TestOp>();
  if (getCounterAttr() || getRoundsAttr()) {
    if (!getCounterAttr() || !getRoundsAttr() || !tests.empty())
      return emitOpError("must have either a counter and its rounds, or a tj.test");
  } else if (!llvm::hasSingleElement(tests) || !isOneBool((*tests.begin()).getCondition())) {
    return emitOpError("needs exactly one tj.test, of a bool[]");
  }
  return verifyBoundSizes(*this);
}

LogicalResult IfOp::verifyRegions() {
  return isOneBool(getCondition()) ? verifyBoundSizes(*this) : emitOpError("needs a bool[]");
}

bool areParameters(Attribute dictionary) {
  return llvm::all_of(cast<DictionaryAttr>(dictionary), [](NamedAttribute parameter) {
    return isa<DenseI64ArrayAttr, DenseF64ArrayAttr, StringAttr>(parameter.getValue());
  });
}

void CustomCallOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!getPure())
    effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult FusionOp::verifyRegions() {
  for (Operation &op : getBody()->without_terminator())
    if (kindOf(&op) >= OpKind::Effect)
      return op.emitOpError("cannot be fused");
  for (Value value : getBody()->getTerminator()->getOperands())
    if (value.getParentBlock() != getBody())
      return emitOpError("must compute what it yields");
  return getNumResults() ? success() : emitOpError("needs a result");
}

LogicalResult YieldOp::verify() {
  if (!fitResults(getValues(), getOperation()->getParentOp()))
    return emitOpError("must give values of its parent's result types");
  return success();
}

} // namespace ir
} // namespace tj
