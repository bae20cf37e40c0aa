#include "frontend/python/Replay.h"

#include "frontend/core/Scratch.h"
#include "frontend/guards/Guards.h"
#include "frontend/python/Records.h"

namespace tj::frontend {

struct Replay::Run {
  std::vector<std::int64_t> symbols;
  std::vector<const Buffer *> inputs;
  std::vector<Buffer> keys, results;
  /// The object for each result, as one may be returned twice.
  std::vector<py::object> made;

  void clear() {
    inputs.clear();
    keys.clear();
    results.clear();
    made.clear();
  }
  SizeValues sizeValues() const {
    return [this](Symbol symbol) { return symbols[symbol.index]; };
  }
};

Replay::Replay(const Signature &signature, std::vector<LayoutPattern> layout, Ref<CallRecord> callRecord,
               ResultPlan result)
    : record(std::move(callRecord)), structure(signature.structure), scalars(signature.scalars),
      layout(std::move(layout)), result(std::move(result)) {
  const Segment &segment = *record->segment;
  for (const SymbolState &symbol : segment.trace->symbols)
    symbolValues.push_back(symbol.value.value_or(0));
  for (int i = 0; i < static_cast<int>(segment.inputs.size()); ++i) {
    if (segment.inputs[i].argument >= 0)
      endOfArguments = i + 1;
    if (segment.inputs[i].role == InputRole::Key)
      keys.push_back(i);
    if (segment.inputs[i].role != InputRole::Captured)
      continue;
    const Cell &cell = *segment.inputs[i].cell;
    const Node &input = segment.trace->graph.nodes()[segment.trace->graph.inputs()[i].value];
    Buffer seen; // The call may have changed the cell, so this is taken from the graph.
    seen.dtype = input.type.dtype;
    seen.device = segment.trace->deviceOf(segment.trace->graph.inputs()[i].value);
    for (const Size &size : input.type.shape)
      seen.shape.push(segment.trace->valueOf(size).value_or(0));
    for (const Size &stride : segment.trace->graph.inputs()[i].info.strides)
      seen.strides.push(segment.trace->valueOf(stride).value_or(0));
    captured.push_back({i, seen, cell.isPinned});
  }
  for (const Effect &effect : segment.effects)
    if (effect.input >= 0)
      writes.push_back(effect);
}

static int traversePlan(const ResultPlan &plan, visitproc visit, void *arg) {
  Py_VISIT(plan.object.ptr());
  for (const ResultPlan &item : plan.items)
    if (int status = traversePlan(item, visit, arg))
      return status;
  return 0;
}

int Replay::traverse(visitproc visit, void *arg) const {
  Py_VISIT(guards.ptr());
  for (const py::object &object : objects)
    Py_VISIT(object.ptr());
  for (const auto &[index, object] : identities)
    Py_VISIT(object.ptr());
  return traversePlan(result, visit, arg);
}

/// Nearly all sizes are linear, and need none of the general machinery.
static std::int64_t evaluate(const Size &size, std::span<const std::int64_t> symbols) {
  std::int64_t value = size.constant();
  for (const Term &term : size.terms()) {
    if (term.factors.size() != 1 || term.factors[0].kind != Factor::Kind::Symbol)
      return size.evaluate([&](Symbol symbol) { return symbols[symbol.index]; });
    value += term.coefficient * symbols[term.factors[0].symbol.index];
  }
  return value;
}

bool Replay::bindSizes(const Signature &signature, std::vector<std::int64_t> &values) const {
  if (structure != signature.structure || scalars != signature.scalars)
    return false;
  values.assign(symbolValues.begin(), symbolValues.end());
  for (std::size_t i = 0; i < layout.size(); ++i) {
    const LayoutPattern &pattern = layout[i];
    if (pattern.isFirstUse)
      values[pattern.symbol] = signature.layout[i];
    else if (signature.layout[i] != (pattern.symbol < 0 ? pattern.value : values[pattern.symbol]))
      return false;
  }
  return std::ranges::all_of(record->segment->trace->conditions, [&](const Condition &condition) {
    return condition.position ||
           holds(condition.relation, evaluate(condition.lhs, values), evaluate(condition.rhs, values));
  });
}

bool Replay::takes(const Signature &signature) const {
  std::vector<std::int64_t> values;
  return bindSizes(signature, values);
}

bool Replay::holdsFor(const Signature &signature) const {
  if (guards ? !guards::hold(guards.ptr(), signature.objects, signature.arrayObjects)
             : !std::ranges::equal(objects, signature.objects, {}, [](const py::object &kept) { return kept.ptr(); }))
    return false;
  for (const auto &[index, object] : identities)
    if (signature.arrayObjects[index] != object.ptr())
      return false;
  for (const auto &[array, copy] : snapshots)
    if (!copy->buffer.hasContentsOf(array))
      return false;

  const Segment &segment = *record->segment;
  return std::ranges::all_of(captured, [&](const CapturedTensor &tensor) {
    const TraceInput &input = segment.inputs[tensor.input];
    const Buffer &now = input.cell->buffer;
    return !input.cell->writer && input.cell->isPinned == tensor.isPinned && now.dtype == tensor.layout.dtype &&
           now.device == tensor.layout.device && now.shape == tensor.layout.shape &&
           (tensor.layout.strides.size() == 0 ? now.isDense() : now.strides == tensor.layout.strides) &&
           !(input.isWeight && segment.program && segment.program->isRestless(tensor.input, now));
  });
}

bool Replay::writesAreSafe(std::span<const Buffer *const> inputs) const {
  for (const Effect &write : writes) {
    const Buffer &written = *inputs[write.input];
    // A training step writes hundreds of captured Tensors. Only an argument can be another name for memory of their
    // own.
    const TraceInput &input = record->segment->inputs[write.input];
    const int suspects =
        input.argument < 0 && !input.cell->isShared() ? endOfArguments : static_cast<int>(inputs.size());
    for (int i = 0; i < suspects; ++i)
      if (i != write.input && written.mayOverlap(*inputs[i]))
        return false;
    for (const auto &[array, copy] : snapshots)
      if (written.mayOverlap(array))
        return false;
  }
  return true;
}

py::object Replay::tryRun(const Signature &signature) {
  Scratch<Run> run;
  if (!bindSizes(signature, run->symbols) || !holdsFor(signature))
    return {};

  const Segment &segment = *record->segment;
  auto cellAt = [&](int index) {
    const TraceInput &input = segment.inputs[index];
    return input.argument < 0 ? input.cell.get() : signature.arrays[input.argument].cell;
  };
  for (const TraceInput &input : segment.inputs)
    run->inputs.push_back(input.argument < 0 ? &input.cell->buffer : &signature.arrays[input.argument].buffer());
  if (hasConstants && segment.program && segment.program->isStale(run->inputs))
    return {};
  for (const Effect &write : writes)
    if (Cell *cell = cellAt(write.input); cell && write.result < 0)
      cell->makeWritable();
  if (!writesAreSafe(run->inputs))
    return {};

  run->keys.reserve(keys.size());
  for (int input : keys)
    run->inputs[input] = &run->keys.emplace_back(segment.inputs[input].generator->draw());
  if (segment.program)
    segment.program->run(run->inputs, run->results);
  for (const Effect &write : writes) {
    if (write.result < 0)
      continue;
    if (Cell *cell = cellAt(write.input))
      cell->assign(run->results[write.result]);
    else
      run->inputs[write.input]->fillFrom(run->results[write.result]);
  }
  run->made.resize(run->results.size());
  return build(result, signature, *run);
}

static py::object makeView(Buffer buffer, const View &view, const SizeValues &values, py::object base) {
  bool isWritable = frontend::isWritable(view) && PyArray_ISWRITEABLE(asNdarray(base));
  const Storage *original = buffer.storage.get();
  applyViewOrCopy(buffer, view, values);
  return buffer.storage.get() == original ? makeNdarray(buffer, std::move(base), isWritable) : makeNdarray(buffer);
}

py::object Replay::build(const ResultPlan &plan, const Signature &signature, Run &run) const {
  using Kind = ResultPlan::Kind;
  auto item = [&](std::size_t i) { return build(plan.items[i], signature, run); };
  auto entries = [&] {
    py::dict dict;
    for (std::size_t i = 0; i < plan.items.size(); i += 2)
      dict[item(i)] = item(i + 1);
    return dict;
  };
  switch (plan.kind) {
  case Kind::Object:
    return plan.object;
  case Kind::Size:
    return py::int_(evaluate(plan.size, run.symbols));
  case Kind::Scalar:
    return makeNumPyScalar(run.results[plan.index]);
  case Kind::Argument: {
    py::object argument = borrow(signature.arrayObjects[plan.index]);
    return plan.view.empty() ? argument
                             : makeView(signature.arrays[plan.index].buffer(), plan.view, run.sizeValues(), argument);
  }
  case Kind::Tensor:
    if (!run.made[plan.index])
      run.made[plan.index] =
          makeTensor(new Cell(std::move(run.results[plan.index])), reinterpret_cast<PyTypeObject *>(plan.object.ptr()));
    if (!plan.items.empty())
      setFields(run.made[plan.index], entries());
    return run.made[plan.index];
  case Kind::Ndarray:
    if (!run.made[plan.index])
      run.made[plan.index] = makeNdarray(run.results[plan.index]);
    return plan.view.empty() ? run.made[plan.index]
                             : makeView(run.results[plan.index], plan.view, run.sizeValues(), run.made[plan.index]);
  case Kind::Tuple: {
    py::tuple tuple(plan.items.size());
    for (std::size_t i = 0; i < plan.items.size(); ++i)
      PyTuple_SET_ITEM(tuple.ptr(), i, item(i).release().ptr());
    return retypeTuple(std::move(tuple), reinterpret_cast<PyTypeObject *>(plan.object.ptr()));
  }
  case Kind::List: {
    py::list list;
    for (std::size_t i = 0; i < plan.items.size(); ++i)
      list.append(item(i));
    return std::move(list);
  }
  case Kind::Dict:
    return entries();
  case Kind::Instance:
    return makeInstance(plan.object, entries());
  }
  return {};
}

} // namespace tj::frontend
