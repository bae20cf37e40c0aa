#include "ops/Graph.h"

#include "ops/Error.h"

#include <cassert>

namespace tj {
namespace {

/// The words that stand for one item in the graph's hash.
class Words {
public:
  enum class Item : std::uint8_t { Symbol, Location, Input, Node, Output };

  explicit Words(Item item) { buffer().assign(1, static_cast<std::uint64_t>(item)); }

  template <typename... Values> Words &add(const Values &...values) {
    (append(values), ...);
    return *this;
  }
  void addTo(Hash &hash) { hash.add(buffer()); }

private:
  /// Reused, since recording an op should not allocate for its hash.
  static std::vector<std::uint64_t> &buffer() {
    thread_local std::vector<std::uint64_t> words;
    return words;
  }

  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void append(T value) {
    words.push_back(static_cast<std::uint64_t>(value));
  }
  void append(const Size &size) { add(size.constant(), size.isConstant() ? 0 : size.hash()); }
  void append(const TensorType &type) { add(type.dtype, type.shape); }
  template <typename T> void append(const std::vector<T> &values) {
    append(values.size());
    for (const T &value : values)
      append(value);
  }

  std::vector<std::uint64_t> &words = buffer();
};

} // namespace

Symbol Graph::addSymbol(Symbol::Kind kind, SymbolInfo info) {
  if (kind == Symbol::Kind::Integer && info.min == 0)
    info.min = std::numeric_limits<std::int64_t>::min();
  Words(Words::Item::Symbol).add(kind, info.min, info.max, info.typical).addTo(runningHash);
  runningHash.add(info.name);
  symbolList.push_back(std::move(info));
  return {kind, static_cast<std::int32_t>(symbolList.size() - 1)};
}

LocationId Graph::addLocation(Location location) {
  Words(Words::Item::Location).add(location.line).addTo(runningHash);
  runningHash.add(location.file);
  runningHash.add(location.composite);
  locationList.push_back(std::move(location));
  return static_cast<LocationId>(locationList.size() - 1);
}

ValueId Graph::addInput(TensorType type, InputInfo info) {
  if (type.rank() > kMaxRank)
    throw Error(ErrorKind::Value, "an array has more than " + std::to_string(kMaxRank) + " axes: " + type.str());
  assert(info.strides.empty() || info.strides.size() == type.shape.size());
  assert(!info.isWeight || (info.strides.empty() && isStatic(type.shape)));
  Words(Words::Item::Input).add(type, info.strides, info.isWeight).addTo(runningHash);
  runningHash.add(info.name);
  auto value = static_cast<ValueId>(nodeList.size());
  nodeList.push_back({Op::Input, kNoLocation, {}, {}, std::move(type)});
  inputList.push_back({value, std::move(info)});
  return value;
}

TensorType Graph::inferStructure(Op op, const std::vector<ValueId> &operands) {
  assert(op != Op::Input && (op == Op::WhileBegin || !openRegions.empty()));
  if (op == Op::Carry) {
    assert(nodeList.back().op == Op::WhileBegin || nodeList.back().op == Op::Carry);
    return typeOf(operands.front());
  }
  TensorType flag{DType::Bool, {}};
  if (op == Op::WhileBegin)
    openRegions.push_back(static_cast<ValueId>(nodeList.size()));
  if (op == Op::WhileTest && typeOf(operands.front()) != flag)
    throw Error(ErrorKind::Type, "while: the condition must be one bool, not " + typeOf(operands.front()).str());
  if (op != Op::WhileEnd)
    return flag;

  const Node *carried = &nodeList[openRegions.back() + 1];
  std::size_t numCarried = 0;
  while (carried[numCarried].op == Op::Carry)
    ++numCarried;
  if (numCarried != operands.size())
    throw Error(ErrorKind::Value, "while: the loop carries " + std::to_string(numCarried) +
                                      " values, but its body gives " + std::to_string(operands.size()));
  for (std::size_t i = 0; i < numCarried; ++i)
    if (carried[i].type != typeOf(operands[i]))
      throw Error(ErrorKind::Type, "while: the body changes value " + std::to_string(i) + " from " +
                                       carried[i].type.str() + " to " + typeOf(operands[i]).str());
  openRegions.pop_back();
  return flag;
}

ValueId Graph::append(Op op, std::vector<ValueId> operands, Attrs attrs, LocationId location) {
  thread_local std::vector<const TensorType *> operandTypes;
  operandTypes.clear();
  for (ValueId operand : operands)
    operandTypes.push_back(&typeOf(operand));
  TensorType type =
      infoOf(op).kind == OpKind::Structure ? inferStructure(op, operands) : inferType(op, operandTypes, attrs);
  Words(Words::Item::Node)
      .add(op, location, operands, attrs.type, attrs.axes, attrs.sizes, attrs.bits)
      .addTo(runningHash);
  nodeList.push_back({op, location, std::move(operands), std::move(attrs), std::move(type)});
  return static_cast<ValueId>(nodeList.size() - 1);
}

void Graph::addOutput(Output output) {
  assert(!output.writesInput || typeOf(inputList[*output.writesInput].value) == typeOf(output.value));
  Words(Words::Item::Output).add(output.value, output.writesInput.value_or(-1)).addTo(runningHash);
  runningHash.add(output.name);
  outputList.push_back(std::move(output));
}

} // namespace tj
