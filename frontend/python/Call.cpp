#include "frontend/python/Call.h"

#include "frontend/core/Divergence.h"
#include "frontend/python/Reach.h"
#include "frontend/python/Records.h"
#include "frontend/python/Results.h"
#include "ops/Error.h"

#include <bit>
#include <map>
#include <ranges>

namespace tj::frontend {

static constexpr std::size_t kMaxLayouts = 256, kMaxRaces = 256, kMaxArraysNamed = 8;

/// A first call is often a small one, so it says little about the sizes to come.
static std::int64_t tunedSize(std::int64_t size) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(size, 16))));
}

static std::uint64_t hashOf(const auto &words) {
  Hash hash;
  hash.add(std::string_view(reinterpret_cast<const char *>(words.data()), words.size() * sizeof(words[0])));
  return hash.low;
}

/// A list's items, or the keys and then the values of a dict or a record.
static py::object contentsOf(py::handle container) {
  if (isRecord(container))
    return contentsOf(fieldsOf(container));
  py::object contents = steal(PySequence_List(container.ptr()));
  if (PyDict_Check(container.ptr()))
    contents.attr("extend")(steal(PyDict_Values(container.ptr())));
  return contents;
}

Call::Call(Ref<FunctionState> function, py::tuple arguments, py::dict keywords)
    : function(std::move(function)), arguments(std::move(arguments)), keywords(std::move(keywords)) {
  describe(described);
  for (const std::vector<PyObject *> &objects : {described.objects, described.arrayObjects})
    for (PyObject *object : objects)
      leaves.push_back(borrow(object));
  noteLayout();
}

void Call::describe(Signature &signature) const {
  std::vector<PyObject *> all(itemsOf(arguments).begin(), itemsOf(arguments).end()), names;
  for (auto [name, value] : keywords) {
    names.push_back(name.ptr());
    all.push_back(value.ptr());
  }
  signature.describe(all, tupleOf(names).ptr(), function->history->settings);
}

void Call::noteLayout() {
  const Settings &settings = function->history->settings;
  const std::vector<std::int64_t> &now = described.layout;
  if (settings.isEager) {
    for (std::int64_t size : now)
      typical.push_back(size == 1 ? 0 : typicalSize(size));
    return;
  }
  if (function->layouts.size() > kMaxLayouts)
    function->layouts.clear();
  Hash key;
  key.add(described.structure);
  auto [entry, isNew] = function->layouts.try_emplace(key, now, std::vector<std::int64_t>(now.size()));
  FunctionState::Layout &layout = entry->second;
  if (isNew) {
    whatIsNew = "the arguments have a new structure, type, layout or flag";
    for (const ArrayArgument &array : described.arrays | std::views::take(kMaxArraysNamed))
      whatIsNew += (&array == described.arrays.data() ? "; the arrays are " : ", ") + array.buffer().type().str() +
                   (array.isDense ? "" : " with strides");
  }
  for (std::size_t i = 0; i < now.size(); ++i) {
    if (layout.typical[i] != 0 || (now[i] == layout.first[i] && settings.shapes != ShapePolicy::All))
      continue;
    if (!isNew)
      whatIsNew = "a size or stride changed from " + std::to_string(layout.first[i]) + " to " + std::to_string(now[i]);
    if (settings.shapes != ShapePolicy::Static)
      layout.typical[i] = tunedSize(std::max(now[i], layout.first[i]));
  }
  typical = layout.typical;
}

std::uint64_t Call::variant() const {
  bool isStatic = function->history->settings.shapes == ShapePolicy::Static;
  return hashOf(std::array{hashOf(described.structure), isStatic ? hashOf(described.layout) : 0});
}

std::uint64_t Call::kind() const { return hashOf(std::array{variant(), hashOf(described.scalars)}); }

namespace {

/// Gives the sizes of the arguments their symbols.
class SizeNamer {
public:
  SizeNamer(Trace &trace, const std::vector<NamedAxis> &axes) : trace(trace), axes(axes) {}

