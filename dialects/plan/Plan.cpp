// Registers and verifies the plan dialect.
#include "dialects/plan/Plan.h"
#include "dialects/tj/Shared.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#pragma GCC diagnostic ignored "-Wunused-function" // The default type parser, which is replaced below.

using namespace mlir;

static ParseResult parseBuffer(OpAsmParser &parser, IntegerAttr &buffer) {
  StringRef word;
  unsigned number = 0;
  if (parser.parseKeyword(&word) || !word.consume_front("b") || word.getAsInteger(10, number))
    return parser.emitError(parser.getCurrentLocation(), "expected a buffer such as b0");
  buffer = parser.getBuilder().getI64IntegerAttr(number);
  return success();
}

static void printBuffer(OpAsmPrinter &printer, Operation *, IntegerAttr buffer) { printer << "b" << buffer.getInt(); }

static ParseResult parseBuffers(OpAsmParser &parser, SmallVectorImpl<Type> &types) {
  return tj::ir::parseTypes<tj::plan::BufferType>(parser, types);
}

static void printBuffers(OpAsmPrinter &printer, Operation *, TypeRange types) {
  tj::ir::printTypes<tj::plan::BufferType>(printer, types);
}

static ParseResult parseOneOrTwoTypes(OpAsmParser &parser, Type &operand, Type &result) {
  result = operand = tj::ir::ValueType::parse(parser);
  if (operand && succeeded(parser.parseOptionalArrow()))
    result = tj::ir::ValueType::parse(parser);
  return success(result != nullptr);
}

static void printOneOrTwoTypes(OpAsmPrinter &printer, Operation *op, Type operand, Type result) {
  tj::ir::printTensors(printer, op, operand);
  if (result != operand) {
    printer << " -> ";
    tj::ir::printTensors(printer, op, result);
  }
}

using tj::ir::parseTensors;
using tj::ir::printTensors;

#include "dialects/plan/PlanDialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/plan/PlanTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/plan/PlanOps.cpp.inc"

