#include "frontend/core/gradient/Replica.h"

#include "frontend/core/CallEffects.h"
#include "frontend/core/Dependence.h"
#include "frontend/core/Ops.h"

namespace tj::frontend {

Replica::Replica(Recorder &recorder, const TapePart &part, ValueId end)
    : recorder(recorder), part(part), into(&recorder.trace()) {
  if (part.trace == into)
    return;
  for (const auto &[id, cell] : part.inputs) {
    recorder.claim(*cell);
    cell->dynamicAxes = symbolicAxesOf(part.trace->typeOf(id));
    define(id, recorder.read(*cell));
  }
  for (const SymbolState &state : part.trace->symbols)
    if (state.value)
      sizes[state.symbol] = recorder.adopt(Size(state.symbol), *part.trace);
  for (auto &[id, value] : part.inputs)
    define(id, retype(*into, valueOf(id), typeOf(id).shape));
  copy(0, end);
}

ValueId Replica::valueOf(ValueId original) const {
  auto found = values.find(original);
  return found != values.end() ? found->second : outer ? outer->valueOf(original) : original;
}

std::vector<ValueId> Replica::valuesOf(std::vector<ValueId> originals) const {
  for (ValueId &value : originals)
    value = valueOf(value);
  return originals;
}

Size Replica::sizeOf(const Size &original) const {
  if (original.isConstant())
    return original;
  return original.substitute([&](Symbol symbol) {
    auto found = sizes.find(symbol);
    return found != sizes.end() ? found->second : outer ? outer->sizeOf(Size(symbol)) : Size(symbol);
  });
}

Attrs Replica::attrsOf(Attrs original) const {
  for (Shape *each : {&original.type.shape, &original.sizes})
    for (Size &size : *each)
      size = sizeOf(size);
  return original;
}

void Replica::renew(const Size &symbol) {
  define(symbol, recorder.trace().addSymbol(Symbol::Kind::Extent, SymbolOrigin::Data, std::nullopt));
}

void Replica::copyBinding(const Node &node) {
  const Symbol symbol = node.attrs.sizes[0].asSymbol().value_or(Symbol());
  const SymbolState &state = part.trace->symbols[symbol.index];
  const bool isKnown = state.value || (state.source && part.trace.get() == &recorder.trace());
  if (!isKnown)
    sizes[symbol] = recorder.trace().bind(valueOf(node.operands[0]), symbol.kind, std::nullopt,
                                          part.trace->graph.symbols()[symbol.index]);
}

void Replica::copyPlain(ValueId id, const Node &node) {
  Trace &trace = recorder.trace();
  const bool isAnchor = part.anchors.contains(id);
  if (isAnchor && outer)
    return;
  define(id, trace.add(node.op, valuesOf(node.operands), attrsOf(node.attrs)));
  if (isAnchor) {
    recorder.tape->parts.back().anchors.insert(valueOf(id));
    recorder.tape->parts.back().origins.emplace(valueOf(id), TapeValue{part.number, id});
  }
  trace.place(valueOf(id), part.trace->deviceOf(id));
  if (auto rule = part.rules.find(id); rule != part.rules.end() && rule->second->outputs.back() == id) {
    OwnRule twin = *rule->second;
    twin.inputs = valuesOf(twin.inputs);
    twin.outputs = valuesOf(twin.outputs);
    recorder.tape->addRule(std::move(twin));
  }
}

void Replica::copy(ValueId begin, ValueId end) {
  std::deque<Region> regions;
  for (ValueId id = begin; id < end; ++id) {
    const Node node = part.trace->graph.nodes()[id];
    // The original has made the checks.
    if (node.op == Op::Input || node.op == Op::Assert || isAbandoned(*part.trace, id))
      continue;
    if (const std::optional<Unrepeatable> once = unrepeatableFrom(*part.trace, id)) {
      if (once->results.empty() || !isOutOfScope(*part.trace, id)) {
        id = once->last;
        continue;
      }
      if (node.op == Op::CustomCall) {
        const Location &place = part.trace->graph.locations().at(node.location);
        throw TraceError("the gradient of a loop or a branch runs its ops again, but " + place.composite + " at " +
                         place.str() + " has effects; use Python's own loop, or declare a custom op pure");
      }
    }
    recorder.trace().moveToLocationIn(*part.trace, node.location);
    if (node.op == Op::Carry || node.op == Op::IfResult)
      for (std::int64_t axis : node.attrs.axes)
        renew(node.type.shape[axis]);
    switch (node.op) {
    case Op::BindSize:
      copyBinding(node);
      break;
    case Op::WhileBegin:
    case Op::IfBegin:
      if (!node.attrs.sizes.empty())
        renew(node.attrs.sizes[0]);
      regions.emplace_back(recorder, node.op, valuesOf(node.operands), attrsOf(node.attrs));
      break;
    case Op::Carry:
      define(id, regions.back().carry(valuesOf(node.operands), attrsOf(node.attrs)));
      break;
    case Op::IfElse:
      regions.back().beginSecondArm(valuesOf(node.operands));
      break;
    case Op::WhileEnd:
    case Op::IfEnd:
      regions.back().end(valuesOf(node.operands));
      regions.pop_back();
      break;
    default:
      copyPlain(id, node);
    }
  }
}

} // namespace tj::frontend