  Size sizeOf(PyObject *array, int axis, std::int64_t size, std::int64_t typical) {
    for (const auto &[object, namedAxis, name, least, usual, greatest] : axes)
      if (object.ptr() == array && namedAxis == axis)
        return named(size, {name, least, greatest, usual});
    if (typical == 0)
      return size;
    return trace.addSymbol(Symbol::Kind::Extent, SymbolOrigin::Layout, size, {.typical = typical});
  }

private:
  Size named(std::int64_t size, const SymbolInfo &info) {
    std::string problem = "the axis '" + info.name + "' has size " + std::to_string(size);
    auto [entry, isNew] = byName.try_emplace(info.name);
    if (isNew)
      entry->second = trace.addSymbol(Symbol::Kind::Extent, SymbolOrigin::Layout, size, info);
    else if (std::int64_t first = trace.valueOf(entry->second).value_or(size); first != size)
      throw Error(ErrorKind::Value, problem + " in one place and " + std::to_string(first) + " in another");
    if (!trace.decide(Relation::LessEqual, info.min, entry->second))
      throw Error(ErrorKind::Value, problem + ", but its least is " + std::to_string(info.min));
    if (info.max != SymbolInfo().max && !trace.decide(Relation::LessEqual, entry->second, info.max))
      throw Error(ErrorKind::Value, problem + ", but its greatest is " + std::to_string(info.max));
    return entry->second;
  }

  Trace &trace;
  const std::vector<NamedAxis> &axes;
  std::map<std::string, Size> byName;
};

} // namespace

void Call::addArguments(const std::vector<NamedAxis> &axes) {
  Trace &trace = recorder->trace();
  SizeNamer namer(trace, axes);
  std::vector<bool> isBound;
  auto addPattern = [&](const Size &size) {
    std::optional<Symbol> symbol = size.asSymbol();
    isBound.resize(trace.symbols.size());
    patterns.push_back({size.constant(), symbol ? symbol->index : -1, symbol && !isBound[symbol->index]});
    if (symbol)
      isBound[symbol->index] = true;
    return size;
  };

  for (int index = 0; index < static_cast<int>(described.arrays.size()); ++index) {
    const ArrayArgument &array = described.arrays[index];
    Ref<Cell> cell = array.cell;
    if (!cell) {
      cell = new Cell(array.ndarray);
      cell->buffer.storage = storageOwnedBy(described.arrayObjects[index]);
      cell->isPinned = true;
      cell->isReadOnly = !PyArray_ISWRITEABLE(asNdarray(described.arrayObjects[index]));
    }
    TensorType type{cell->buffer.dtype, {}};
    for (int axis = 0; axis < cell->buffer.rank(); ++axis)
      type.shape.push_back(
          addPattern(namer.sizeOf(array.given, axis, cell->buffer.shape[axis], typical[patterns.size()])));
    InputInfo info;
    for (int axis = 0; !array.isDense && axis < type.rank(); ++axis) {
      std::int64_t stride = described.layout[patterns.size()];
      bool isSymbol = stride != 0 && stride != 1 && (typical[patterns.size()] != 0 || !isStatic(type.shape));
      info.strides.push_back(
          addPattern(isSymbol ? trace.addSymbol(Symbol::Kind::Integer, SymbolOrigin::Layout, stride) : stride));
    }
    recorder->addArgument(*cell, index, std::move(type), std::move(info));
    cells.push_back(std::move(cell));
  }
}

py::object Call::substitute(py::handle object, int depth) {
  PyObject *raw = object.ptr();
  if (auto array = std::ranges::find(described.arrays, raw, &ArrayArgument::given); array != described.arrays.end()) {
    std::size_t index = array - described.arrays.begin();
    if (!standIns[index])
      standIns[index] = array->cell ? borrow(raw) : makeStandIn({cells[index]});
    return standIns[index];
  }
  bool isTuple = PyTuple_CheckExact(raw) || isNamedTuple(raw);
  bool isRecord = std::ranges::find(described.records, raw) != described.records.end();
  // A copy of a container would not see what the body does to it by its other name.
  if (depth >= kMaxNesting || (!isTuple && reachable.contains(raw)) ||
      (!isTuple && !isRecord && !PyList_CheckExact(raw) && !PyDict_CheckExact(raw)))
    return borrow(raw);
  for (const auto &[copy, original] : containers)
    if (original.is(object))
      return copy;

  auto substituteAll = [&](py::handle values, py::list &items) {
    for (PyObject *item : itemsOf(values))
      items.append(substitute(item, depth + 1));
    return !std::ranges::equal(itemsOf(items), itemsOf(values));
  };
  py::list items;
  if (isTuple)
    return substituteAll(object, items) ? retypeTuple(py::tuple(items), Py_TYPE(raw)) : borrow(raw);

  // A container may lead back to itself, so its copy comes first.
  py::object copy = !described.hasNdarray    ? borrow(raw)
                    : isRecord               ? makeInstance(py::type::handle_of(object), {})
                    : PyDict_CheckExact(raw) ? py::dict()
                                             : py::object(items);
  const std::size_t place = containers.size();
  containers.emplace_back(copy, borrow(raw));
  initialContents.emplace_back();
  if (isRecord && described.hasNdarray) {
    py::dict fields = fieldsOf(object);
    for (auto [name, value] : fields)
      fields[name] = substitute(value, depth + 1);
    setFields(copy, fields);
  } else if (isRecord || !substituteAll(PyDict_CheckExact(raw) ? steal(PyDict_Values(raw)) : borrow(raw), items)) {
    return containers[place].first = borrow(raw);
  } else if (PyDict_CheckExact(raw)) {
    for (std::size_t i = 0; py::handle key : object)
      copy[key] = items[i++];
  }
  initialContents[place] = contentsOf(copy);
  return copy;
}

