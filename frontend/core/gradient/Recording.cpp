#include "frontend/core/gradient/Recording.h"

#include "frontend/core/gradient/Recomputation.h"
#include "frontend/core/gradient/Sweep.h"

namespace tj::frontend {

/// Of this thread, while no traced function supplies one.
static thread_local Recorder *ownRecorder = nullptr;

/// Each line that starts recordings learns and compiles as a traced function does.
static std::shared_ptr<History> historyOfThisLine() {
  constexpr std::size_t kMaxLines = 16;
  static auto &recent = *new std::deque<std::pair<std::uint64_t, std::shared_ptr<History>>>;
  const std::uint64_t line = currentSite()->id;
  if (auto found = std::ranges::find(recent, line, [](const auto &entry) { return entry.first; });
      found != recent.end())
    return found->second;
  if (recent.size() == kMaxLines)
    recent.pop_front();
  auto history = std::make_shared<History>();
  history->settings.findsWeights = false;
  return recent.emplace_back(line, history).second;
}

GradientRecording::GradientRecording() : recorder(Recorder::current()) {
  if (!recorder) {
    recorder = ownRecorder = new Recorder(historyOfThisLine());
    recorder->retain();
    Recorder::makeCurrent(ownRecorder);
  }
  recorder->record([&] {
    if (!recorder->tape)
      recorder->tape = std::make_shared<Tape>(recorder->trace());
  });
  tape = recorder->tape;
  ++tape->recordings;
  start = tape->at(recorder->trace().size());
  regions = recorder->trace().openRegions;
  recorder->ledger.isNumPyOnly = false;
}

GradientRecording::~GradientRecording() {
  // It was dropped and not ended. Nobody is there to be told that pending ops fail, until their values are read.
  try {
    end();
  } catch (...) { // NOLINT(bugprone-empty-catch)
  }
}

void GradientRecording::end() {
  if (!isOpen())
    return;
  if (--std::exchange(tape, {})->recordings > 0)
    return;
  recorder->tape = nullptr;
  if (recorder.get() != ownRecorder || Recorder::current() != ownRecorder || !recorder->trace().openRegions.empty())
    return;
  Recorder::makeCurrent(nullptr);
  std::exchange(ownRecorder, nullptr)->release();
  recorder->finish();
}

void GradientRecording::requireSameScope() const {
  if (!isOpen() || Recorder::current() != recorder.get())
    throw TraceError("this recording of gradients began in another thread, or in a traced call that has ended");
  if (regions != recorder->trace().openRegions)
    throw TraceError("gradients must be attached and computed in the loop or branch where their recording began");
}

void GradientRecording::attach(Cell &cell) {
  requireSameScope();
  recorder->record([&] { leaves.push_back(tape->at(recorder->readAsLeaf(cell))); });
}

void GradientRecording::refuseReadsOf(std::span<const TapeValue> affecting) const {
  if (tape->reads.empty() || affecting.empty())
    return;
  const Activity activity(*tape, start, affecting);
  for (const auto &[value, site, reason] : tape->reads)
    if (activity.has(value))
      throw TraceError("no gradient can pass through " + site->str() + ", where " + reason +
                       "; compute it with ops, give it a gradient as an autodiff.Function, or detach it first");
}

static void sweepPart(Recorder &recorder, const Differentiation &whole, int number, Gradients &gradients, ValueId begin,
                      ValueId end) {
  const TapePart &part = recorder.tape->parts[number];
  std::vector<ValueId> starts = recorder.settings().recomputes ? chooseStretches(part, begin, end) : std::vector{begin};
  const ValueId lastStart = starts.back();
  while (end > begin) {
    const Replica all(recorder, part, end);
    while (end > begin && all.isUsable()) {
      Replica stretch(&all);
      if (starts.back() < lastStart)
        recompute(stretch, starts.back(), end);
      end = Sweep(whole, number, stretch, gradients).run(starts.back(), end);
      if (end == starts.back())
        starts.pop_back();
    }
  }
}

Cells GradientRecording::differentiate(const Cells &results, const Cells &weights, bool refusesReads) {
  requireSameScope();
  std::vector<ValueId> ends;
  recorder->record([&] {
    ends.clear();
    for (const Ref<Cell> &result : results)
      ends.push_back(recorder->read(*result));
  });
  if (refusesReads)
    refuseReadsOf(leaves);
  const Activity activity(*tape, start, leaves);
  const TapeValue last = tape->at(recorder->trace().size());
  std::vector<Gradients> gradients(last.part + 1);
  auto add = [&](TapeValue to, Cell &more) {
    if (activity.has(to))
      accumulate(*recorder, gradients[to.part][to.id], {&recorder->trace(), recorder->read(more)});
  };
  for (std::size_t i = 0; i < ends.size(); ++i)
    add({last.part, ends[i]}, *weights[i]);

  for (int number = last.part; number >= start.part; --number) {
    const TapePart &part = tape->parts[number];
    const ValueId begin = number == start.part ? start.id : 0, end = number == last.part ? last.id : part.trace->size();
    if (!gradients[number].empty() || hasRuleThatAlwaysRuns(part, begin, end))
      sweepPart(*recorder, {activity, leaves}, number, gradients[number], begin, end);
    for (const auto &[input, origin] : part.origins)
      if (auto gradient = gradients[number].extract(input))
        add(origin, *gradient.mapped());
  }

  Cells found;
  std::vector<TapeValue> unreached;
  for (const auto &[number, id] : leaves) {
    Ref<Cell> &gradient = found.emplace_back(gradients[number][id]);
    if (!gradient) {
      unreached.push_back({number, id});
      continue;
    }
    const Trace &source = *tape->parts[number].trace;
    const ValueId rounded = cast(recorder->trace(), recorder->read(*gradient), source.dtypeOf(id));
    gradient = recorder->define(recorder->trace().moved(rounded, source.deviceOf(id)));
  }
  refuseReadsOf(unreached);
  return found;
}

Cells withOwnRule(Recorder &recorder, const Cells &inputs, const Cells &results, OwnRule rule) {
  return recorder.record([&] {
    const std::vector<ValueId> values = recorder.readAll(results);
    rule.inputs = recorder.readAll(inputs);
    return recorder.defineAll(recorder.tape->addRule(rule, values));
  });
}

} // namespace tj::frontend
