#include "frontend/core/Region.h"

#include "frontend/core/Limits.h"

namespace tj::frontend {

Region::Region(Recorder &recorder, Op op, std::vector<ValueId> operands, Attrs attrs)
    : recorder(recorder), trace(withRoomForRegion(recorder.trace())),
      begin(trace.add(op, std::move(operands), std::move(attrs))), mark(++recorder.regionsBegun),
      symbolsBefore(trace.symbols.size()), outerSizes(recorder.sizesFromData) {
  trace.openRegions.push_back(this);
}

Region::~Region() {
  if (!isOpen)
    return;
  end(fallback);
  trace.abandoned.emplace_back(begin, trace.size());
  std::erase_if(trace.conditions, [&](const Condition &condition) { return condition.position > begin; });
}

std::optional<Size> Region::round() const {
  const std::vector<Size> &sizes = trace.graph.nodes()[begin].attrs.sizes;
  return sizes.empty() ? std::nullopt : std::optional(sizes.front());
}

bool Region::isLocal(const Size &size) const {
  bool found = false;
  size.forEachSymbol([&](Symbol symbol) {
    found |= Size(symbol) == round() || (static_cast<std::size_t>(symbol.index) >= symbolsBefore &&
                                         trace.symbols[symbol.index].origin == SymbolOrigin::Data);
  });
  return found;
}

std::vector<Ref<Cell>> Region::written() const {
  std::vector<Ref<Cell>> cells;
  std::ranges::transform(saved, std::back_inserter(cells), &Saved::cell);
  return cells;
}

void Region::placeResults(std::span<const ValueId> results) const {
  const tj_device device = trace.deviceSince(begin);
  for (ValueId result : results)
    trace.place(result, device);
}

void Region::beforeWriting(Cell &cell) {
  if (isOutside(cell) && std::ranges::none_of(saved, [&](const Saved &old) { return old.cell.get() == &cell; }))
    saved.push_back({&cell, cell.writer == &recorder ? std::optional(cell.pendingValue) : std::nullopt});
}

ValueId Region::carry(std::vector<ValueId> initial, Attrs declared) {
  return fallback.emplace_back(trace.add(Op::Carry, std::move(initial), std::move(declared)));
}

void Region::leaveBlock() {
  for (const auto &[cell, value] : std::exchange(saved, {})) {
    if (value) {
      cell->pendingValue = *value;
    } else {
      recorder.dropPending(*cell);
      recorder.writtenAt.erase(cell.get());
    }
  }
  for (Cell *cell : recorder.pending)
    if (cell && !isOutside(*cell))
      recorder.dropPending(*cell);
  if (recorder.tape)
    recorder.tape->forgetSinglesFrom(begin);
  recorder.sizesFromData = outerSizes;
  recorder.currentEpoch = ++recordingClock;
}

void Region::beginSecondArm(std::vector<ValueId> firstResults) {
  fallback = firstResults;
  trace.add(Op::IfElse, std::move(firstResults));
  leaveBlock();
}

void Region::end(std::vector<ValueId> results) {
  trace.add(trace.graph.nodes()[begin].op == Op::IfBegin ? Op::IfEnd : Op::WhileEnd, std::move(results));
  leaveBlock();
  trace.openRegions.pop_back();
  isOpen = false;
}

} // namespace tj::frontend
