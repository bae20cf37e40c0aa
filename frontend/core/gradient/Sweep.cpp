#include "frontend/core/gradient/Sweep.h"

namespace tj::frontend {

void accumulate(Recorder &recorder, Ref<Cell> &sum, Expr more) {
  if (const DType wide = workingTypeOf(more.dtype()); sum)
    more = more.with(recorder.read(*sum)).retyped(more.shape()).as(wide) + more.as(wide);
  sum = recorder.define(more.id);
}

Expr Sweep::heldAs(ValueId id, DType dtype) const {
  const TensorType type{dtype, values.typeOf(id).shape};
  auto found = gradients.find(id);
  return found == gradients.end() ? Expr::filled(trace(), type, 0)
                                  : Expr{&trace(), values.recorder.read(*found->second)}.retyped(type.shape).as(dtype);
}

void Sweep::set(ValueId id, Expr gradient) { gradients[id] = values.recorder.define(gradient.id); }

void Sweep::add(ValueId id, const std::function<Expr()> &gradient) {
  if (!isActive(id))
    return;
  const Expr more = gradient();
  accumulate(values.recorder, gradients[id], more);
}

void Sweep::applyOwnRule(const OwnRule &rule) {
  Recorder &recorder = values.recorder;
  auto cellsOf = [&](const std::vector<ValueId> &ids, auto valueOf) {
    Cells cells;
    for (ValueId id : ids)
      cells.push_back(recorder.define(valueOf(id).id));
    return cells;
  };
  auto primalOf = [&](ValueId id) { return primal(id); };
  const Cells inputs = cellsOf(rule.inputs, [&](ValueId id) { return recalled(id); }),
              outputs = cellsOf(rule.outputs, primalOf);
  const Cells given =
      rule.apply(inputs, outputs, cellsOf(rule.outputs, [&](ValueId id) { return conjugate(gradientOf(id)); }));
  // The replica may be of no more use.
  for (std::size_t i = 0; i < given.size(); ++i)
    if (given[i] && isActive(rule.inputs[i]))
      accumulate(recorder, gradients[rule.inputs[i]], conjugate({&trace(), recorder.read(*given[i])}));
}

ValueId Sweep::run(ValueId begin, ValueId end) {
  const TapePart &source = values.part;
  auto isReached = [&](const std::vector<ValueId> &ids) {
    return std::ranges::any_of(ids, [&](ValueId id) { return hasGradient(id); });
  };
  while (end > begin && values.isUsable()) {
    const ValueId id = end = startOfUnit(source, end - 1);
    const Op op = node(id).op;
    if (hasGradient(id) && op != Op::Input && isAbandoned(*source.trace, id) && !source.anchors.contains(id))
      throw TraceError("no gradient can pass through a Tensor that was written after an op that failed");
    if (op == Op::Input || op == Op::Carry || source.origins.contains(id) || isAbandoned(*source.trace, id))
      continue;
    trace().moveToLocationIn(*source.trace, node(id).location);
    std::vector<ValueId> done{id};
    if (auto entry = source.rules.find(id); entry != source.rules.end()) {
      const std::shared_ptr<const OwnRule> rule = entry->second;
      done = rule->outputs;
      if (isReached(done) || rule->alwaysRuns)
        applyOwnRule(*rule);
    } else if (op == Op::WhileBegin || op == Op::IfBegin) {
      const Block block = Block::from(*source.trace, id);
      done = block.results;
      if (isReached(done) || hasRuleThatAlwaysRuns(source, id, block.end))
        (op == Op::IfBegin ? differentiateBranch : differentiateLoop)(*this, block);
    } else if (hasGradient(id)) {
      differentiatePrimitive(*this, id);
    }
    // Only a renaming node can be a leaf.
    if (op != Op::Reshape ||
        std::ranges::none_of(whole.leaves, [&](TapeValue leaf) { return leaf.id == id && leaf.part == part; }))
      for (ValueId each : done)
        gradients.erase(each);
  }
  return end;
}

} // namespace tj::frontend