std::pair<py::tuple, py::dict> Call::start(const std::vector<NamedAxis> &axes, std::vector<std::string> argumentNames,
                                           bool isTrusted) {
  recorder = new Recorder(function->history);
  recorder->variant = variant() + (function->history->hasLongLoop ? hashOf(described.layout) : 0);
  if (recorder->followsSites)
    recorder->noteCaller();
  recorder->keepsSnapshots = isTrusted;
  record = new CallRecord;
  record->argumentNames = std::move(argumentNames);
  if (described.repeatsArray)
    record->fileObstacle = "one array was passed for two arguments";

  standIns.resize(described.arrays.size());
  auto isPinned = [](const ArrayArgument &array) { return !array.cell || array.cell->isPinned; };
  if (!recorder->settings().isEager && (isTrusted || std::ranges::any_of(described.arrays, isPinned))) {
    Reach reach = findReach(function->body, described.objects);
    recorder->reachable = std::move(reach.memory);
    for (int index = 0; PyObject *array : described.arrayObjects) {
      if (isTensor(array) && reach.objects.contains(array))
        identities.emplace_back(index, borrow(array));
      // No stand-in has its array's identity.
      if (!isTensor(array) && (reach.callsId || (reach.testsIdentity && reach.objects.contains(array)))) {
        standIns[index] = borrow(described.arrays[index].given);
        record->fileObstacle = whyNotRepeatable = "its code may test an ndarray argument by `is` or `id`";
        function->history->note("an argument is left to NumPy: " + whyNotRepeatable);
      }
      ++index;
    }
    reachable = std::move(reach.objects);
  }
  addArguments(axes);

  py::tuple ownArguments(arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i)
    ownArguments[i] = substitute(arguments[i], 0);
  py::dict ownKeywords;
  for (auto [name, value] : keywords)
    ownKeywords[name] = substitute(value, 0);
  standIns.clear();
  hasStarted = true;
  Recorder::makeCurrent(recorder.get());
  return {ownArguments, ownKeywords};
}

void Call::stopRecording() {
  if (recorder && Recorder::current() == recorder.get())
    Recorder::makeCurrent(nullptr);
}

py::object Call::conclude(py::handle result) {
  stopRecording();
  recorder->tape = nullptr;
  Ref<Segment> segment = recorder->finish();
  Delivery delivery(*recorder, *segment, described, cells, containers);
  for (std::size_t i = 0; i < containers.size(); ++i) {
    const auto &[copy, original] = containers[i];
    if (!initialContents[i] || std::ranges::equal(itemsOf(initialContents[i]), itemsOf(contentsOf(copy))))
      continue;
    ResultPlan unused;
    delivery.deliverItems(copy, unused);
    if (isRecord(copy)) {
      setFields(original, fieldsOf(copy));
      continue;
    }
    original.attr("clear")();
    original.attr(PyList_Check(copy.ptr()) ? "extend" : "update")(copy);
  }
  py::object delivered = delivery.deliver(result, plan);
  escaped = delivery.hasEscapedValue();
  if (whyNotRepeatable.empty())
    whyNotRepeatable = delivery.obstacle;

  record->programs = recorder->programs;
  record->dependence = recorder->dependence;
  if (record->dependence) {
    whyNotRepeatable = "at " + record->dependence->str();
  } else {
    record->constantsRead = std::move(recorder->constantsRead);
    if (!record->constantsRead.empty())
      whyNotRepeatable = "it reads the value of a captured Tensor";
    for (Effect &effect : segment->effects)
      effect.cell = nullptr;
    for (TraceInput &input : segment->inputs)
      if (input.role == InputRole::Argument)
        input.cell = nullptr;
    record->segment = segment;
  }
  return delivered;
}

