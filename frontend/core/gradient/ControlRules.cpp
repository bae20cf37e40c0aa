// The gradient of a branch is a branch. That of a loop runs the loop again to stack what it carries, and then takes the
// rounds from the last, computing each once more.
#include "frontend/core/gradient/Sweep.h"

namespace tj::frontend {
namespace {

using Values = std::vector<ValueId>;

/// Of values that the block reads or carries: those to which a gradient can pass from its results. The others must get
/// none and not zeros, of which an infinite slope would make NaN.
Values reachedAmong(const Sweep &sweep, const Block &block, Values values) {
  const TapePart &part = sweep.values.part;
  std::erase_if(values, [&](ValueId id) { return !sweep.isActive(id); });
  if (hasRuleThatAlwaysRuns(part, block.begin, block.end))
    return values;
  const std::unordered_multimap<ValueId, ValueId> yielded = yieldedValuesOf(*part.trace, block);
  std::unordered_set<ValueId> reached;
  Values waiting;
  std::ranges::copy_if(block.results, std::back_inserter(waiting), [&](ValueId id) { return sweep.hasGradient(id); });
  while (!waiting.empty()) {
    const ValueId id = waiting.back();
    waiting.pop_back();
    if (!sweep.isActive(id) || !reached.insert(id).second || id < block.begin)
      continue;
    waiting.insert(waiting.end(), sourcesOf(part, id).begin(), sourcesOf(part, id).end());
    for (auto [entry, end] = yielded.equal_range(id); entry != end; ++entry)
      waiting.push_back(entry->second);
  }
  std::erase_if(values, [&](ValueId id) { return !reached.contains(id); });
  return values;
}

Values gradientsOf(const Sweep &sweep, const Values &ids) {
  Values found;
  for (ValueId id : ids)
    found.push_back(sweep.gradientOf(id).id);
  return found;
}

Values sumsOf(const Sweep &sweep, const Values &ids) {
  Values found;
  for (ValueId id : ids)
    found.push_back(sweep.sumOf(id).id);
  return found;
}

/// The window of one row of a stack.
Attrs rowOf(TensorType stack, const Size &position) {
  Shape start(stack.rank(), 0);
  start[0] = position;
  stack.shape[0] = 1;
  return {stack, std::vector<std::int64_t>(stack.rank(), 1), start};
}

class LoopRule {
public:
  LoopRule(Sweep &sweep, const Block &loop);
  void apply();

private:
  Size newRound() const { return trace.addSymbol(Symbol::Kind::Extent, SymbolOrigin::Data, std::nullopt); }
  /// Carries the loop's own values, in a region that has just begun.
  void carryInitialValues(Region &region, Replica &round) const;
  /// Gives their next values.
  Values copyRound(Replica &round, const Size &position) const;
  Size countRounds() const;
  Values stackCarriedValues(const Size &rounds) const;

