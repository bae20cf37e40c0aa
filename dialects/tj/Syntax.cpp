// The text form of sizes, types, primitives and loops.
#include "dialects/tj/Shared.h"
#include "ops/Error.h"

#include "mlir/IR/DialectImplementation.h"

#include <charconv>
#include <cmath>

using namespace mlir;

namespace tj::ir {

static ParseResult parseFactor(AsmParser &parser, Size &size) {
  std::int64_t number = 0;
  if (OptionalParseResult parsed = parser.parseOptionalInteger(number); parsed.has_value()) {
    size = number;
    return *parsed;
  }
  llvm::SMLoc where = parser.getCurrentLocation();
  StringRef word;
  if (parser.parseKeyword(&word))
    return failure();
  if (word == "floordiv" || word == "min" || word == "max") {
    Size lhs, rhs;
    if (parser.parseLParen() || parseSize(parser, lhs) || parser.parseComma() || parseSize(parser, rhs))
      return failure();
    size = word == "min" ? min(lhs, rhs) : word == "max" ? max(lhs, rhs) : floorDiv(lhs, rhs);
    return parser.parseRParen();
  }
  Symbol symbol{static_cast<Symbol::Kind>(word.front())};
  if (!StringRef("svid").contains(word.front()) || word.drop_front().getAsInteger(10, symbol.index))
    return parser.emitError(where, "expected a number or a symbol such as s0");
  size = Size(symbol);
  return success();
}

ParseResult parseSize(AsmParser &parser, Size &size) try {
  size = 0;
  bool negative = succeeded(parser.parseOptionalMinus());
  do {
    Size term = negative ? -1 : 1;
    do {
      Size factor;
      if (parseFactor(parser, factor))
        return failure();
      term = term * factor;
    } while (succeeded(parser.parseOptionalStar()));
    size = size + term;
    negative = succeeded(parser.parseOptionalMinus());
  } while (negative || succeeded(parser.parseOptionalPlus()));
  return success();
} catch (const Error &error) {
  return parser.emitError(parser.getCurrentLocation(), error.what());
}

static ParseResult parseList(AsmParser &parser, std::vector<Size> &sizes) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parseSize(parser, sizes.emplace_back()); });
}

static ParseResult parseList(AsmParser &parser, std::vector<std::int64_t> &numbers) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parser.parseInteger(numbers.emplace_back()); });
}

template <typename T> static void printList(AsmPrinter &printer, const std::vector<T> &items) {
  printer << "[";
  llvm::interleaveComma(items, printer, [&](const Size &item) { printer << item.str(); });
  printer << "]";
}

ParseResult parseTensorType(AsmParser &parser, TensorType &type) {
  llvm::SMLoc where = parser.getCurrentLocation();
  StringRef word;
  if (parser.parseKeyword(&word))
    return failure();
  std::optional<DType> dtype = parseDType(word);
  if (!dtype)
    return parser.emitError(where, "unknown dtype '") << word << "'";
  type.dtype = *dtype;
  if (parseList(parser, type.shape))
    return failure();
  if (llvm::any_of(type.shape, [](const Size &size) { return size.isConstant() && size.constant() < 0; }))
    return parser.emitError(where, "a size is negative");
  return success();
}

Type ValueType::parse(AsmParser &parser) {
  TensorType type;
  return parseTensorType(parser, type) ? Type() : get(parser.getContext(), type);
}
void ValueType::print(AsmPrinter &printer) const { printer << getTensor().str(); }

Attribute SizeAttr::parse(AsmParser &parser, Type) {
  Size size;
  return parseSize(parser, size) ? Attribute() : get(parser.getContext(), size);
}
void SizeAttr::print(AsmPrinter &printer) const { printer << getValue().str(); }

Attribute SizesAttr::parse(AsmParser &parser, Type) {
  std::vector<Size> sizes;
  return parseList(parser, sizes) ? Attribute() : get(parser.getContext(), sizes);
}
void SizesAttr::print(AsmPrinter &printer) const { printList(printer, getValue()); }

