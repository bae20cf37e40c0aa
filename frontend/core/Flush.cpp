// The computing half of the recorder: host reads, splits, and running a trace.
#include "frontend/core/Recorder.h"

#include "frontend/core/CallEffects.h"
#include "frontend/core/Limits.h"
#include "frontend/core/Salvage.h"
#include "frontend/core/Scratch.h"

#include <pthread.h>
#include <thread>

namespace tj::frontend {

/// The recorders whose graphs this thread is running. A custom op's function may run more.
static thread_local std::vector<const Recorder *> flushingHere;

/// A run that began by then belongs to a thread of the parent process, and never ends in this one.
static std::uint64_t clockAtFork = 0;
[[maybe_unused]] static const int notesForks = pthread_atfork(nullptr, nullptr, [] { clockAtFork = recordingClock; });

void Recorder::waitUntilIdle() const {
  while (isFlushing) {
    if (std::ranges::count(flushingHere, this) > 0)
      throw TraceError("a custom op's function uses a Tensor of the graph that calls it; pass that as an input");
    if (currentEpoch <= clockAtFork)
      return;
    InterpreterLock lock;
    lock.release();
    std::this_thread::yield();
  }
}

void Recorder::compute(Cell &cell, const char *reason) {
  while (Ref<Recorder> writer = cell.writer) {
    writer->waitUntilIdle();
    if (cell.writer == writer.get())
      writer->split(reason);
  }
  if (!cell.hasMemory())
    throw TraceError("this array has no value: it was local to a loop or a branch, or computing it failed");
  Tape::noteUseElsewhere(cell);
}

void Recorder::noteDependence(std::string what) {
  if (dependence)
    return;
  dependence = {currentSite(), std::move(what)};
}

/// The value of a node that is just one of the body's numbers, sizes or arrays.
static std::optional<Buffer> literalOf(const Trace &trace, std::span<const TraceInput> inputs, ValueId value) {
  const Graph &graph = trace.graph;
  const Node &node = graph.nodes()[value];
  if (trace.deviceOf(value) != TJ_HOST)
    return std::nullopt;
  if (node.op == Op::Constant && node.type.rank() == 0)
    return Buffer::holding({node.type.dtype, node.attrs.bits});
  if (node.op == Op::SizeValue && node.type.rank() == 0)
    if (std::optional<std::int64_t> size = trace.valueOf(node.attrs.sizes.front()))
      return Buffer::holding(Scalar::fromInt(DType::I64, *size).castTo(node.type.dtype));
  for (std::size_t i = 0; node.op == Op::Input && i < inputs.size(); ++i)
    if (graph.inputs()[i].value == value &&
        (inputs[i].role == InputRole::Snapshot || inputs[i].role == InputRole::Number))
      return inputs[i].cell->buffer.denseCopy();
  return std::nullopt;
}

void Recorder::hostRead(Cell &cell, const char *reason) {
  if (cell.writer == this && !cell.hasMemory() && settings().forbidsReads && open->openRegions.empty()) {
    if (std::optional<Buffer> literal = literalOf(*open, inputs, read(cell))) {
      dropPending(cell);
      cell.buffer = std::move(*literal);
    }
  }
  if (cell.writer == this)
    splitToRead(reason);
  compute(cell, reason);
  if (tape)
    tape->noteHostRead(cell, reason);
  if (cell.recording == number || !settings().capturesConstants)
    noteDependence(reason);
  else
    constantsRead.try_emplace(&cell, ConstantRead{{currentSite(), reason}, cell.hasOwnName ? cell.name : ""});
}

void Recorder::beforeLending(Cell &cell, const char *reason) {
  if (cell.writer != this) // Otherwise the split is noted.
    history->note(currentSite()->str() + ": " + reason);
  hostRead(cell, reason);
  if (inputOf.contains(&cell) || (cell.isPinned && overlapsAnotherInput(cell)))
    split(reason);
}

void Recorder::splitToRead(const char *reason) {
  if (settings().forbidsReads && exclusions == 0)
    throw TraceError(std::string(reason) + ", but symbolic=True forbids reading a computed value; use F.where, " +
                     "F.cond or F.while_loop, or move this into `with exclude_from_trace():`");
  split(reason);
}

void Recorder::split(const char *reason) {
  waitUntilIdle();
  if (isFlushing) { // Its thread was lost in a fork. Cells keep what their memory holds.
    for (Cell *cell : pending)
      if (cell)
        dropPending(*cell);
    return;
  }
  if (!open->openRegions.empty())
    throw TraceError(
        std::string(reason) +
        ", but the functions of cond, while_loop and scan cannot be split: they are recorded before any value exists");
  noteDependence(reason);
  if (flush()->program) {
    ledger.countSplit();
    history->note(currentSite()->str() + ": the graph is split: " + reason);
  }
}

Ref<Segment> Recorder::finish() {
  waitUntilIdle();
  history->latestSize = open->size();
  return flush();
}

void Recorder::giveUpIfWasteful() {
  if (open->mustStayWhole || !open->openRegions.empty() || !composite.empty() || settings().isEager || tape)
    return;
  const char *reason = ledger.findWaste(*open);
  if (!reason)
    return;
  split(reason);
  surrender = {currentSite(), reason};
  makeCurrent(nullptr);
}

/// Only a write in place outlasts a later failure, so a graph that may fail is made for sizes that happen to be equal.
static bool canKeepShape(Trace &trace, const Shape &old, const Shape &wanted) {
  auto areSame = [&](auto view) { return std::ranges::equal(old, wanted, {}, view, view); };
  auto resolve = [&](const Size &size) { return trace.resolve(size); };
  if (!areSame(resolve) && areSame([&](const Size &size) { return trace.valueOf(size); }) && trace.mayFail())
    for (std::size_t axis = 0; axis < old.size(); ++axis)
      trace.decide(Relation::Equal, old[axis], wanted[axis]);
  return areSame(resolve);
}

std::vector<Output> Recorder::collectEffects(Segment &segment) {
  std::vector<Output> outputs;
  int numResults = 0;
  for (Cell *cell : pending) {
    if (!cell)
      continue;
    Effect effect{cell};
    const TensorType &type = open->typeOf(cell->pendingValue);
    bool isInPlace = false;
    if (auto input = inputOf.find(cell); input != inputOf.end()) {
      effect.input = input->second;
      effect.site = writtenAt[cell];
      inputs[effect.input].isWeight = false;
      const TensorType &old = open->typeOf(open->graph.inputs()[effect.input].value);
      isInPlace = old.dtype == type.dtype && cell->buffer.device == open->deviceOf(cell->pendingValue) &&
                  canKeepShape(*open, old.shape, type.shape) &&
                  (cell->isPinned ? !cell->isReadOnly && !cell->buffer.repeatsElements() && !overlapsAnotherInput(*cell)
                                  : cell->buffer.isDense());
    }
    if (!isInPlace)
      effect.result = numResults++;
    outputs.push_back({cell->pendingValue, {}, isInPlace ? std::optional(effect.input) : std::nullopt});

    if (cell->recording == number)
      cell->dynamicAxes = symbolicAxesOf(type);
    segment.effects.push_back(std::move(effect));
  }
  return outputs;
}

static Placement placementOf(const Trace &trace, std::span<const Output> outputs) {
  Placement placement{trace.device()};
  for (int result = 0; const Output &output : outputs) {
    if (!output.writesInput && trace.deviceOf(output.value) != trace.device())
      placement.hostResults.push_back(result);
    result += !output.writesInput;
  }
  return placement;
}

Ref<Program> Recorder::programFor(Segment &segment, std::span<const Output> outputs) {
  const Hash traced = segment.trace->hash();
  auto idOf = [&](std::size_t input) {
    Hash id = traced;
    id.add(input);
    return id;
  };
  std::vector<std::uint64_t> words;
  for (std::size_t i = 0; i < segment.inputs.size(); ++i) {
    bool &isWeight = segment.inputs[i].isWeight;
    isWeight = isWeight && (history->restlessInputs.empty() || !history->restlessInputs.contains(idOf(i)));
    words.push_back(isWeight);
  }
  for (const Output &output : outputs)
    words.insert(words.end(), {static_cast<std::uint64_t>(output.value), output.writesInput.value_or(-1) + 1ULL});
  Hash key = traced;
  key.add(words);

  Ref<Program> program = history->find(key);
  if (!program) {
    program = new Program(specialize(*segment.trace, segment.inputs, outputs), settings().compiler,
                          settings().instruments, placementOf(*segment.trace, outputs));
    history->insert(key, program);
    return program;
  }
  bool isSettled = true;
  for (std::size_t i = 0; i < segment.inputs.size(); ++i) {
    if (segment.inputs[i].isWeight && program->isRestless(static_cast<int>(i), segment.inputs[i].cell->buffer)) {
      history->restlessInputs.insert(idOf(i));
      history->note("compiled again: a captured Tensor keeps changing, so it is now an input and not a weight");
      isSettled = false;
    }
  }
  return isSettled ? program : programFor(segment, outputs);
}

void Recorder::run(Segment &segment, std::span<const Output> outputs, std::span<SymbolState *const> measured) {
  refuseIfTooLong(*segment.trace);
  const std::int64_t compiles = history->compiles;
  Stopwatch compiling;
  segment.program = programFor(segment, outputs);
  ledger.compiling += compiling.elapsed();
  if (std::ranges::find(programs, segment.program) == programs.end())
    programs.push_back(segment.program);

  for (const Effect &effect : segment.effects)
    if (effect.result < 0)
      effect.cell->makeWritable();
  Scratch<std::vector<const Buffer *>> buffers;
  for (const TraceInput &input : segment.inputs)
    buffers->push_back(&input.cell->buffer);
  hasNewConstants |= settings().capturesConstants && segment.program->isStale(*buffers);
  Scratch<std::vector<Buffer>> results;
  Stopwatch running;
  try {
    segment.program->run(*buffers, *results);
  } catch (const RuntimeError &failure) {
    if (!settings().isEager)
      salvage(segment, outputs, failure, settings().compiler, tape ? &tape->parts.back() : nullptr);
    throw;
  }
  ledger.running += running.elapsed();

  for (std::size_t i = 0; i < measured.size(); ++i)
    measured[i]->value = (*results)[results->size() - measured.size() + i].firstElement().toInt();
  for (const Effect &effect : segment.effects)
    if (effect.result >= 0)
      effect.cell->assign(std::move((*results)[effect.result]));
  ledger.countTrace(*segment.trace, history->compiles > compiles);
}

Ref<Segment> Recorder::flush() {
  Ref<Segment> segment = new Segment;
  for (ValueId result : tape ? resultsToKeep(*open) : std::vector<ValueId>())
    tape->parts.back().inputs[result] = define(result);
  std::vector<Output> outputs = collectEffects(*segment);
  // Whoever else holds the trace has a size in terms of its symbols, and will need their values.
  std::vector<SymbolState *> measured;
  for (SymbolState &symbol : open->symbols) {
    if (symbol.origin == SymbolOrigin::Data && symbol.source && open->useCount() > 1) {
      outputs.push_back({*symbol.source});
      measured.push_back(&symbol);
    }
  }
  if (tape)
    tape->close(inputs, pending);
  segment->trace = open;
  segment->inputs = std::exchange(inputs, {});

  auto settle = [&] {
    for (const Effect &effect : segment->effects)
      effect.cell->writer = nullptr;
    pending.clear();
    beginTrace();
    isFlushing = false;
    flushingHere.pop_back();
  };
  flushingHere.push_back(this);
  isFlushing = true;
  currentEpoch = ++recordingClock;
  try {
    if (!outputs.empty() || open->mayFail())
      run(*segment, outputs, measured);
  } catch (...) {
    settle();
    throw;
  }
  settle();
  return segment;
}

} // namespace tj::frontend
