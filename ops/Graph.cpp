#include "ops/Graph.h"

#include "ops/CustomCall.h"
#include "ops/Error.h"

#include <cassert>
#include <utility>

namespace tj {
namespace {

enum class Item : std::uint8_t { Symbol, Location, Input, Node, Output };

/// Gathers words, to hash many at a time without allocating.
class Words {
public:
  explicit Words(Hash &hash) : hash(hash) {}

  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void add(T value) {
    if (count == std::size(words))
      flush();
    words[count++] = static_cast<std::uint64_t>(value);
  }
  void add(const Size &size) {
    add(size.constant());
    add(size.isConstant() ? 0 : size.hash());
  }
  void add(const TensorType &type) {
    add(type.dtype);
    add(type.shape);
  }
  template <typename T> void add(const std::vector<T> &values) {
    add(values.size());
    for (const T &value : values)
      add(value);
  }
  void flush() { hash.add(std::span(words, std::exchange(count, 0))); }

private:
  Hash &hash;
  std::size_t count = 0;
  std::uint64_t words[32];
};

template <typename... Values> void addItem(Hash &hash, Item item, const Values &...values) {
  Words words(hash);
  words.add(item);
  (words.add(values), ...);
  words.flush();
}

} // namespace

Symbol Graph::addSymbol(Symbol::Kind kind, SymbolInfo info) {
  if (kind == Symbol::Kind::Integer && info.min == 0)
    info.min = std::numeric_limits<std::int64_t>::min();
  addItem(runningHash, Item::Symbol, kind, info.min, info.max, info.typical);
  runningHash.add(info.name);
  symbolList.push_back(std::move(info));
  return {kind, static_cast<std::int32_t>(symbolList.size() - 1)};
}

LocationId Graph::addLocation(Location location) {
  addItem(runningHash, Item::Location, location.isCaller ? -1 : location.line);
  if (!location.isCaller)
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
  addItem(runningHash, Item::Input, type, info.strides, info.isWeight);
  runningHash.add(info.name);
  auto value = static_cast<ValueId>(nodeList.size());
  nodeList.push_back({Op::Input, kNoLocation, {}, {}, std::move(type)});
  inputList.push_back({value, std::move(info)});
  return value;
}

static void checkFits(const TensorType &given, const Attrs &declared, std::size_t place) {
  TensorType expected = declared.type;
  for (std::int64_t axis : declared.axes)
    if (axis < given.rank())
      expected.shape[axis] = given.shape[axis];
  if (given != expected)
    throw Error(ErrorKind::Type, "while: value " + std::to_string(place) + " is carried as " + declared.type.str() +
                                     ", but is given as " + given.str());
}

TensorType Graph::inferStructure(Op op, const std::vector<ValueId> &operands, const Attrs &attrs) {
  TensorType flag{DType::Bool, {}};
  if ((op == Op::WhileTest || op == Op::IfBegin) && typeOf(operands.front()) != flag)
    throw Error(ErrorKind::Type, "a condition must be one bool, not " + typeOf(operands.front()).str());
  if (op == Op::CustomCall)
    return flag;
  if (op == Op::CallResult)
    return CustomCall::unpack(nodeList[operands.front()].attrs).results.at(attrs.axes.front());
  if (op == Op::IfResult)
    return attrs.type;
  if (op == Op::WhileBegin || op == Op::IfBegin)
    openRegions.emplace_back();
  assert(op != Op::Input && !openRegions.empty());

  std::vector<ValueId> &values = openRegions.back();
  if (op == Op::Carry) {
    if (!operands.empty())
      checkFits(typeOf(operands.front()), attrs, values.size());
    values.push_back(static_cast<ValueId>(nodeList.size()));
    return attrs.type;
  }
  if (op == Op::IfElse)
    values = operands;
  if (op == Op::WhileEnd || op == Op::IfEnd) {
    if (values.size() != operands.size())
      throw Error(ErrorKind::Value, std::string(infoOf(op).mnemonic) + ": needs " + std::to_string(values.size()) +
                                        " values, not " + std::to_string(operands.size()));
    for (std::size_t i = 0; op == Op::WhileEnd && i < values.size(); ++i)
      checkFits(typeOf(operands[i]), nodeList[values[i]].attrs, i);
    openRegions.pop_back();
  }
  return flag;
}

ValueId Graph::append(Op op, std::vector<ValueId> operands, Attrs attrs, LocationId location) {
  thread_local std::vector<const TensorType *> operandTypes;
  operandTypes.clear();
  for (ValueId operand : operands)
    operandTypes.push_back(&typeOf(operand));
  TensorType type =
      infoOf(op).kind == OpKind::Structure ? inferStructure(op, operands, attrs) : inferType(op, operandTypes, attrs);
  addItem(runningHash, Item::Node, op, location, operands, attrs.type, attrs.axes, attrs.sizes, attrs.bits);
  if (!attrs.text.empty())
    runningHash.add(attrs.text);
  nodeList.emplace_back(op, location, std::move(operands), std::move(attrs), std::move(type));
  return static_cast<ValueId>(nodeList.size() - 1);
}

void Graph::addOutput(Output output) {
  assert(!output.writesInput || typeOf(inputList[*output.writesInput].value) == typeOf(output.value));
  addItem(runningHash, Item::Output, output.value, output.writesInput.value_or(-1), output.before.value_or(-1));
  runningHash.add(output.name);
  outputList.push_back(std::move(output));
}

} // namespace tj
