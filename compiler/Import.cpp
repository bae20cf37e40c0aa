#include "compiler/Import.h"

#include "dialects/tj/Tj.h"
#include "ops/Error.h"

using namespace mlir;

namespace tj::compiler {
namespace {

class Importer {
public:
  Importer(const Graph &graph, MLIRContext &context) : graph(graph), builder(&context), values(graph.nodes().size()) {}
  OwningOpRef<ModuleOp> run();

private:
  void declareSymbols();
  void importInputs();
  ValueId beginLoop(ValueId begin);
  void importNodes();
  mlir::Location locationOf(ValueId value);
  SmallVector<Value> operandsOf(const Node &node) const;
  StringAttr label(const std::string &name) { return name.empty() ? StringAttr() : builder.getStringAttr(name); }

  const Graph &graph;
  OpBuilder builder;
  std::vector<Value> values;
  /// Each open loop, with its first `Carry`.
  std::vector<std::pair<ir::WhileOp, ValueId>> loops;
};

mlir::Location Importer::locationOf(ValueId value) {
  LocationId id = graph.nodes()[value].location;
  if (id == kNoLocation)
    return builder.getUnknownLoc();
  const Location &source = graph.locations()[id];
  mlir::Location line = source.file.empty() ? builder.getUnknownLoc()
                                            : FileLineColLoc::get(builder.getContext(), source.file, source.line, 0);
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

/// Returns the last of the loop's `Carry` nodes.
ValueId Importer::beginLoop(ValueId begin) {
  SmallVector<Value> initial;
  ValueId last = begin;
  while (graph.nodes().at(last + 1).op == Op::Carry)
    initial.push_back(values[graph.nodes()[++last].operands.front()]);
  auto loop = ir::WhileOp::create(builder, locationOf(begin), ValueRange(initial).getTypes(), initial);
  Block *body = builder.createBlock(&loop.getBodyRegion());
  for (ValueId carry = begin + 1; carry <= last; ++carry)
    values[carry] = body->addArgument(initial[carry - begin - 1].getType(), locationOf(carry));
  loops.emplace_back(loop, begin + 1);
  return last;
}

void Importer::importNodes() {
  for (ValueId id = 0; id < static_cast<ValueId>(values.size()); ++id) {
    const Node &node = graph.nodes()[id];
    if (node.op == Op::WhileBegin) {
      id = beginLoop(id);
    } else if (node.op == Op::WhileTest) {
      ir::TestOp::create(builder, locationOf(id), values[node.operands.front()]);
    } else if (node.op == Op::WhileEnd) {
      auto [loop, firstCarry] = loops.back();
      loops.pop_back();
      ir::YieldOp::create(builder, locationOf(id), operandsOf(node));
      llvm::copy(loop.getResults(), values.begin() + firstCarry);
      builder.setInsertionPointAfter(loop);
    } else if (node.op != Op::Input) {
      values[id] = ir::createPrimitive(builder, locationOf(id), node.op, operandsOf(node), node.attrs);
    }
  }
  if (!loops.empty())
    throw Error(ErrorKind::Value, "the graph ends inside a loop");
}

OwningOpRef<ModuleOp> Importer::run() {
  builder.getContext()->loadDialect<ir::TjDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getUnknownLoc());
  builder.setInsertionPointToEnd(module->getBody());
  declareSymbols();
  builder.createBlock(&ir::GraphOp::create(builder, builder.getUnknownLoc(), "main").getBodyRegion());
  importInputs();
  importNodes();
  for (const Output &output : graph.outputs()) {
    if (output.writesInput)
      ir::WriteBackOp::create(builder, locationOf(output.value), values[output.value],
                              values[graph.inputs()[*output.writesInput].value]);
    else
      ir::OutputOp::create(builder, locationOf(output.value), values[output.value], label(output.name));
  }
  return module;
}

} // namespace

OwningOpRef<ModuleOp> importGraph(const Graph &graph, MLIRContext &context) { return Importer(graph, context).run(); }

} // namespace tj::compiler
