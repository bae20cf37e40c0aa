// Fused kernels do not tell which op failed. So a bisection finds the longest start of the trace that still runs.
#include "frontend/core/Salvage.h"

#include "frontend/core/Dependence.h"

namespace tj::frontend {
namespace {

class Salvager {
public:
  Salvager(Segment &segment, std::span<const Output> outputs, const compiler::Options &options, const TapePart *kept);

  void run(bool lacksMemory);

private:
  /// A cell gets this value once `position` nodes have run.
  struct Assignment {
    Cell *cell;
    ValueId value, position;
  };

  /// Where the trace may be cut, in order: before each op that may be at fault, and where it cannot be run again.
  std::vector<ValueId> findCuts(bool lacksMemory) const;
  void cutAt(ValueId end);
  /// False if the nodes before `end` fail.
  bool tryUpTo(ValueId end);

  Segment &segment;
  Trace &trace;
  const compiler::Options &options;
  /// A backward pass runs the trace again, so it must know where that ends.
  const bool isTaped;
  const std::vector<Condition> conditions;
  std::vector<Buffer> inputs;
  std::unordered_set<ValueId> overwritten;
  /// Those of one cell are in order.
  std::vector<Assignment> assignments;
  std::vector<std::pair<Cell *, Buffer>> recovered;
};

Salvager::Salvager(Segment &segment, std::span<const Output> outputs, const compiler::Options &options,
                   const TapePart *kept)
    : segment(segment), trace(*segment.trace), options(options), isTaped(kept), conditions(trace.conditions) {
  for (const TraceInput &input : segment.inputs)
    inputs.push_back(input.cell->buffer);
  std::unordered_map<int, Cell *> replaced;
  for (std::size_t i = 0; i < segment.effects.size(); ++i) {
    const Effect &effect = segment.effects[i];
    if (effect.input < 0)
      assignments.push_back({effect.cell.get(), outputs[i].value, outputs[i].value + 1});
    else if (effect.result >= 0)
      replaced[effect.input] = effect.cell.get();
    else if (const ValueId input = trace.graph.inputs()[effect.input].value; kept && inputs[effect.input].isDense())
      inputs[effect.input] = kept->inputs.at(input)->buffer;
    else
      overwritten.insert(input);
  }
  for (const InputWrite &write : trace.writes)
    if (auto cell = replaced.find(write.input); cell != replaced.end())
      assignments.push_back({cell->second, write.value, write.position});
}

std::vector<ValueId> Salvager::findCuts(bool lacksMemory) const {
  std::unordered_set<ValueId> suspects;
  for (const Condition &condition : conditions)
    if (condition.position)
      suspects.insert(*condition.position);
  if (lacksMemory)
    for (const Assignment &assignment : assignments)
      suspects.insert(assignment.value);

  std::vector<ValueId> cuts;
  int depth = 0;
  for (ValueId id = 0, start = 0; id <= trace.size(); ++id) {
    start = depth == 0 ? id : start;
    bool isSuspect = suspects.contains(id), isLast = false;
    if (id < trace.size()) {
      const Node &node = trace.graph.nodes()[id];
      depth += changeOfDepth(node.op);
      isSuspect |= mayFail(node.op);
      // A custom op may have effects, and what was written in place is gone.
      isLast = node.op == Op::CustomCall ||
               std::ranges::any_of(node.operands, [&](ValueId operand) { return overwritten.contains(operand); });
    }
    if ((isSuspect || isLast) && (cuts.empty() || cuts.back() != start))
      cuts.push_back(start);
    if (isLast)
      break;
  }
  return cuts;
}

void Salvager::cutAt(ValueId end) {
  trace.abandoned.back() = {end, trace.size()};
  trace.conditions = conditions;
  std::erase_if(trace.conditions, [&](const Condition &condition) { return condition.position >= end; });
}

bool Salvager::tryUpTo(ValueId end) {
  std::unordered_map<Cell *, std::size_t> placeOf;
  std::vector<Output> outputs;
  std::vector<std::pair<Cell *, Buffer>> found;
  for (const auto &[cell, value, position] : assignments) {
    if (position > end || overwritten.contains(value))
      continue;
    const auto [place, isNew] = placeOf.try_emplace(cell, outputs.size());
    if (isNew) {
      outputs.emplace_back();
      found.emplace_back(cell, Buffer());
    }
    outputs[place->second].value = value;
  }

  cutAt(end);
  std::vector<const Buffer *> given;
  given.reserve(inputs.size());
  for (const Buffer &input : inputs)
    given.push_back(&input);
  std::vector<Buffer> results;
  try {
    Program(specialize(trace, segment.inputs, outputs), options, {}, {trace.device()}).run(given, results);
  } catch (const RuntimeError &) {
    return false;
  }
  for (std::size_t i = 0; i < found.size(); ++i)
    found[i].second = results[i].on(trace.deviceOf(outputs[i].value));
  recovered = std::move(found);
  return true;
}

void Salvager::run(bool lacksMemory) {
  const std::vector<ValueId> cuts = findCuts(lacksMemory);
  const bool hasValues = !cuts.empty() && std::ranges::any_of(assignments, [&](const Assignment &assignment) {
    return assignment.position <= cuts.back();
  });
  if (!hasValues && !isTaped)
    return;
  trace.abandoned.emplace_back();
  const auto failing = std::ranges::partition_point(cuts, [&](ValueId cut) { return tryUpTo(cut); });
  cutAt(failing == cuts.begin() ? 0 : failing[-1]);
  for (auto &[cell, value] : recovered)
    cell->assign(std::move(value));
}

} // namespace

void salvage(Segment &segment, std::span<const Output> outputs, const RuntimeError &failure,
             const compiler::Options &options, const TapePart *kept) {
  Salvager(segment, outputs, options, kept).run(failure.status == TJ_ERROR_OUT_OF_MEMORY);
}

} // namespace tj::frontend
