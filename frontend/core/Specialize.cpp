#include "frontend/core/Specialize.h"

#include <algorithm>
#include <map>

namespace tj::frontend {
namespace {

class Specializer {
public:
  Specializer(const Trace &trace, std::span<const TraceInput> inputs,
              std::optional<std::span<const std::string>> argumentNames, std::span<const SymbolInfo> profile = {})
      : trace(trace), inputs(inputs), argumentNames(argumentNames), profile(profile) {}

  Graph run(std::span<const Output> outputs);
  const std::vector<ValueId> &copies() const { return values; }

private:
  bool isForFile() const { return argumentNames.has_value(); }
  /// True if the symbol stays one, and is not replaced.
  bool survives(Symbol symbol) const;
  Size convert(const Size &size);
  void convertAll(std::vector<Size> &sizes);
  LocationId copyLocation(Location location);
  ValueId copyInput(int index);
  ValueId copyNode(const Node &node);
  void require(const Condition &condition);
  bool bindsNumber(const Node &node) const;
  void commitWritesBefore(ValueId position);

  const Trace &trace;
  std::span<const TraceInput> inputs;
  std::optional<std::span<const std::string>> argumentNames;
  std::span<const SymbolInfo> profile;
  Graph result;
  std::vector<ValueId> values;
  std::map<Symbol, Size> symbols;
  /// For each input that is written in place: the value that it has been given so far.
  std::map<int, ValueId> committed;
  std::size_t nextWrite = 0;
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
    if (isNew) {
      const SymbolInfo &traced = trace.graph.symbols()[symbol.index];
      const auto given = std::ranges::find(profile, traced.name, &SymbolInfo::name);
      const bool isGiven = given != profile.end() && state.origin == SymbolOrigin::Layout;
      entry->second = Size(result.addSymbol(symbol.kind, isGiven ? *given : traced));
    }
    return entry->second;
  });
}

void Specializer::convertAll(std::vector<Size> &sizes) {
  for (Size &size : sizes)
    size = convert(size);
}

/// A file has no caller in Python whose line an error could take, so it keeps that of the traced call.
LocationId Specializer::copyLocation(Location location) {
  location.isCaller &= !isForFile();
  return result.addLocation(std::move(location));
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
    info = {.isWeight = input.role != InputRole::Key};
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
  const Ref<Site> &site = condition.site;
  LocationId location = site ? copyLocation({site->file, site->line, {}, site->isCaller}) : kNoLocation;
  result.append(Op::Require, {}, {.axes = {static_cast<std::int64_t>(condition.relation)}, .sizes = {lhs, rhs}},
                location);
}

/// A symbol for a Python number serves the whole graph, even if a loop or a branch was the first to need it.
bool Specializer::bindsNumber(const Node &node) const {
  return node.op == Op::BindSize && trace.graph.nodes()[node.operands[0]].op == Op::Input &&
         trace.symbols[node.attrs.sizes[0].asSymbol().value_or(Symbol()).index].origin == SymbolOrigin::Number;
}

/// What comes next may fail, and the caller must then see the writes so far.
void Specializer::commitWritesBefore(ValueId position) {
  std::map<int, ValueId> latest;
  for (; nextWrite < trace.writes.size() && trace.writes[nextWrite].position <= position; ++nextWrite)
    if (const InputWrite &write = trace.writes[nextWrite]; committed.contains(write.input))
      latest[write.input] = values[write.value];
  for (auto [input, value] : latest) {
    if (result.typeOf(value) != result.typeOf(committed[input]))
      continue;
    result.addOutput({.value = value, .writesInput = input, .before = static_cast<ValueId>(result.nodes().size())});
    committed[input] = value;
  }
}

Graph Specializer::run(std::span<const Output> outputs) {
  for (const Location &location : trace.graph.locations())
    copyLocation(location);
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

  for (const Node &node : trace.graph.nodes())
    if (bindsNumber(node))
      copyNode(node);
  for (const Output &output : outputs)
    if (output.writesInput)
      committed[*output.writesInput] = values[trace.graph.inputs()[*output.writesInput].value];

  for (ValueId id = 0; id <= trace.size(); ++id) {
    for (auto [entry, end] = conditionsOnData.equal_range(id); entry != end; ++entry) {
      commitWritesBefore(id);
      require(*entry->second);
    }
    if (id == trace.size() ||
        std::ranges::any_of(trace.abandoned, [&](auto nodes) { return nodes.first <= id && id < nodes.second; }))
      continue;
    const Node &node = trace.graph.nodes()[id];
    if (mayFail(node.op) || node.op == Op::WhileBegin || node.op == Op::IfBegin)
      commitWritesBefore(id);
    if (node.op != Op::Input && !bindsNumber(node))
      values[id] = copyNode(node);
  }

  for (Output output : outputs) {
    output.value = values[output.value];
    if (!output.writesInput || committed[*output.writesInput] != output.value)
      result.addOutput(std::move(output));
  }
  return std::move(result);
}

} // namespace

Graph specialize(const Trace &trace, std::span<const TraceInput> inputs, std::span<const Output> outputs) {
  return Specializer(trace, inputs, std::nullopt).run(outputs);
}

Graph specializeForFile(const Trace &trace, std::span<const TraceInput> inputs, std::span<const Output> outputs,
                        std::span<const std::string> argumentNames, std::span<const SymbolInfo> profile,
                        std::vector<ValueId> &copies) {
  Specializer specializer(trace, inputs, argumentNames, profile);
  Graph graph = specializer.run(outputs);
  copies = specializer.copies();
  return graph;
}

} // namespace tj::frontend
