#include "frontend/core/HalfPrecision.h"

#include <algorithm>
#include <unordered_map>

namespace tj::frontend {
namespace {

class Halver {
public:
  explicit Halver(const Graph &source) : source(source) {}

  Graph run(std::vector<ValueId> &tracked) {
    // A symbol's kind is in the sizes that use it, and not in the table.
    for (const SymbolInfo &symbol : source.symbols())
      result.addSymbol(Symbol::Kind::Extent, symbol);
    for (const Location &location : source.locations())
      result.addLocation(location);
    auto input = source.inputs().begin();
    for (const Node &node : source.nodes())
      values.push_back(node.op == Op::Input ? result.addInput(node.type, input++->info) : copy(node));
    for (Output output : source.outputs()) {
      output.value = convert(output.value, kNoLocation, DType::F32);
      result.addOutput(std::move(output));
    }
    for (ValueId &value : tracked)
      value = values[value];
    return std::move(result);
  }

private:
  bool isComposite(LocationId location) const {
    return location != kNoLocation && !source.locations()[location].composite.empty();
  }

  /// Whether `value` is a step on the way to the result of the composite at `user`.
  bool isInternal(ValueId value, LocationId user) const {
    return isComposite(user) && source.nodes()[value].location == user;
  }

  /// What a loop carries is not rounded, as that would copy a whole array in each round that writes a part of it.
  bool isCarried(ValueId value) const {
    const Node &node = source.nodes()[value];
    return node.op == Op::Carry || (node.op == Op::UpdateSlice && isCarried(node.operands[0]));
  }

  ValueId cast(ValueId value, DType dtype, LocationId location) {
    return result.typeOf(value).dtype == dtype ? value
                                               : result.append(Op::Cast, {value}, {.type = {dtype, {}}}, location);
  }

  ValueId convert(ValueId value, LocationId user, DType dtype) {
    if (source.typeOf(value).dtype != DType::F32)
      return values[value];
    return cast(isInternal(value, user) || isCarried(value) ? values[value] : cast(values[value], DType::F16, user),
                dtype, user);
  }

  /// Kernels compute on f16 in f32, so only a chain of steps needs the wider type.
  bool worksInHalf(const Node &node) const {
    OpKind kind = infoOf(node.op).kind;
    if (kind == OpKind::View || node.op == Op::Matmul || node.op == Op::Conv || node.op == Op::Concat ||
        node.op == Op::Gather)
      return std::ranges::none_of(node.operands, [&](ValueId operand) {
        return isInternal(operand, node.location) && result.typeOf(values[operand]).dtype == DType::F32;
      });
    return isPointwise(node.op) && !isAboutComplexParts(node.op) && !isComposite(node.location);
  }

  ValueId copy(const Node &node) {
    // Nothing may come between a loop's beginning and what it carries, so that is converted first.
    if (node.op == Op::Carry)
      return result.append(node.op, initialValues[&node], node.attrs, node.location);
    for (const Node *carry = &node + 1; node.op == Op::WhileBegin && carry->op == Op::Carry; ++carry)
      for (ValueId initial : carry->operands)
        initialValues[carry].push_back(convert(initial, node.location, DType::F32));

    DType dtype = worksInHalf(node) ? DType::F16 : DType::F32;
    std::vector<ValueId> operands = node.operands;
    for (ValueId &operand : operands)
      operand = convert(operand, node.location, dtype);
    Attrs attrs = node.attrs;
    if (attrs.type.dtype == DType::F32)
      attrs.type.dtype = dtype;
    return result.append(node.op, std::move(operands), std::move(attrs), node.location);
  }

  const Graph &source;
  Graph result;
  std::vector<ValueId> values;
  std::unordered_map<const Node *, std::vector<ValueId>> initialValues;
};

} // namespace

Graph toHalfPrecision(const Graph &graph, std::vector<ValueId> &tracked) { return Halver(graph).run(tracked); }

} // namespace tj::frontend
