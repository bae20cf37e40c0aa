#include "frontend/core/Tape.h"

namespace tj::frontend {

static ValueId renamed(Trace &trace, ValueId value) {
  return trace.add(Op::Reshape, {value}, {.type = trace.typeOf(value)});
}

/// Under the interpreter's lock, as cells are.
static std::vector<Tape *> &allTapes() {
  static auto &tapes = *new std::vector<Tape *>;
  return tapes;
}

Tape::Tape(Trace &open) {
  begin(open);
  allTapes().push_back(this);
}

Tape::~Tape() { std::erase(allTapes(), this); }

Tape::Tracked &Tape::track(Cell &cell) {
  Tracked &tracked = cells[&cell];
  tracked.cell = &cell;
  return tracked;
}

void Tape::close(std::span<const TraceInput> inputs, std::span<Cell *const> pending) {
  TapePart &part = parts.back();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Cell &cell = *inputs[i].cell;
    const ValueId id = part.trace->graph.inputs()[i].value;
    // Our own memory is not written while two buffers hold it.
    Ref<Cell> &saved = part.inputs[id] = new Cell(cell.isShared() ? cell.buffer.denseCopy() : cell.buffer);
    track(*saved).origin = at(id);
  }
  for (auto &[cell, tracked] : cells)
    if (!tracked.singles.empty())
      tracked.origin = at(tracked.singles.back().own);
  for (Cell *cell : pending)
    if (cell)
      track(*cell).origin = at(seenAs(*cell, cell->pendingValue));
  for (auto &[cell, tracked] : cells)
    tracked.singles.clear();
}

ValueId Tape::single(Cell &cell, ValueId held) {
  const ValueId own = renamed(*parts.back().trace, seenAs(cell, held));
  track(cell).singles.push_back({held, own});
  parts.back().anchors.insert(own);
  return own;
}

ValueId Tape::seenAs(const Cell &cell, ValueId held) const {
  auto found = cells.find(&cell);
  if (found == cells.end())
    return held;
  const std::vector<Single> &singles = found->second.singles;
  auto latest = std::ranges::find(singles.rbegin(), singles.rend(), held, &Single::held);
  return latest == singles.rend() ? held : latest->own;
}

void Tape::forgetSinglesFrom(ValueId first) {
  std::erase_if(parts.back().anchors, [&](ValueId anchor) { return anchor >= first; });
  for (auto &[cell, tracked] : cells)
    std::erase_if(tracked.singles, [&](const Single &single) { return single.own >= first; });
}

void Tape::noteImport(const Cell &cell, ValueId input) {
  if (auto found = cells.find(&cell); found != cells.end() && found->second.origin)
    parts.back().origins.emplace(input, *found->second.origin);
}

void Tape::noteHostRead(const Cell &cell, const char *reason) {
  auto found = cells.find(&cell);
  if (excuses > 0 || found == cells.end())
    return;
  const auto &[kept, origin, singles] = found->second;
  if (std::optional<TapeValue> value = singles.empty() ? origin : at(singles.back().own))
    reads.push_back({*value, currentSite(), reason});
}

void Tape::noteUseElsewhere(const Cell &cell) {
  for (Tape *tape : allTapes())
    if (tape->thread != std::this_thread::get_id())
      tape->noteHostRead(cell, "another thread uses a value");
}

std::vector<ValueId> Tape::addRule(OwnRule rule, std::span<const ValueId> results) {
  for (ValueId result : results)
    rule.outputs.push_back(renamed(*parts.back().trace, result));
  std::vector<ValueId> outputs = rule.outputs;
  addRule(std::move(rule));
  return outputs;
}

void Tape::addRule(OwnRule rule) {
  const auto shared = std::make_shared<const OwnRule>(std::move(rule));
  for (ValueId output : shared->outputs)
    parts.back().rules[output] = shared;
}

} // namespace tj::frontend
