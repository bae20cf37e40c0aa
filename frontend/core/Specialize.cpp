#include "frontend/core/Specialize.h"

#include <map>

namespace tj::frontend {
namespace {

class Specializer {
public:
  Specializer(const Trace &trace, std::span<const TraceInput> inputs,
              std::optional<std::span<const std::string>> argumentNames)
      : trace(trace), inputs(inputs), argumentNames(argumentNames) {}

  Graph run(std::span<const Output> outputs);

private:
  bool isForFile() const { return argumentNames.has_value(); }
  /// True if the symbol stays one, and is not replaced.
  bool survives(Symbol symbol) const;
  Size convert(const Size &size);
  void convertAll(std::vector<Size> &sizes);
  ValueId copyInput(int index);
  ValueId copyNode(const Node &node);
  void require(const Condition &condition);

  const Trace &trace;
  std::span<const TraceInput> inputs;
  std::optional<std::span<const std::string>> argumentNames;
  Graph result;
  std::vector<ValueId> values;
  std::map<Symbol, Size> symbols;
};

bool Specializer::survives(Symbol symbol) const {
  const SymbolState &state = trace.symbols[symbol.index];
  return !state.replacement && !(isForFile() && state.origin == SymbolOrigin::Number);
}

Size Specializer::convert(const Size &size) {
  if (size.isConstant())
    return size;
  return size.substitute([&](Symbol symbol) -> Size {
    const SymbolState &state = trace.symbols[symbol.index];
    if (isForFile() && state.origin == SymbolOrigin::Number)
      return state.value.value_or(0);
    if (state.replacement)
      return convert(*state.replacement);
    auto [entry, isNew] = symbols.try_emplace(symbol);
    if (isNew)
      entry->second = Size(result.addSymbol(symbol.kind, trace.graph.symbols()[symbol.index]));
    return entry->second;
  });
}

void Specializer::convertAll(std::vector<Size> &sizes) {
  for (Size &size : sizes)
    size = convert(size);
}

ValueId Specializer::copyInput(int index) {
  const TraceInput &input = inputs[index];
  TensorType type = trace.typeOf(trace.graph.inputs()[index].value);
  InputInfo info = trace.graph.inputs()[index].info;
  convertAll(type.shape);
  if (!isForFile()) {
    convertAll(info.strides);
    info.isWeight = input.isWeight;
  } else if (input.role == InputRole::Number) {
    return result.append(Op::Constant, {}, {.type = type, .bits = input.cell->buffer.firstElement().bits});
  } else if (input.role == InputRole::Argument) {
    info = {.name = argumentNames.value_or(std::span<const std::string>())[input.argument]};
  } else {
    info = {.isWeight = true};
  }
  return result.addInput(std::move(type), std::move(info));
}

ValueId Specializer::copyNode(const Node &node) {
  std::vector<ValueId> operands;
  operands.reserve(node.operands.size());
  for (ValueId operand : node.operands)
    operands.push_back(values[operand]);
  if (node.op == Op::BindSize && !survives(node.attrs.sizes[0].asSymbol().value_or(Symbol())))
    return operands[0];

  Attrs attrs = node.attrs;
  convertAll(attrs.type.shape);
  convertAll(attrs.sizes);
  if (node.op == Op::Slice || node.op == Op::Reshape || node.op == Op::Broadcast) {
    bool isForward = std::ranges::all_of(attrs.axes, [](std::int64_t step) { return step == 1; });
    if (isForward && attrs.type.shape == result.typeOf(operands[0]).shape)
      return operands[0];
  }
  if (node.op == Op::SizeValue && attrs.sizes[0].isConstant())
    return result.append(
        Op::Constant, {},
        {.type = attrs.type, .bits = Scalar::fromInt(attrs.type.dtype, attrs.sizes[0].constant()).bits}, node.location);
  return result.append(node.op, std::move(operands), std::move(attrs), node.location);
}

void Specializer::require(const Condition &condition) {
  Size lhs = convert(condition.lhs), rhs = convert(condition.rhs);
  if ((rhs - lhs).isConstant() && holds(condition.relation, lhs.constant(), rhs.constant()))
    return;
  LocationId location = condition.site ? result.addLocation({condition.site->file, condition.site->line}) : kNoLocation;
  result.append(Op::Require, {}, {.axes = {static_cast<std::int64_t>(condition.relation)}, .sizes = {lhs, rhs}},
                location);
}

Graph Specializer::run(std::span<const Output> outputs) {
  for (const Location &location : trace.graph.locations())
    result.addLocation(location);
  values.resize(trace.size());
  for (int index = 0; index < static_cast<int>(inputs.size()); ++index)
    values[trace.graph.inputs()[index].value] = copyInput(index);

  std::multimap<ValueId, const Condition *> conditionsOnData;
  for (const Condition &condition : trace.conditions) {
    if (condition.position)
      conditionsOnData.emplace(*condition.position, &condition);
    else if (isForFile())
      require(condition);
  }

  for (ValueId id = 0; id <= trace.size(); ++id) {
    auto isAbandoned = [&](ValueId node) {
      return std::ranges::any_of(trace.abandoned, [&](auto loop) { return loop.first <= node && node < loop.second; });
    };
    for (auto [entry, end] = conditionsOnData.equal_range(id); entry != end && !isAbandoned(id - 1); ++entry)
      require(*entry->second);
    if (id < trace.size() && trace.graph.nodes()[id].op != Op::Input && !isAbandoned(id))
      values[id] = copyNode(trace.graph.nodes()[id]);
  }

  for (Output output : outputs) {
    output.value = values[output.value];
    result.addOutput(std::move(output));
  }
  return std::move(result);
}

} // namespace

Graph specialize(const Trace &trace, std::span<const TraceInput> inputs, std::span<const Output> outputs) {
  return Specializer(trace, inputs, std::nullopt).run(outputs);
}

Graph specializeForFile(const Trace &trace, std::span<const TraceInput> inputs, std::span<const Output> outputs,
                        std::span<const std::string> argumentNames) {
  return Specializer(trace, inputs, argumentNames).run(outputs);
}

} // namespace tj::frontend