py::object Call::finish(const py::object &result) {
  if (recorder->tape) {
    fail();
    throw TraceError("gradients are still being recorded when a traced function returns; call backward or release in "
                     "it, or begin to record outside it");
  }
  if (Recorder::current() == recorder.get()) {
    auto stop = [](Call *call) { call->stopRecording(); };
    const std::unique_ptr<Call, decltype(stop)> scope(this);
    recorder->followsSites = false; // The graph must not depend on who called.
    detachViews(*recorder, result);
    if (recorder->settings().capturesConstants)
      listResultsForFile(*recorder, result, *record);
  }
  py::object delivered = conclude(result);
  duration = stopwatch.elapsed() - recorder->ledger.compiling;
  forEachLeaf(delivered, [&](py::handle leaf) { recorder->ledger.isNumPyOnly &= !isTensor(leaf); });
  previous = std::exchange(function->latest, record);
  if (described.hasMutableContainer && whyNotRepeatable.empty()) {
    Signature after;
    describe(after);
    if (after.structure != described.structure || after.scalars != described.scalars ||
        after.objects != described.objects || after.arrayObjects != described.arrayObjects)
      whyNotRepeatable = "it changes a container that it was given, or a Tensor's attributes";
  }
  return delivered;
}

void Call::fail() {
  stopRecording();
  if (hasStarted)
    conclude(py::none());
}

std::uint64_t Call::outcome() const {
  Hash hash = record->segment->trace->hash();
  for (const TraceInput &input : record->segment->inputs)
    if (input.role == InputRole::Number)
      hash.add(input.cell->buffer.firstElement().bits);
  hash.add(record->segment->effects.size());
  return hash.low;
}

std::string Call::divergence() const {
  if (previous)
    for (std::size_t i = 0; i < std::min(previous->programs.size(), record->programs.size()); ++i)
      if (previous->programs[i] != record->programs[i])
        return describeDivergence(previous->programs[i]->graph(), record->programs[i]->graph());
  return "it needs more graphs than the call before";
}

void Call::keep(py::handle guards) {
  assert(whyNotRepeatable.empty());
  Ref<Replay> replay = new Replay(described, patterns, record, plan);
  replay->identities = identities;
  replay->hasConstants = recorder->settings().capturesConstants;
  if (!guards.is_none()) {
    replay->guards = borrow(guards);
  } else {
    for (PyObject *object : described.objects)
      replay->objects.push_back(borrow(object));
    if (!recorder->settings().capturesConstants && !recorder->settings().isEager)
      replay->snapshots = recorder->snapshots;
  }
  function->remember(replay);
}

void Call::race(bool mayBeSkipped) {
  const Ledger &ledger = recorder->ledger;
  Seconds cost = mayBeSkipped ? ledger.running : duration;
  Ref<Race> race = function->raceFor(described);
  if (!race || (race->isOpen() && race->skippable != mayBeSkipped)) {
    if (std::ranges::any_of(described.arrays, &ArrayArgument::cell) || !Race::isInDoubt(ledger, cost, mayBeSkipped))
      return;
    std::string line = record->dependence ? record->dependence->str()
                       : mayBeSkipped     ? ledger.dearestLine() + ": its compiled code is slow"
                                          : ledger.dearestLine() + ": its body must be recorded on each call";
    if (function->races.size() > kMaxRaces)
      function->races.clear();
    race = function->races[described.hash()] = new Race(ledger.numPyTime(), mayBeSkipped, std::move(line));
  }
  race->addTraced(cost);
}

std::optional<std::string> Call::surrender() const {
  return recorder && recorder->surrender ? std::optional(recorder->surrender->str()) : std::nullopt;
}

py::list Call::rivalGuards() const {
  py::list found;
  for (const Ref<Replay> &replay : function->replays)
    if (replay->guards && replay->takes(described))
      found.append(replay->guards);
  return found;
}

void addCallClass(py::module_ &module) {
  py::class_<Call>(module, "Call")
      .def(py::init([](py::handle function, py::tuple arguments, py::dict keywords) {
        return std::make_unique<Call>(&stateOf(function), std::move(arguments), std::move(keywords));
      }))
      .def("start", &Call::start)
      .def("finish", [](Call &call, const py::list &box) { return call.finish(box.attr("pop")()); })
      .def("fail", &Call::fail)
      .def("keep", &Call::keep)
      .def("race", &Call::race)
      .def("kind", &Call::kind)
      .def("outcome", &Call::outcome)
      .def("divergence", &Call::divergence)
      .def("rival_guards", &Call::rivalGuards)
      .def_property_readonly("objects", [](const Call &call) { return tupleOf(call.signature().objects); })
      .def_property_readonly("arrays", [](const Call &call) { return tupleOf(call.signature().arrayObjects); })
      .def_property_readonly("obstacle", &Call::obstacle)
      .def_property_readonly("has_escaped_value", &Call::hasEscapedValue)
      .def_property_readonly("has_new_constants", &Call::hasNewConstants)
      .def_property_readonly("novelty", &Call::novelty)
      .def_property_readonly("surrender", &Call::surrender);
}

} // namespace tj::frontend
