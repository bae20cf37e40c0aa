#include "frontend/python/Results.h"

#include "frontend/python/Operands.h"
#include "frontend/python/Records.h"

namespace tj::frontend {

using Kind = ResultPlan::Kind;

static bool isLeaf(py::handle object) {
  return isStandIn(object) || isSymInt(object) || isTensor(object) || PyArray_Check(object.ptr());
}

static bool isImmutable(PyObject *object) {
  return object == Py_None || object == Py_Ellipsis || PyBool_Check(object) || PyArray_CheckAnyScalarExact(object) ||
         PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyComplex_CheckExact(object) ||
         PyUnicode_CheckExact(object) || PyBytes_CheckExact(object) || PyArray_DescrCheck(object);
}

void forEachLeaf(py::handle object, const std::function<void(py::handle)> &visit, int depth) {
  if (depth >= kMaxNesting || isLeaf(object)) {
    visit(object);
  } else if (PyTuple_Check(object.ptr()) || PyList_Check(object.ptr())) {
    for (PyObject *item : itemsOf(object))
      forEachLeaf(item, visit, depth + 1);
  } else if (PyDict_Check(object.ptr()) || isRecord(object)) {
    for (auto [key, value] : isRecord(object) ? fieldsOf(object) : py::reinterpret_borrow<py::dict>(object))
      forEachLeaf(value, visit, depth + 1);
  } else {
    visit(object);
  }
}

static bool hasSizeFromData(const StandIn &array) {
  bool found = false;
  for (const ViewStep &step : array.view)
    for (const Shape *sizes : {&step.attrs.type.shape, &step.attrs.sizes})
      for (const Size &size : *sizes)
        size.forEachSymbol(
            [&](Symbol symbol) { found |= array.origin->symbols[symbol.index].origin == SymbolOrigin::Data; });
  return found;
}

void detachViews(Recorder &recorder, py::handle result) {
  forEachLeaf(result, [&](py::handle leaf) {
    if (!isStandIn(leaf))
      return;
    StandIn &array = asStandIn(leaf);
    if (array.cell->isPinned && !array.view.empty())
      settleDoubtsOfViews(*array.cell, recorder.trace());
    auto stepsOf = [&](Op op) { return std::ranges::count(array.view, op, &ViewStep::op); };
    bool onlyReorders = stepsOf(Op::Transpose) > 0 && !hasSizeFromData(array) &&
                        stepsOf(Op::Transpose) + stepsOf(Op::Reshape) == std::ssize(array.view);
    if (!array.view.empty() && !onlyReorders && array.cell->writer == &recorder && !array.cell->hasMemory() &&
        array.cell->useCount() == 1 && array.isWritable())
      array = {recorder.record([&] { return recorder.define(array.read(recorder)); })};
  });
}

void listResultsForFile(Recorder &recorder, py::handle result, CallRecord &record) {
  forEachLeaf(result, [&](py::handle leaf) {
    if (leaf.is_none())
      return;
    Operand operand(leaf, Flavor::NumPy);
    int overflow = 0;
    if (PyLong_CheckExact(leaf.ptr()))
      PyLong_AsLongLongAndOverflow(leaf.ptr(), &overflow);
    if (overflow)
      record.fileObstacle = "it returns an int beyond 64 bits, which a file cannot hold";
    else if (operand.kind == Operand::Kind::None)
      record.fileObstacle = std::string("it returns a ") + Py_TYPE(leaf.ptr())->tp_name + ", which a file cannot hold";
    else
      record.results.push_back(recorder.record([&] { return operand.value(recorder, operand.type.dtype); }));
  });
  if (PyDict_Check(result.ptr()) && py::len(result) == record.results.size())
    for (py::handle key : result)
      record.resultKeys.push_back(py::str(key));
}

Delivery::Delivery(const Recorder &recorder, const Segment &segment, const Signature &signature,
                   std::span<const Ref<Cell>> arguments, std::span<const std::pair<py::object, py::object>> originals)
    : recorder(recorder), segment(segment), signature(signature), arguments(arguments), originals(originals) {
  for (const Effect &effect : segment.effects)
    if (effect.input < 0)
      resultOf[effect.cell.get()] = effect.result;
}

std::optional<int> Delivery::argumentOf(const Cell &cell) const {
  auto found = std::ranges::find(arguments, &cell, &Ref<Cell>::get);
  return found == arguments.end() ? std::nullopt : std::optional<int>(found - arguments.begin());
}

void Delivery::planResult(const Cell &cell, ResultPlan &plan) {
  if (auto result = resultOf.find(&cell); result != resultOf.end()) {
    plan.index = result->second;
    delivered.insert(&cell);
  } else {
    obstacle = "it returns an array from another call";
  }
}

void Delivery::planTensor(py::handle tensor, ResultPlan &plan, int depth) {
  const Cell &cell = cellOf(tensor);
  if (std::optional<int> argument = argumentOf(cell)) {
    plan = {Kind::Argument, {}, *argument};
  } else if (resultOf.contains(&cell)) {
    plan = {Kind::Tensor, borrow(reinterpret_cast<PyObject *>(Py_TYPE(tensor.ptr())))};
    planResult(cell, plan);
    if (ownAttributes(tensor))
      deliverItems(tensor, plan, {depth, false, 1});
  } else {
    plan = {Kind::Object, borrow(tensor)};
  }
}

py::object Delivery::deliverStandIn(py::handle object, ResultPlan &plan) {
  StandIn &array = asStandIn(object);
  std::optional<int> argument = argumentOf(*array.cell);
  plan = {argument         ? Kind::Argument
          : array.isScalar ? Kind::Scalar
                           : Kind::Ndarray,
          {},
          argument.value_or(0),
          array.view};
  if (!argument)
    planResult(*array.cell, plan);
  if (hasSizeFromData(array))
    obstacle = "it returns a view whose sizes depend on data";

  auto &[kept, real] = arrays[object.ptr()];
  if (real)
    return real;
  kept = borrow(object);
  Recorder::compute(*array.cell, "another thread uses a value");
  if (!argument || array.cell->recording != recorder.serial())
    return real = array.lend("an array is returned");
  real = borrow(signature.arrayObjects[*argument]);
  return array.view.empty() ? real : real = makeNdarray(array.buffer(), real, array.isWritable());
}

py::object Delivery::deliverTuple(py::handle tuple, ResultPlan &plan, Place place) {
  plan = {Kind::Tuple, borrow(reinterpret_cast<PyObject *>(Py_TYPE(tuple.ptr())))};
  py::tuple items(itemsOf(tuple).size());
  for (std::size_t i = 0; i < items.size(); ++i)
    items[i] = deliver(itemsOf(tuple)[i], plan.items.emplace_back(), {place.depth + 1, place.isShared, 1});
  if (std::ranges::equal(itemsOf(items), itemsOf(tuple)))
    return borrow(tuple);
  return retypeTuple(std::move(items), Py_TYPE(tuple.ptr()));
}

void Delivery::deliverItems(py::handle container, ResultPlan &plan, Place place) {
  Place inside{place.depth + 1, place.isShared, 1};
  if (!containers.insert(container.ptr()).second) {
    obstacle = "it returns one container twice";
  } else if (PyList_Check(container.ptr())) {
    auto list = py::reinterpret_borrow<py::list>(container);
    for (std::size_t i = 0; py::handle item : list)
      list[i++] = deliver(item, plan.items.emplace_back(), inside);
  } else {
    bool isDict = PyDict_Check(container.ptr());
    py::dict dict = isDict ? py::reinterpret_borrow<py::dict>(container) : fieldsOf(container);
    inside.owners += !isDict;
    py::list keys;
    for (auto [key, value] : dict) {
      keys.append(deliver(key, plan.items.emplace_back(), inside));
      if (PyDict_SetItem(dict.ptr(), key.ptr(), deliver(value, plan.items.emplace_back(), inside).ptr()) < 0)
        throw py::error_already_set();
    }
    if (!isDict) {
      setFields(container, dict);
    } else if (PyDict_CheckExact(dict.ptr()) &&
               !std::ranges::equal(itemsOf(keys), itemsOf(steal(PyDict_Keys(dict.ptr()))))) {
      py::object values = steal(PyDict_Values(dict.ptr()));
      dict.clear();
      for (std::size_t i = 0; i < keys.size(); ++i)
        dict[keys[i]] = py::handle(itemsOf(values)[i]);
    }
  }
}

void Delivery::refill(py::handle container, Place place) {
  py::object items = steal(PySequence_List(container.ptr()));
  if (std::ranges::none_of(itemsOf(items), [](PyObject *item) { return isStandIn(item) || isSymInt(item); }))
    return;
  ResultPlan unused;
  py::list real;
  for (PyObject *item : itemsOf(items))
    real.append(deliver(item, unused, {place.depth + 1, true, 1}));
  container.attr("clear")();
  container.attr(PySet_Check(container.ptr()) ? "update" : "extend")(real);
}

void Delivery::deliverContainer(py::handle container, ResultPlan &plan, Place place) {
  PyObject *raw = container.ptr();
  bool isInstance = isRecord(raw) || (!place.isShared && isPlainInstance(raw));
  plan = {PyList_Check(raw) ? Kind::List : isInstance ? Kind::Instance : Kind::Dict, py::type::of(container)};
  if (place.depth < kMaxNesting && (isInstance || PyList_Check(raw) || PyDict_Check(raw)))
    deliverItems(container, plan, place);
  else if (place.depth < kMaxNesting &&
           (PySet_CheckExact(raw) || Py_TYPE(raw)->tp_name == std::string_view("collections.deque")))
    refill(container, place);
  if (place.depth >= kMaxNesting || (!isInstance && !PyList_CheckExact(raw) && !PyDict_CheckExact(raw)))
    obstacle = std::string("it returns a ") + Py_TYPE(raw)->tp_name + " that the graph does not compute";
  else if (place.isShared)
    obstacle = std::string("it returns a ") + Py_TYPE(raw)->tp_name + " that something else refers to";
}

py::object Delivery::deliver(py::handle object, ResultPlan &plan, Place place) {
  PyObject *raw = object.ptr();
  if (isStandIn(raw))
    return deliverStandIn(raw, plan);
  if (isSymInt(raw)) {
    const SymIntObject &size = asSymInt(raw);
    plan = {.kind = Kind::Size, .size = size.size};
    size.size.forEachSymbol([&](Symbol symbol) {
      if (size.origin != segment.trace || size.origin->symbols[symbol.index].origin == SymbolOrigin::Data)
        obstacle = "it returns a size that depends on data";
    });
    return steal(PyNumber_Index(raw));
  }
  if (isSymFloat(raw)) {
    obstacle = "it returns a float that it computes from a symbolic size";
    return object.attr("_value")();
  }
  if (isTensor(raw)) {
    planTensor(raw, plan, place.depth);
    return borrow(raw);
  }
  if (isImmutable(raw)) {
    plan = {Kind::Object, borrow(raw)};
    return plan.object;
  }
  if (PySlice_Check(raw) && place.depth < kMaxNesting) {
    obstacle = "it returns a slice";
    auto part = [&](const char *name) { return deliver(object.attr(name), plan, {place.depth + 1, true, 1}); };
    return steal(PySlice_New(part("start").ptr(), part("stop").ptr(), part("step").ptr()));
  }
  for (const auto &[copy, original] : originals) {
    if (copy.is(object) || original.is(object)) {
      obstacle = "it returns a container that it was given";
      return original;
    }
  }

  place.isShared |= Py_REFCNT(raw) > place.owners;
  if (place.depth < kMaxNesting && (PyTuple_CheckExact(raw) || isNamedTuple(raw)))
    return deliverTuple(raw, plan, place);
  deliverContainer(raw, plan, place);
  return borrow(raw);
}

} // namespace tj::frontend