  Sweep &sweep;
  const Block &loop;
  Trace &trace;
  Recorder &recorder;
  /// Its number of rounds and the symbol that counts them, unless it has a test.
  const Shape counter;
  const Values next;
  /// Those with an initial value. They come first; each of the others gets a row in each round, and is never read.
  Values carried;
};

LoopRule::LoopRule(Sweep &sweep, const Block &loop)
    : sweep(sweep), loop(loop), trace(sweep.trace()), recorder(sweep.values.recorder),
      counter(sweep.node(loop.begin).attrs.sizes), next(sweep.node(loop.end).operands) {
  for (ValueId id : loop.results) {
    if (!sweep.node(id).attrs.axes.empty())
      throw TraceError("a loop has no gradient if the size of a carried value changes; pad it to one size");
    if (!sweep.node(id).operands.empty())
      carried.push_back(id);
  }
}

void LoopRule::carryInitialValues(Region &region, Replica &round) const {
  for (ValueId id : carried)
    round.define(id, region.carry({round.valueOf(sweep.node(id).operands[0])}, {.type = round.typeOf(id)}));
}

Values LoopRule::copyRound(Replica &round, const Size &position) const {
  if (!counter.empty())
    round.define(counter[0], position);
  ValueId from = loop.begin + 1;
  Values skipped = loop.results;
  if (counter.empty())
    skipped.insert(std::ranges::upper_bound(skipped, loop.middle), loop.middle);
  for (ValueId id : skipped) {
    round.copy(std::exchange(from, id + 1), id);
    if (sweep.node(id).operands.empty())
      round.define(id, trace.add(Op::Empty, {}, {.type = round.typeOf(id)}));
  }
  round.copy(from, loop.end);
  return round.valuesOf({next.begin(), next.begin() + std::ssize(carried)});
}

Size LoopRule::countRounds() const {
  if (!counter.empty())
    return sweep.values.sizeOf(counter[1]);
  const TensorType integer{DType::I64, {}};
  const ValueId zero = Expr::filled(trace, integer, 0).id;
  Replica round(&sweep.values);
  Region region(recorder, Op::WhileBegin, {});
  carryInitialValues(region, round);
  const Expr count{&trace, region.carry({zero}, {.type = integer})};
  round.copy(carried.empty() ? loop.begin + 1 : carried.back() + 1, loop.end);
  Values following = round.valuesOf(next);
  following.push_back((count + 1).id);
  region.end(following);
  return trace.bind(count.id, Symbol::Kind::Extent, std::nullopt);
}

Values LoopRule::stackCarriedValues(const Size &rounds) const {
  const Size position = newRound();
  Replica round(&sweep.values);
  Region region(recorder, Op::WhileBegin, {}, {.sizes = {position, rounds}});
  carryInitialValues(region, round);
  Values stacks, grown;
  for (ValueId id : carried) {
    TensorType type = round.typeOf(id);
    type.shape.insert(type.shape.begin(), rounds);
    Attrs row = rowOf(type, position);
    const ValueId piece = reshape(trace, round.valueOf(id), std::exchange(row.type, {}).shape);
    grown.push_back(trace.add(Op::UpdateSlice, {stacks.emplace_back(region.carry({}, {.type = type})), piece}, row));
  }
  Values following = copyRound(round, position);
  following.insert(following.end(), grown.begin(), grown.end());
  region.end(following);
  return stacks;
}

void LoopRule::apply() {
  const Size rounds = countRounds(), step = newRound(), position = rounds - 1 - step;
  const Values stacks = stackCarriedValues(rounds), atEnd = gradientsOf(sweep, loop.results);
  const ValueId body = carried.empty() ? loop.begin + 1 : carried.back() + 1;
  auto isCarried = [&](ValueId id) { return std::ranges::binary_search(carried, id); };
  auto joined = [](Values first, const Values &second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  };
  Values read = freeValuesOf(sweep.values.part, body, loop.end + 1), passed, free;
  std::erase_if(read, isCarried);
  const Values summed = reachedAmong(sweep, loop, joined(carried, read));
  std::ranges::partition_copy(summed, std::back_inserter(passed), std::back_inserter(free), isCarried);
  auto stateOf = [&](const Sweep &each) {
    const Values first = gradientsOf(each, passed);
    return joined(first, sumsOf(each, free));
  };

  const Values initial = stateOf(sweep);
  Region region(recorder, Op::WhileBegin, {}, {.sizes = {step, rounds}});
  std::map<ValueId, Expr> sums;
  for (std::size_t i = 0; i < summed.size(); ++i)
    sums[summed[i]] = {&trace, region.carry({initial[i]}, {.type = trace.typeOf(initial[i])})};
  Replica round(&sweep.values);
  for (std::size_t i = 0; i < carried.size(); ++i) {
    const ValueId row = trace.add(Op::Slice, {stacks[i]}, rowOf(trace.typeOf(stacks[i]), position));
    round.define(carried[i], reshape(trace, row, round.typeOf(carried[i]).shape));
  }
  copyRound(round, position);

  Gradients own;
  Sweep inner = sweep.inside(round, own, body);
  for (ValueId id : free)
    inner.set(id, sums[id]);
  for (std::size_t i = 0; i < next.size(); ++i)
    if (i < carried.size() ? sums.contains(carried[i]) : sweep.hasGradient(loop.results[i]))
      inner.add(next[i], [&] { return i < carried.size() ? sums[carried[i]] : Expr{&trace, atEnd[i]}; });
  inner.run(body, loop.end);
  region.end(stateOf(inner));

  for (ValueId id : free)
    sweep.set(id, sums[id]);
  for (ValueId id : passed)
    sweep.add(sweep.node(id).operands[0], [&] { return sums[id]; });
}

} // namespace

void differentiateLoop(Sweep &sweep, const Block &loop) { LoopRule(sweep, loop).apply(); }

void differentiateBranch(Sweep &sweep, const Block &branch) {
  Trace &trace = sweep.trace();
  const Values free = reachedAmong(sweep, branch, freeValuesOf(sweep.values.part, branch.begin + 1, branch.end + 1));
  const Values before = sumsOf(sweep, free), atEnd = gradientsOf(sweep, branch.results);
  auto differentiateArm = [&](ValueId begin, ValueId end) {
    Replica arm(&sweep.values);
    arm.copy(begin, end);
    Gradients own;
    Sweep inner = sweep.inside(arm, own, begin);
    for (std::size_t i = 0; i < free.size(); ++i)
      if (sweep.hasGradient(free[i]))
        inner.set(free[i], {&trace, before[i]});
    for (std::size_t i = 0; i < atEnd.size(); ++i)
      if (sweep.hasGradient(branch.results[i]))
        inner.add(sweep.node(end).operands[i], [&] { return Expr{&trace, atEnd[i]}; });
    inner.run(begin, end);
    return sumsOf(inner, free);
  };
  Region region(sweep.values.recorder, Op::IfBegin, {sweep.primal(sweep.node(branch.begin).operands[0]).id});
  region.beginSecondArm(differentiateArm(branch.begin + 1, branch.middle));
  region.end(differentiateArm(branch.middle + 1, branch.end));
  for (std::size_t i = 0; i < free.size(); ++i)
    sweep.set(free[i], {&trace, trace.add(Op::IfResult, {}, {.type = trace.typeOf(before[i])})});
}

} // namespace tj::frontend
