#include "frontend/python/Function.h"

#include "frontend/core/Scratch.h"
#include "frontend/python/Call.h"
#include "ops/Error.h"

#include <structmember.h>

namespace tj::frontend {
namespace {

constexpr std::size_t kMaxReplays = 64;

struct FunctionObject {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject *attributes;
  PyObject *weakReferences;
  FunctionState *state;
};

PyTypeObject *functionType;

FunctionObject &asFunction(py::handle object) { return *reinterpret_cast<FunctionObject *>(object.ptr()); }

py::object callBody(const FunctionState &state, Objects arguments, PyObject *keywordNames) {
  if (!state.body)
    throw Error(ErrorKind::Type, "this Function has no body");
  std::size_t positional = arguments.size() - (keywordNames ? itemsOf(keywordNames).size() : 0);
  return steal(PyObject_Vectorcall(py::object(state.body).ptr(), arguments.data(), positional, keywordNames));
}

/// Inside a trace, a function is just its body.
py::object callInline(const Ref<Recorder> &recorder, const FunctionState &state, Objects arguments,
                      PyObject *keywordNames) {
  if (state.name.empty() || !recorder->composite.empty())
    return callBody(state, arguments, keywordNames);
  recorder->composite = state.name;
  recorder->mark(Mark::Kind::Composite, recorder->trace().size(), state.name);
  auto leave = [](Recorder *named) {
    named->composite = {};
    named->mark(Mark::Kind::Composite, named->trace().size(), {});
  };
  const std::unique_ptr<Recorder, decltype(leave)> scope(recorder.get());
  return callBody(state, arguments, keywordNames);
}

py::object replayAny(FunctionState &state, const Signature &signature) {
  for (std::size_t i = 0; i < state.replays.size(); ++i) {
    Ref<Replay> replay = state.replays[i];
    py::object result = replay->tryRun(signature);
    if (!result)
      continue;
    state.latest = replay->record;
    if (i > 0 && i < state.replays.size())
      std::swap(state.replays[i], state.replays[i / 2]);
    return result;
  }
  return {};
}

/// Calls the plain function, to time it or because it has won.
py::object callInNumPy(py::handle function, Race &race, Objects arguments, PyObject *keywordNames) {
  const FunctionState &state = *asFunction(function).state;
  if (race.isLost()) {
    if (!std::exchange(race.isAnnounced, true))
      function.attr("_note_loss")(race.reason());
    return callBody(state, arguments, keywordNames);
  }
  // A traced call issues no floating-point warning, so a call that may be followed by more of them should not.
  py::object quiet = py::module_::import("numpy").attr("errstate")(py::arg("all") = "ignore");
  quiet.attr("__enter__")();
  auto restore = [](py::object *context) { context->attr("__exit__")(); };
  const std::unique_ptr<py::object, decltype(restore)> scope(&quiet);
  Stopwatch stopwatch;
  py::object result = callBody(state, arguments, keywordNames);
  race.addPlain(stopwatch.elapsed());
  return result;
}

py::object recordEagerly(FunctionState &state, const py::tuple &arguments, const py::dict &keywords) {
  Call call(&state, arguments, keywords);
  py::object result;
  try {
    auto [ownArguments, ownKeywords] = call.start({}, {}, false);
    result = steal(PyObject_Call(state.body.ptr(), ownArguments.ptr(), ownKeywords.ptr()));
  } catch (...) {
    call.fail();
    throw;
  }
  result = call.finish(result);
  auto isImmutable = [](PyObject *object) {
    return PyType_Check(object) || PyArray_DescrCheck(object) || py::hasattr(object, "_is_opaque");
  };
  if (call.obstacle().empty() && !call.hasEscapedValue() && std::ranges::all_of(call.signature().objects, isImmutable))
    call.keep(py::none());
  return result;
}

PyObject *vectorcall(PyObject *self, PyObject *const *arguments, std::size_t flags, PyObject *keywordNames) {
  std::size_t count = PyVectorcall_NARGS(flags) + (keywordNames ? PyTuple_GET_SIZE(keywordNames) : 0);
  return guarded([&] { return callFunction(self, {arguments, count}, keywordNames); });
}

PyObject *create(PyTypeObject *type, PyObject * /*arguments*/, PyObject * /*keywords*/) {
  if (type->tp_call == PyVectorcall_Call) // Before Python 3.12, a subclass does not inherit this.
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  PyObject *self = type->tp_alloc(type, 0);
  if (self) {
    asFunction(self).vectorcall = vectorcall;
    asFunction(self).state = new FunctionState;
    asFunction(self).state->retain();
  }
  return self;
}

int traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(asFunction(self).attributes);
  const FunctionState *state = asFunction(self).state;
  if (!state)
    return 0;
  Py_VISIT(state->body.ptr());
  for (const Ref<Replay> &replay : state->replays)
    if (int status = replay->traverse(visit, arg))
      return status;
  return 0;
}

int clear(PyObject *self) {
  Py_CLEAR(asFunction(self).attributes);
  FunctionState &state = *asFunction(self).state;
  std::exchange(state.replays, {});
  std::exchange(state.body, {});
  return 0;
}

void destroy(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  clear(self);
  asFunction(self).state->release();
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject *bind(PyObject *self, PyObject *instance, PyObject * /*type*/) {
  // It binds if its body would: a function does, and a ufunc or a bound method does not.
  PyObject *body = asFunction(self).state->body.ptr();
  bool binds = body && Py_TYPE(body)->tp_descr_get && !PyMethod_Check(body) && !Py_IS_TYPE(body, &PyStaticMethod_Type);
  return binds && instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

bool takesSelf(py::handle body) {
  py::object names = py::getattr(py::getattr(body, "__code__", py::none()), "co_varnames", py::tuple());
  return !PyMethod_Check(body.ptr()) && py::len(names) > 0 && py::str("self").equal(py::object(names[py::int_(0)]));
}

void configure(py::handle function, py::object body, int optLevel, bool strictMath, std::optional<bool> symbolicShape,
               bool symbolic, bool captureAsConst, bool check, bool profiling, bool recomputes) {
  FunctionState &state = stateOf(function);
  state.body = std::move(body);
  state.history->settings = {
      .compiler = {optLevel, strictMath},
      .instruments = {check, profiling},
      .shapes = !symbolicShape   ? ShapePolicy::Changed
                : *symbolicShape ? ShapePolicy::All
                                 : ShapePolicy::Static,
      .forbidsReads = symbolic,
      .capturesConstants = captureAsConst,
      .takesSelf = takesSelf(state.body),
      .recomputes = recomputes,
  };
}

PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(FunctionObject, vectorcall), READONLY, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(FunctionObject, attributes), READONLY, nullptr},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(FunctionObject, weakReferences), READONLY, nullptr},
    {},
};

PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}, {}};

} // namespace

void FunctionState::remember(Ref<Replay> replay) {
  std::vector<Ref<Replay>> kept{std::move(replay)};
  for (Ref<Replay> &old : std::vector(replays))
    if (kept.size() < kMaxReplays && !(old->guards && py::bool_(old->guards.attr("expired"))))
      kept.push_back(std::move(old));
  replays.swap(kept);
}

Ref<Race> FunctionState::raceFor(const Signature &signature) const {
  if (races.empty())
    return nullptr;
  auto entry = races.find(signature.hash());
  return entry == races.end() ? nullptr : entry->second;
}

FunctionState &stateOf(py::handle function) {
  if (!PyObject_TypeCheck(function.ptr(), functionType))
    throw Error(ErrorKind::Type, "expected a traced function");
  return *asFunction(function).state;
}

Ref<CallRecord> latestCall(py::handle function) {
  Ref<CallRecord> record = stateOf(function).latest;
  if (!record)
    throw TraceError("the function has no graph yet: call it first");
  return record;
}

py::object makeEagerFunction(py::object body, std::string name) {
  py::object function = steal(create(functionType, nullptr, nullptr));
  FunctionState &state = stateOf(function);
  state.body = std::move(body);
  state.name = std::move(name);
  state.history->settings.shapes = ShapePolicy::All;
  state.history->settings.isEager = true;
  return function;
}

py::object callFunction(py::handle function, Objects arguments, PyObject *keywordNames) {
  FunctionState &state = *asFunction(function).state;
  if (Recorder *recorder = Recorder::current())
    return callInline(recorder, state, arguments, keywordNames);
  if (state.isPlain || !state.body)
    return callBody(state, arguments, keywordNames);

  const bool isEager = state.history->settings.isEager;
  {
    Scratch<Signature> signature;
    signature->describe(arguments, keywordNames, state.history->settings);
    if (signature->hasNdarray && !isEager && numPyTrapsErrors())
      return callBody(state, arguments, keywordNames);
    Ref<Race> race = state.raceFor(*signature);
    if (race && race->isNumPysTurn())
      return callInNumPy(function, *race, arguments, keywordNames);
    std::optional<Stopwatch> stopwatch = race && race->isOpen() ? std::optional(Stopwatch()) : std::nullopt;
    if (py::object result = replayAny(state, *signature)) {
      if (stopwatch)
        race->addTraced(stopwatch->elapsed());
      return result;
    }
  }

  Objects names = keywordNames ? itemsOf(keywordNames) : Objects();
  py::tuple positional = tupleOf(arguments.first(arguments.size() - names.size()));
  py::dict keywords;
  for (std::size_t i = 0; i < names.size(); ++i)
    keywords[names[i]] = py::handle(arguments[positional.size() + i]);
  return isEager ? recordEagerly(state, positional, keywords) : function.attr("_run_body")(positional, keywords);
}

void addFunctionType(py::module_ &module) {
  functionType = addType(module, "tracejit._core.Function", sizeof(FunctionObject),
                         {slot(Py_tp_new, create), slot(Py_tp_dealloc, destroy), slot(Py_tp_traverse, traverse),
                          slot(Py_tp_clear, clear), slot(Py_tp_call, PyVectorcall_Call), slot(Py_tp_descr_get, bind),
                          slot(Py_tp_members, members), slot(Py_tp_getset, properties)},
                         Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR);
  module.def("eager_function", makeEagerFunction);
  module.def("configure", configure);
  module.def("run_plain", [](py::handle function) { stateOf(function).isPlain = true; });
  addCallClass(module);
}

} // namespace tj::frontend