Attribute ParamsAttr::parse(AsmParser &parser, Type) {
  Attrs attrs;
  if (parseList(parser, attrs.axes) || parseList(parser, attrs.sizes) || parser.parseInteger(attrs.bits))
    return {};
  (void)parser.parseOptionalString(&attrs.text);
  return get(parser.getContext(), attrs);
}
void ParamsAttr::print(AsmPrinter &printer) const {
  printList(printer, getValue().axes);
  printList(printer, getValue().sizes);
  printer << getValue().bits;
  if (!getValue().text.empty())
    printer.printString(getValue().text);
}

Type TjDialect::parseType(DialectAsmParser &parser) const { return ValueType::parse(parser); }
void TjDialect::printType(Type type, DialectAsmPrinter &printer) const { cast<ValueType>(type).print(printer); }

Attribute TjDialect::parseAttribute(DialectAsmParser &parser, Type type) const {
  if (succeeded(parser.parseOptionalKeyword(SizeAttr::getMnemonic())))
    return SizeAttr::parse(parser, type);
  if (succeeded(parser.parseOptionalKeyword(SizesAttr::getMnemonic())))
    return SizesAttr::parse(parser, type);
  return parser.parseKeyword(ParamsAttr::getMnemonic()) ? Attribute() : ParamsAttr::parse(parser, type);
}
void TjDialect::printAttribute(Attribute attribute, DialectAsmPrinter &printer) const {
  llvm::TypeSwitch<Attribute>(attribute).Case<SizeAttr, SizesAttr, ParamsAttr>([&](auto known) {
    printer << known.getMnemonic() << " ";
    known.print(printer);
  });
}

