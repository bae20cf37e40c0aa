#include "frontend/core/Probe.h"

#include <algorithm>
#include <limits>

namespace tj::frontend {
namespace {

/// The width of the range that a value moves in, in epsilons: of the value, and of the magnitudes that a sum adds.
constexpr double kNudgeOfAValue = 8, kNudgeOfASum = 4;

bool isSum(Op op) {
  return op == Op::Matmul || op == Op::Conv || op == Op::ConvGradient || op == Op::WindowSum ||
         combinerOf(op) == Op::Add;
}
bool isProduct(Op op) { return combinerOf(op) == Op::Mul; }

bool rounds(const Node &node) {
  bool isArithmetic = infoOf(node.op).kind == OpKind::Elementwise && !hasTrait(node.op, Trait::Exact);
  return epsilonOf(node.type.dtype) > 0 && (isArithmetic || isSum(node.op) || isProduct(node.op));
}

class Prober {
public:
  explicit Prober(const Graph &source) : source(source), copies(source.nodes().size()) {
    // A symbol's kind is in the sizes that use it, and not in the table.
    for (const SymbolInfo &symbol : source.symbols())
      result.addSymbol(Symbol::Kind::Extent, symbol);
    for (const Location &location : source.locations())
      result.addLocation(location);
    for (const Input &input : source.inputs())
      copies[input.value] = result.addInput(source.typeOf(input.value));
  }

  Graph run(std::span<const ValueId> values, bool nudges) {
    if (nudges)
      seed = result.addInput({DType::F64, {}});
    for (std::size_t id = 0; id < copies.size(); ++id) {
      Node node = source.nodes()[id];
      if (node.op == Op::Input || node.op == Op::Assert)
        continue;
      for (ValueId &operand : node.operands)
        operand = copies[operand];
      copies[id] = result.append(node.op, node.operands, node.attrs, node.location);
      if (nudges && rounds(node))
        copies[id] = nudge(copies[id], node);
    }
    for (ValueId value : values)
      result.addOutput({copies[value]});
    return std::move(result);
  }

private:
  ValueId filled(const Shape &shape, double number) {
    return result.append(Op::Constant, {},
                         {.type = {DType::F64, shape}, .bits = Scalar::fromDouble(DType::F64, number).bits});
  }
  ValueId with(Op op, ValueId value, double number) {
    return result.append(op, {value, filled(result.typeOf(value).shape, number)});
  }
  ValueId cast(ValueId value, DType dtype) { return result.append(Op::Cast, {value}, {.type = {dtype, {}}}); }
  ValueId magnitude(ValueId value) { return cast(result.append(Op::Abs, {value}), DType::F64); }

  /// From -0.5 to 0.5, and unlike any other of this graph: the fractions of the multiples of the seed.
  ValueId noise(const Shape &shape) {
    constexpr double kStride = 7919;
    ValueId places = result.append(Op::Iota, {}, {.type = {DType::F64, {elementCount(shape)}}, .axes = {0}});
    places = with(Op::Add, result.append(Op::Reshape, {places}, {.type = {DType::F64, shape}}), kStride * places);
    ValueId steps = result.append(Op::Broadcast, {seed}, {.type = {DType::F64, shape}});
    ValueId multiples = result.append(Op::Mul, {places, steps});
    return result.append(Op::Sub, {multiples, result.append(Op::RoundEven, {multiples})});
  }

  /// What the rounding errors inside a sum or a product are in proportion to.
  ValueId accumulated(ValueId value, const Node &node) {
    std::vector<ValueId> operands = node.operands;
    if (isProduct(node.op)) {
      Size factors = elementCount(result.typeOf(operands.back()).shape);
      ValueId count = result.append(Op::SizeValue, {}, {.type = {DType::F64, node.type.shape}, .sizes = {factors}});
      return result.append(Op::Mul, {magnitude(value), result.append(Op::Sqrt, {count})});
    }
    for (ValueId &operand : operands)
      if (result.typeOf(operand).dtype == node.type.dtype)
        operand = magnitude(operand);
    return result.append(node.op, std::move(operands), node.attrs);
  }

  ValueId nudge(ValueId value, const Node &node) {
    const auto &[dtype, shape] = node.type;
    ValueId range = with(Op::Mul, magnitude(value), kNudgeOfAValue * epsilonOf(dtype));
    if (isSum(node.op) || isProduct(node.op)) {
      double epsilon = epsilonOf(workingTypeOf(dtype));
      range = result.append(Op::Add, {range, with(Op::Mul, accumulated(value, node), kNudgeOfASum * epsilon)});
    }
    ValueId isFinite = with(Op::Lt, range, std::numeric_limits<double>::infinity());
    range = result.append(Op::Select, {isFinite, range, filled(shape, 0)});
    auto step = [&, &type = node.type] {
      return cast(result.append(Op::Mul, {range, noise(type.shape)}), realOf(type.dtype));
    };
    return result.append(Op::Add, {value, isComplex(dtype) ? result.append(Op::Complex, {step(), step()}) : step()});
  }

  const Graph &source;
  Graph result;
  std::vector<ValueId> copies;
  ValueId seed = 0;
};

} // namespace

double epsilonOf(DType dtype) {
  DType real = realOf(dtype);
  if (real == DType::BF16)
    return 0x1p-7;
  return real == DType::F16 ? 0x1p-10 : real == DType::F32 ? 0x1p-23 : real == DType::F64 ? 0x1p-52 : 0;
}

std::vector<ValueId> computedValues(const Graph &graph) {
  std::vector<ValueId> values;
  int depth = 0;
  for (ValueId id = 0; const Node &node : graph.nodes()) {
    depth += node.op == Op::WhileBegin || node.op == Op::IfBegin;
    depth -= node.op == Op::WhileEnd || node.op == Op::IfEnd;
    OpKind kind = infoOf(node.op).kind;
    bool computes = kind < OpKind::Effect && kind != OpKind::Source && kind != OpKind::View;
    bool isCarriedOut = node.op == Op::Carry && depth == 1;
    if (isCarriedOut || (depth == 0 && (computes || node.op == Op::IfResult || node.op == Op::CallResult)))
      values.push_back(id);
    ++id;
  }
  return values;
}

Graph probe(const Graph &graph, std::span<const ValueId> values) { return Prober(graph).run(values, false); }

Graph nudgedProbe(const Graph &graph, std::span<const ValueId> values) { return Prober(graph).run(values, true); }

} // namespace tj::frontend
