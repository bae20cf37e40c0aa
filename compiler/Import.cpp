#include "compiler/Import.h"

#include "dialects/tj/Tj.h"
#include "ops/CustomCall.h"
#include "ops/Error.h"

#include <map>

using namespace mlir;

namespace tj::compiler {
namespace {

class Importer {
public:
  Importer(const Graph &graph, MLIRContext &context, Locations locations)
      : graph(graph), locations(locations), builder(&context), values(graph.nodes().size()) {}
  OwningOpRef<ModuleOp> run();

private:
  void declareSymbols();
  void importInputs();
  void findResults();
  ir::SizesAttr sizesBoundBy(ValueId begin);
  SmallVector<Type> resultTypesOf(ValueId begin);
  void beginLoop(ValueId begin);
  void importCustomCall(ValueId id);
  void importNode(ValueId id);
  void importOutput(const Output &output);
  mlir::Location locationOf(ValueId value);
  SmallVector<Value> operandsOf(const Node &node) const;
  StringAttr label(const std::string &name) { return name.empty() ? StringAttr() : builder.getStringAttr(name); }

  const Graph &graph;
  Locations locations;
  OpBuilder builder;
  std::vector<Value> values;
  /// For the first node of each loop or branch: its `Carry` or `IfResult` nodes.
  std::map<ValueId, std::vector<ValueId>> resultsOf;
  /// The first node of each that has not ended.
  std::vector<ValueId> open;
  std::map<ValueId, Operation *> customCalls;
};

mlir::Location Importer::locationOf(ValueId value) {
  if (locations == Locations::Nodes)
    return OpaqueLoc::get(value, TypeID::get<Node>(), builder.getUnknownLoc());
  LocationId id = graph.nodes()[value].location;
  if (id == kNoLocation)
    return builder.getUnknownLoc();
  const Location &source = graph.locations()[id];
  const bool hasLine = !source.file.empty() && !(source.isCaller && locations == Locations::HashedLines);
  mlir::Location line =
      !hasLine ? builder.getUnknownLoc() : FileLineColLoc::get(builder.getContext(), source.file, source.line, 0);
  return source.composite.empty() ? line : NameLoc::get(builder.getStringAttr(source.composite), line);
}

SmallVector<Value> Importer::operandsOf(const Node &node) const {
  return llvm::map_to_vector(node.operands, [&](ValueId operand) { return values[operand]; });
}

void Importer::declareSymbols() {
  // The table does not say which symbols may be negative; their uses do.
  std::set<Symbol> used;
  auto collect = [&](ArrayRef<Size> sizes) {
    for (const Size &size : sizes)
      size.forEachSymbol([&](Symbol symbol) { used.insert(symbol); });
  };
  for (const Node &node : graph.nodes()) {
    collect(node.type.shape);
    collect(node.attrs.sizes);
  }
  for (const Input &input : graph.inputs())
    collect(input.info.strides);
  for (Symbol symbol : used) {
    const SymbolInfo &info = graph.symbols()[symbol.index];
    auto bound = [&](std::int64_t value, std::int64_t none) {
      return value == none ? IntegerAttr() : builder.getI64IntegerAttr(value);
    };
    ir::SymbolOp::create(builder, builder.getUnknownLoc(), Size(symbol), label(info.name),
                         bound(info.min, symbol.kind == Symbol::Kind::Extent ? 0 : INT64_MIN),
                         bound(info.max, INT64_MAX), info.typical);
  }
}

void Importer::importInputs() {
  std::int64_t numWeights = 0;
  for (const auto &[value, info] : graph.inputs()) {
    Type type = ir::ValueType::get(builder.getContext(), graph.typeOf(value));
    auto strides = info.strides.empty() ? ir::SizesAttr() : ir::SizesAttr::get(builder.getContext(), info.strides);
    if (info.isWeight)
      values[value] = ir::WeightOp::create(builder, locationOf(value), type, false, numWeights++, label(info.name));
    else
      values[value] = ir::InputOp::create(builder, locationOf(value), type, label(info.name), strides);
  }
}

void Importer::findResults() {
  ValueId latest = 0;
  for (auto [id, node] : llvm::enumerate(graph.nodes())) {
    if (node.op == Op::WhileBegin || node.op == Op::IfBegin) {
      open.push_back(static_cast<ValueId>(id));
    } else if (node.op == Op::WhileEnd || node.op == Op::IfEnd) {
      latest = open.back();
      open.pop_back();
    } else if (node.op == Op::Carry || node.op == Op::IfResult) {
      resultsOf[node.op == Op::Carry ? open.back() : latest].push_back(static_cast<ValueId>(id));
    }
  }
  if (!open.empty())
    throw Error(ErrorKind::Value, "the graph ends inside a loop or a branch");
}

ir::SizesAttr Importer::sizesBoundBy(ValueId begin) {
  std::vector<Size> sizes;
  for (ValueId result : resultsOf[begin])
    for (std::int64_t axis : graph.nodes()[result].attrs.axes)
      sizes.push_back(graph.typeOf(result).shape[axis]);
  return sizes.empty() ? ir::SizesAttr() : ir::SizesAttr::get(builder.getContext(), sizes);
}

SmallVector<Type> Importer::resultTypesOf(ValueId begin) {
  return llvm::map_to_vector(resultsOf[begin], [&](ValueId result) -> Type {
    return ir::ValueType::get(builder.getContext(), graph.typeOf(result));
  });
}

void Importer::beginLoop(ValueId begin) {
  SmallVector<Value> initial = llvm::map_to_vector(resultsOf[begin], [&](ValueId carry) {
    const Node &node = graph.nodes()[carry];
    return node.operands.empty() ? ir::createPrimitive(builder, locationOf(carry), Op::Empty, {}, {.type = node.type})
                                 : values[node.operands.front()];
  });
  auto size = [&](std::size_t place) {
    const std::vector<Size> &sizes = graph.nodes()[begin].attrs.sizes;
    return sizes.empty() ? ir::SizeAttr() : ir::SizeAttr::get(builder.getContext(), sizes.at(place));
  };
  auto loop = ir::WhileOp::create(builder, locationOf(begin), resultTypesOf(begin), initial, size(0), size(1),
                                  sizesBoundBy(begin));
  Block *body = builder.createBlock(&loop.getBodyRegion());
  for (auto [carry, type] : llvm::zip(resultsOf[begin], loop.getResultTypes()))
    values[carry] = body->addArgument(type, locationOf(carry));
}

void Importer::importCustomCall(ValueId id) {
  const Node &node = graph.nodes()[id];
  const CustomCall call = CustomCall::unpack(node.attrs);
  NamedAttrList parameters;
  for (const auto &[name, value] : call.attributes) {
    if (const auto *integers = std::get_if<0>(&value))
      parameters.append(name, builder.getDenseI64ArrayAttr(*integers));
    else if (const auto *floats = std::get_if<1>(&value))
      parameters.append(name, builder.getDenseF64ArrayAttr(*floats));
    else
      parameters.append(name, builder.getStringAttr(std::get<std::string>(value)));
  }
  auto types = llvm::map_to_vector(
      call.results, [&](const TensorType &type) -> Type { return ir::ValueType::get(builder.getContext(), type); });
  customCalls[id] =
      ir::CustomCallOp::create(builder, locationOf(id), types, operandsOf(node), call.isPure, call.library, call.symbol,
                               label(call.gpuSymbol), parameters.getDictionary(builder.getContext()));
}

void Importer::importNode(ValueId id) {
  const Node &node = graph.nodes()[id];
  Operation *parent = builder.getInsertionBlock()->getParentOp();
  switch (node.op) {
  case Op::Input:
  case Op::Carry:
  case Op::IfResult:
    return;
  case Op::CustomCall:
    return importCustomCall(id);
  case Op::CallResult:
    values[id] = customCalls.at(node.operands.front())->getResult(node.attrs.axes.front());
    return;
  case Op::WhileBegin:
    open.push_back(id);
    return beginLoop(id);
  case Op::WhileTest:
    ir::TestOp::create(builder, locationOf(id), values[node.operands.front()]);
    return;
  case Op::IfBegin:
    open.push_back(id);
    builder.createBlock(
        &ir::IfOp::create(builder, locationOf(id), resultTypesOf(id), values[node.operands.front()], sizesBoundBy(id))
             .getThenRegion());
    return;
  case Op::IfElse:
    ir::YieldOp::create(builder, locationOf(id), operandsOf(node));
    builder.createBlock(&cast<ir::IfOp>(parent).getElseRegion());
    return;
  case Op::WhileEnd:
  case Op::IfEnd:
    ir::YieldOp::create(builder, locationOf(id), operandsOf(node));
    for (auto [result, value] : llvm::zip(resultsOf[open.back()], parent->getResults()))
      values[result] = value;
    open.pop_back();
    return builder.setInsertionPointAfter(parent);
  default:
    values[id] = ir::createPrimitive(builder, locationOf(id), node.op, operandsOf(node), node.attrs);
  }
}

void Importer::importOutput(const Output &output) {
  if (output.writesInput)
    ir::WriteBackOp::create(builder, locationOf(output.value), values[output.value],
                            values[graph.inputs()[*output.writesInput].value]);
  else
    ir::OutputOp::create(builder, locationOf(output.value), values[output.value], label(output.name));
}

OwningOpRef<ModuleOp> Importer::run() {
  builder.getContext()->loadDialect<ir::TjDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getUnknownLoc());
  builder.setInsertionPointToEnd(module->getBody());
  declareSymbols();
  builder.createBlock(&ir::GraphOp::create(builder, builder.getUnknownLoc(), "main").getBodyRegion());
  importInputs();
  findResults();
  const auto end = static_cast<ValueId>(values.size());
  std::multimap<ValueId, const Output *> outputs;
  for (const Output &output : graph.outputs())
    outputs.emplace(output.before.value_or(end), &output);
  auto output = outputs.begin();
  for (ValueId id = 0; id <= end; ++id) {
    for (; output != outputs.end() && output->first == id; ++output)
      importOutput(*output->second);
    if (id < end)
      importNode(id);
  }
  return module;
}

} // namespace

OwningOpRef<ModuleOp> importGraph(const Graph &graph, MLIRContext &context, Locations locations) {
  return Importer(graph, context, locations).run();
}

} // namespace tj::compiler