/// The shortest text that reads back as the same value. MLIR's lexer needs the point.
static std::string floatText(Scalar value) {
  double number = value.toDouble();
  char buffer[32];
  char *end = value.dtype == DType::F64 ? std::to_chars(buffer, std::end(buffer), number).ptr
                                        : std::to_chars(buffer, std::end(buffer), static_cast<float>(number)).ptr;
  std::string text(buffer, end);
  if (std::isfinite(number) && text.find('.') == std::string::npos)
    text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

static void printScalar(AsmPrinter &printer, Scalar value) {
  if (isFloat(value.dtype))
    printer << floatText(value);
  else if (value.dtype == DType::Bool)
    printer << (value.bits ? "true" : "false");
  else if (isUnsigned(value.dtype))
    printer << value.bits;
  else
    printer << value.toInt();
}

/// A constant's text comes before its type, so this gives it at full width.
static ParseResult parseScalar(AsmParser &parser, Scalar &value) {
  StringRef word;
  if (succeeded(parser.parseOptionalKeyword(&word, {"true", "false"}))) {
    value = {DType::Bool, word == "true"};
    return success();
  }
  bool negative = succeeded(parser.parseOptionalMinus());
  double number = 0;
  if (succeeded(parser.parseOptionalKeyword(&word, {"inf", "nan"}))) {
    number = word == "inf" ? INFINITY : NAN;
  } else if (OptionalParseResult integer = parser.parseOptionalInteger(value.bits); integer.has_value()) {
    value = negative ? Scalar{DType::I64, -value.bits} : Scalar{DType::U64, value.bits};
    return *integer;
  } else if (parser.parseFloat(number)) {
    return failure();
  }
  value = Scalar::fromDouble(DType::F64, negative ? -number : number);
  return success();
}

namespace {
/// The words before a primitive's lists, and those for the two lowest of its `bits`.
struct Keywords {
  StringRef sizes = "", axes = "axes", flag = "", secondFlag = "";
};
} // namespace

static Keywords keywordsOf(Op op) {
  switch (op) {
  case Op::Slice:
  case Op::UpdateSlice:
    return {.sizes = "start", .axes = "step"};
  case Op::Div:
    return {.flag = "tensors"};
  case Op::Matmul:
    return {.flag = "packed", .secondFlag = "small"};
  case Op::ScaledMatmul:
    return {.axes = "bits", .flag = "packed"};
  case Op::Conv:
    return {.sizes = "before", .axes = "windows", .flag = "packed", .secondFlag = "small"};
  case Op::WinogradConv:
  case Op::WindowSum:
  case Op::WindowMax:
    return {.sizes = "before", .axes = "windows"};
  case Op::ConvGradient:
    return {.sizes = "before", .axes = "windows", .flag = "winograd"};
  case Op::Again:
    return {.flag = "stored"};
  case Op::Attend:
    return {.flag = "drops_nan"};
  case Op::ScatterAdd:
    return {.flag = "gradient"};
  case Op::Sort:
  case Op::ArgSort:
    return {.flag = "descending"};
  case Op::SearchSorted:
    return {.flag = "right"};
  case Op::Nms:
    return {.sizes = "most"};
  case Op::ReduceSum:
    return {.flag = "fused"};
  default:
    return {};
  }
}

static ParseResult parseRequirement(AsmParser &parser, Attrs &attrs) {
  attrs.sizes.resize(2);
  if (parseSize(parser, attrs.sizes[0]))
    return failure();
  Relation relation = Relation::NotEqual;
  if (failed(parser.parseOptionalKeyword("ne"))) {
    relation = succeeded(parser.parseOptionalLess()) ? Relation::LessEqual : Relation::Equal;
    if (parser.parseEqual() || (relation == Relation::Equal && parser.parseEqual()))
      return failure();
  }
  attrs.axes = {static_cast<std::int64_t>(relation)};
  return parseSize(parser, attrs.sizes[1]);
}

/// By `Assertion`.
static constexpr StringRef kAssertionNames[] = {"user", "index", "value", "zero_division", "overflow"};

static ParseResult parseAssertion(AsmParser &parser, Attrs &attrs) {
  StringRef kind;
  if (succeeded(parser.parseOptionalKeyword(&kind, kAssertionNames)))
    attrs.bits = llvm::find(kAssertionNames, kind) - std::begin(kAssertionNames);
  return parser.parseString(&attrs.text);
}

ParseResult parsePrimitive(Op op, OpAsmParser &parser, OperationState &state) {
  llvm::SMLoc where = parser.getCurrentLocation();
  Attrs attrs;
  Scalar constant;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  Keywords keywords = keywordsOf(op);
  auto has = [&](StringRef keyword) { return !keyword.empty() && succeeded(parser.parseOptionalKeyword(keyword)); };
  if (op == Op::Require ? parseRequirement(parser, attrs) : parser.parseOperandList(operands))
    return failure();
  if ((op == Op::Constant && parseScalar(parser, constant)) || (op == Op::BindSize && parser.parseKeyword("as")) ||
      ((op == Op::SizeValue || op == Op::BindSize) && parseSize(parser, attrs.sizes.emplace_back())) ||
      (has(keywords.sizes) && parseList(parser, attrs.sizes)) || (has(keywords.axes) && parseList(parser, attrs.axes)))
    return failure();
  attrs.bits = has(keywords.flag);
  attrs.bits |= has(keywords.secondFlag) ? 2 : 0;
  if (op == Op::Assert && parseAssertion(parser, attrs))
    return failure();

  SmallVector<Type> types;
  if (op == Op::BindSize || op == Op::Assert)
    types.push_back(ValueType::get(parser.getContext(), TensorType{op == Op::Assert ? DType::Bool : DType::I64, {}}));
  if (infoOf(op).kind != OpKind::Effect) {
    if (parser.parseColon() || parseTensors(parser, types))
      return failure();
    bool sameTypes = failed(parser.parseOptionalArrow());
    if (!sameTypes && !types.emplace_back(ValueType::parse(parser)))
      return failure();
    state.addTypes(types.pop_back_val());
    if (sameTypes && types.empty())
      types.assign(operands.size(), state.types.front());
  }
  if (op == Op::Constant)
    attrs.bits = constant.castTo(cast<ValueType>(state.types.front()).getTensor().dtype).bits;
  addParams(state, std::move(attrs));
  return parser.resolveOperands(operands, types, where, state.operands);
}

void printPrimitive(Operation *op, OpAsmPrinter &printer) {
  Op primitive = cast<Primitive>(op).getPrimitive();
  const Attrs &attrs = attrsOf(op);
  if (primitive == Op::Require) {
    auto relation = static_cast<Relation>(attrs.axes[0]);
    // MLIR's lexer has no token for "!=".
    printer << " " << attrs.sizes[0].str() << " " << (relation == Relation::NotEqual ? "ne" : nameOf(relation)) << " "
            << attrs.sizes[1].str();
    return;
  }
  if (op->getNumOperands())
    printer << " " << op->getOperands();
  if (primitive == Op::SizeValue || primitive == Op::BindSize)
    printer << (primitive == Op::BindSize ? " as " : " ") << attrs.sizes[0].str();
  if (primitive == Op::Assert)
    (printer << " " << kAssertionNames[attrs.bits] << " ").printString(attrs.text);
  if (primitive == Op::Constant)
    printScalar(printer << " ", {dtypeOf(op->getResult(0)), attrs.bits});
  Keywords keywords = keywordsOf(primitive);
  if (!keywords.sizes.empty())
    printList(printer << " " << keywords.sizes << " ", attrs.sizes);
  if (!attrs.axes.empty())
    printList(printer << " " << keywords.axes << " ", attrs.axes);
  if (!keywords.flag.empty() && (attrs.bits & 1))
    printer << " " << keywords.flag;
  if (!keywords.secondFlag.empty() && (attrs.bits & 2))
    printer << " " << keywords.secondFlag;
  if (!op->getNumResults())
    return;
  printer << " : ";
  if (llvm::any_of(op->getOperandTypes(), [&](Type type) { return type != op->getResult(0).getType(); })) {
    printTensors(printer, op, op->getOperandTypes());
    printer << " -> ";
  }
  printTensors(printer, op, op->getResultTypes());
}

ParseResult WhileOp::parse(OpAsmParser &parser, OperationState &state) {
  SizeAttr size;
  SizesAttr binds;
  if (succeeded(parser.parseOptionalKeyword("for")) &&
      (parser.parseCustomAttributeWithFallback(size, {}, "counter", state.attributes) || parser.parseLess() ||
       parser.parseCustomAttributeWithFallback(size, {}, "rounds", state.attributes)))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("binds")) &&
      parser.parseCustomAttributeWithFallback(binds, {}, "binds", state.attributes))
    return failure();

  SmallVector<OpAsmParser::Argument> carried;
  auto parseCarried = [&]() -> ParseResult {
    OpAsmParser::Argument &argument = carried.emplace_back();
    OpAsmParser::UnresolvedOperand initial;
    if (parser.parseArgument(argument) || parser.parseEqual() || parser.parseOperand(initial) || parser.parseColon())
      return failure();
    Type given = ValueType::parse(parser);
    argument.type = state.types.emplace_back(succeeded(parser.parseOptionalArrow()) ? ValueType::parse(parser) : given);
    return given && argument.type ? parser.resolveOperand(initial, given, state.operands) : failure();
  };
  return failure(parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseCarried) ||
                 parser.parseRegion(*state.addRegion(), carried));
}

void WhileOp::print(OpAsmPrinter &printer) {
  if (getCounterAttr())
    printer << " for " << getCounterAttr().getValue().str() << " < " << getRoundsAttr().getValue().str();
  if (getBindsAttr())
    printList(printer << " binds ", getBindsAttr().getValue());
  printer << " (";
  llvm::interleaveComma(getBody()->getArguments(), printer, [&](BlockArgument carried) {
    Value initial = getInitial()[carried.getArgNumber()];
    printer << carried << " = " << initial << " : " << typeOf(initial).str();
    if (initial.getType() != carried.getType())
      printer << " -> " << typeOf(carried).str();
  });
  printer << ") ";
  printer.printRegion(getBodyRegion(), /*printEntryBlockArgs=*/false);
}

} // namespace tj::ir