namespace tj::plan {

void PlanDialect::initialize() {
  addTypes<BufferType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/plan/PlanOps.cpp.inc"
      >();
}

Type BufferType::parse(AsmParser &parser) {
  TensorType type;
  return ir::parseTensorType(parser, type) ? Type() : get(parser.getContext(), type);
}
void BufferType::print(AsmPrinter &printer) const { printer << getTensor().str(); }

Type PlanDialect::parseType(DialectAsmParser &parser) const { return BufferType::parse(parser); }
void PlanDialect::printType(Type type, DialectAsmPrinter &printer) const { cast<BufferType>(type).print(printer); }

LogicalResult ResultOp::verify() {
  auto alloc = getBuffer().getDefiningOp<AllocOp>();
  if (!alloc || alloc.getOffsetAttr())
    return emitOpError("needs a plan.alloc outside the arena");
  if (llvm::count_if(getBuffer().getUsers(), llvm::IsaPred<ResultOp>) != 1)
    return emitOpError("shares its buffer with another result");
  return success();
}

LogicalResult SwapOp::verify() {
  for (Value buffer : getOperands())
    if (auto alloc = buffer.getDefiningOp<AllocOp>(); !alloc || alloc.getOffsetAttr())
      return emitOpError("needs two plan.allocs outside the arena");
  return success();
}

LogicalResult SetSizesOp::verify() {
  if (getSymbols().size() != getValues().size() || !llvm::all_of(getSymbols(), std::mem_fn(&Size::asSymbol)))
    return emitOpError("needs bare symbols, and a value for each");
  return success();
}

LogicalResult WhileOp::verifyRegions() {
  return llvm::hasSingleElement(getBody()->getOps<TestOp>()) ? success() : emitOpError("needs exactly one plan.test");
}

Value LoadOp::getCondition() {
  return getWith().size() == 1 && ir::dtypeOf(getWith()[0]) == DType::Bool ? getWith()[0] : Value();
}

static LogicalResult verifyCombiner(Operation *op, StringRef combiner) {
  if (!llvm::is_contained<StringRef>({"add", "mul", "max", "min"}, combiner))
    return op->emitOpError("must combine with add, mul, max or min");
  return success();
}

LogicalResult ReduceOp::verify() {
  if (!getPlace())
    return getValue().getType() == getType() ? verifyCombiner(*this, getCombiner())
                                             : emitOpError("must give its operand's type");
  if ((getCombiner() != "max" && getCombiner() != "min") || !isInteger(ir::dtypeOf(getResult())))
    return emitOpError("must give the place of a max or a min as an integer");
  return success();
}

LogicalResult ScanOp::verify() { return verifyCombiner(*this, getCombiner()); }

LogicalResult StoreOp::verify() { return verifyCombiner(*this, getCombiner().value_or("add")); }

LogicalResult CallOp::verify() {
  for (Value argument : getArguments())
    if (!isa_and_nonnull<AddressOp, IndexValueOp>(argument.getDefiningOp()))
      return emitOpError("takes only a plan.address or a plan.index_value");
  return success();
}

static LogicalResult verifyKernelBody(Block &body) {
  int numIndices = 0;
  for (Operation &op : body) {
    if (op.getDialect() != body.getParentOp()->getDialect() && !ir::isPointwise(&op) && !isa<ir::ConstantOp>(op))
      return op.emitOpError("cannot be in a kernel");
    for (Value result : op.getResults())
      if (!isa<ir::ValueType>(result.getType()) || !ir::shapeOf(result).empty())
        return op.emitOpError("must give one element inside a kernel");
    if (auto index = dyn_cast<IndexOp>(op); index && index.getSymbol() != loopIndex(numIndices++))
      return op.emitOpError("must declare i") << numIndices - 1;

    if (llvm::any_of(op.getOperands(), [&](Value operand) {
          return operand.getParentBlock() != &body || isa<RecallOp>(op) != !!operand.getDefiningOp<StageOp>();
        }))
      return op.emitOpError("needs operands from its own kernel, and only a plan.recall takes a plan.stage");

    bool declared = true;
    auto check = [&](Symbol symbol) { declared &= symbol.kind != Symbol::Kind::Loop || symbol.index < numIndices; };
    for (NamedAttribute attribute : op.getAttrs()) {
      if (auto size = dyn_cast<ir::SizeAttr>(attribute.getValue()))
        size.getValue().forEachSymbol(check);
      if (auto indices = dyn_cast<ir::SizesAttr>(attribute.getValue()))
        for (const Size &index : indices.getValue()) {
          std::optional<Symbol> symbol = index.asSymbol();
          declared &= symbol && symbol->kind == Symbol::Kind::Loop && symbol->index < numIndices;
        }
    }
    if (!declared)
      return op.emitOpError("uses an index that no plan.index before it declares");
  }
  return success();
}

static LogicalResult verifyBufferCount(Block &body, Operation *user) {
  for (Operation &op : body)
    if (auto buffer = op.getAttrOfType<IntegerAttr>("buffer"); buffer && buffer.getInt() >= user->getNumOperands())
      return user->emitOpError("has no buffer b") << buffer.getInt();
  return success();
}

LogicalResult ComputeOp::verifyRegions() {
  return failure(failed(verifyKernelBody(*getBody())) || failed(verifyBufferCount(*getBody(), *this)));
}

LogicalResult KernelOp::verifyRegions() { return verifyKernelBody(*getBody()); }

LogicalResult CustomCallOp::verify() {
  if (getTypes().size() != getBuffers().size() || getInputs() > getBuffers().size())
    return emitOpError("needs a type for each buffer, and a buffer for each input");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *callee = symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
  if (isa_and_nonnull<ModuleOp>(callee))
    return success();
  auto kernel = dyn_cast_or_null<KernelOp>(callee);
  if (!kernel)
    return emitOpError("names no kernel");
  if (kernel.getTypical().size() != getSizes().size())
    return emitOpError("must pass ") << kernel.getTypical().size() << " sizes";
  return verifyBufferCount(*kernel.getBody(), *this);
}

} // namespace tj::plan
