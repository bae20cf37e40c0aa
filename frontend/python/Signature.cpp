#include "frontend/python/Signature.h"

#include "frontend/python/Autocast.h"
#include "frontend/python/Records.h"

#include <bit>
#include <cstring>

namespace tj::frontend {
namespace {

enum class Tag : std::uint8_t {
  Tensor,
  Ndarray,
  RepeatedArray,
  RepeatedContainer,
  Tuple,
  Dict,
  Record,
  Attribute,
  Slice,
  Keyword,
  Singleton,
  Int,
  Float,
  Complex,
  Text,
  NumPyScalar,
  Object,
  Device,
  Autocast
};

std::uint64_t tagged(Tag tag, std::uint64_t detail = 0) { return detail << 8 | static_cast<std::uint64_t>(tag); }

std::uint64_t addressOf(const void *pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

void appendText(std::vector<std::uint64_t> &words, PyObject *text) {
  std::size_t bytes = PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text), start = words.size() + 1;
  words.push_back(bytes << 3 | PyUnicode_KIND(text));
  words.resize(start + (bytes + 7) / 8);
  std::memcpy(words.data() + start, PyUnicode_DATA(text), bytes);
}

} // namespace

void Signature::clear() {
  structure.clear();
  scalars.clear();
  layout.clear();
  arrays.clear();
  arrayObjects.clear();
  objects.clear();
  records.clear();
  containers.clear();
  lent.clear();
  hasNdarray = hasMutableContainer = repeatsArray = false;
}

std::uint64_t Signature::hash() const {
  Hash hash;
  hash.add(structure);
  hash.add(scalars);
  hash.add(std::span(reinterpret_cast<const std::uint64_t *>(layout.data()), layout.size()));
  return hash.low;
}

void Signature::describe(Objects arguments, PyObject *keywordNames, const Settings &settings) {
  isEager = settings.isEager;
  if (package.defaultDevice != TJ_HOST && !isEager)
    structure.push_back(tagged(Tag::Device, package.defaultDevice));
  if (const Autocast &autocast = Autocast::current(); autocast != Autocast())
    structure.push_back(tagged(Tag::Autocast, autocast.bits()));
  bool hasSelf = settings.takesSelf && !arguments.empty() && isRecord(arguments[0]);
  if (hasSelf)
    addObject(arguments[0]);
  for (PyObject *argument : arguments.subspan(hasSelf))
    add(argument, 0);
  for (PyObject *name : keywordNames ? itemsOf(keywordNames) : Objects()) {
    structure.push_back(tagged(Tag::Keyword));
    appendText(structure, name);
  }
}

bool Signature::addArray(PyObject *given) {
  if (auto same = std::ranges::find(arrays, given, &ArrayArgument::given); same != arrays.end()) {
    structure.push_back(tagged(Tag::RepeatedArray, same - arrays.begin()));
    return repeatsArray = true;
  }
  PyObject *object = given;
  if (isStandIn(given)) {
    object = lent.emplace_back(asStandIn(given).lend("an array from another call is used")).ptr();
    if (!PyArray_CheckExact(object))
      return addScalar(object);
  }

  ArrayArgument &array = arrays.emplace_back();
  array.given = given;
  std::uint64_t traits = 0;
  if (!PyArray_CheckExact(object)) {
    array.cell = &cellOf(object);
    Recorder::compute(*array.cell, "another thread uses a value");
    traits = array.cell->isPinned | array.cell->isReadOnly << 1;
  } else if (viewNdarray(object, array.ndarray)) {
    traits = PyArray_ISWRITEABLE(asNdarray(object));
    hasNdarray = true;
  } else {
    arrays.pop_back();
    return false;
  }
  arrayObjects.push_back(object);

  const Buffer &buffer = array.buffer();
  array.isDense = buffer.isDense();
  std::uint64_t classes = 0;
  for (std::int64_t size : buffer.shape) {
    layout.push_back(size);
    classes = classes << 2 | (size == 1 ? 0 : typicalSize(size) == typicalSize(2) ? 1 : 2);
  }
  for (int axis = 0; !array.isDense && axis < buffer.rank(); ++axis) {
    std::int64_t stride = layout.emplace_back(buffer.shape[axis] == 1 ? 0 : buffer.strides[axis]);
    traits = traits << 2 | (stride == 0 || stride == 1 ? stride : 2);
  }
  traits = (traits << 1 | array.isDense) << 16 | buffer.rank() << 8 | static_cast<int>(buffer.dtype);
  structure.push_back(tagged(array.cell ? Tag::Tensor : Tag::Ndarray, traits));
  if (array.cell)
    addClassOf(object);
  if (buffer.device != TJ_HOST)
    structure.push_back(tagged(Tag::Device, buffer.device));
  // The order of an ndarray's strides decides that of the results.
  for (int axis = 1; !array.cell && !array.isDense && axis < buffer.rank(); ++axis) {
    std::uint64_t &longer = structure.emplace_back(0);
    for (int earlier = 0; earlier < axis; ++earlier)
      longer = longer << 1 | (std::abs(buffer.strides[earlier]) < std::abs(buffer.strides[axis]));
  }
  if (isEager)
    structure.push_back(classes);
  else if (array.cell)
    addAttributes(object);
  return true;
}

void Signature::addAttributes(PyObject *tensor) {
  hasMutableContainer = true;
  PyObject *attributes = ownAttributes(tensor), *name = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; attributes && PyDict_Next(attributes, &position, &name, &value);) {
    structure.push_back(tagged(Tag::Attribute));
    for (PyObject *part : {name, value})
      if (!addScalar(part))
        addObject(part);
  }
}

void Signature::addObject(PyObject *object) {
  structure.push_back(tagged(Tag::Object));
  objects.push_back(object);
}

/// A class of the user's can change, or die and leave its address to another, so guards must cover it.
void Signature::addClassOf(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  structure.push_back(addressOf(type));
  if (type != package.tensor && type != package.shape && (type->tp_flags & Py_TPFLAGS_HEAPTYPE))
    objects.push_back(reinterpret_cast<PyObject *>(type));
}

static bool holdsArray(PyObject *object, int depth) {
  if (PyArray_CheckExact(object) || isTensor(object) || isStandIn(object))
    return true;
  py::object items = PyTuple_Check(object) || PyList_CheckExact(object) ? borrow(object)
                     : PyDict_CheckExact(object)                        ? steal(PyDict_Values(object))
                     : isRecord(object)                                 ? steal(PyDict_Values(fieldsOf(object).ptr()))
                                                                        : py::object();
  // Records often point at each other, so only a few levels are searched.
  constexpr int kMaxDepth = 4;
  return items && depth < kMaxDepth &&
         std::ranges::any_of(itemsOf(items), [&](PyObject *item) { return holdsArray(item, depth + 1); });
}

/// True if the container has been described already. A body can tell that two of its arguments are one.
bool Signature::addRepeat(PyObject *container) {
  hasMutableContainer = true;
  auto same = std::ranges::find(containers, container);
  if (same == containers.end()) {
    containers.push_back(container);
    return false;
  }
  structure.push_back(tagged(Tag::RepeatedContainer, same - containers.begin()));
  return true;
}

bool Signature::addRecord(PyObject *record, int depth) {
  if (isEager || !holdsArray(record, 0))
    return false;
  if (addRepeat(record))
    return true;
  records.push_back(record);
  structure.push_back(tagged(Tag::Record));
  addClassOf(record);
  add(lent.emplace_back(fieldsOf(record)).ptr(), depth);
  return true;
}

bool Signature::addScalar(PyObject *object) {
  if (object == Py_None || object == Py_Ellipsis || PyBool_Check(object)) {
    structure.push_back(tagged(Tag::Singleton, addressOf(object)));
  } else if (PyLong_CheckExact(object)) {
    int overflow = 0;
    scalars.push_back(PyLong_AsLongLongAndOverflow(object, &overflow));
    structure.push_back(tagged(Tag::Int, overflow != 0));
    if (overflow)
      appendText(scalars, steal(PyNumber_ToBase(object, 16)).ptr());
  } else if (PyFloat_CheckExact(object)) {
    structure.push_back(tagged(Tag::Float));
    scalars.push_back(std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(object)));
  } else if (complexScalarType(object)) {
    structure.push_back(tagged(Tag::Complex, addressOf(Py_TYPE(object))));
    Py_complex number = PyComplex_AsCComplex(object);
    for (double part : {number.real, number.imag})
      scalars.push_back(std::bit_cast<std::uint64_t>(part));
  } else if (PyUnicode_CheckExact(object)) {
    structure.push_back(tagged(Tag::Text));
    appendText(scalars, object);
  } else if (std::optional<Scalar> scalar = readNumPyScalar(object); scalar && PyArray_CheckAnyScalarExact(object)) {
    structure.push_back(tagged(Tag::NumPyScalar, static_cast<int>(scalar->dtype)));
    scalars.push_back(scalar->bits);
  } else {
    return false;
  }
  return true;
}

void Signature::add(PyObject *object, int depth) {
  if (PyArray_CheckExact(object) || Py_TYPE(object) == package.tensor || isStandIn(object)) {
    if (addArray(object))
      return;
  } else if (addScalar(object) || (isTensor(object) && addArray(object))) {
    return;
  }

  if (depth < kMaxNesting && (PyList_CheckExact(object) || PyDict_CheckExact(object)) && addRepeat(object))
    return;
  if (depth < kMaxNesting && (PyTuple_CheckExact(object) || PyList_CheckExact(object) || isNamedTuple(object))) {
    structure.push_back(tagged(Tag::Tuple, itemsOf(object).size()));
    addClassOf(object);
    for (PyObject *item : itemsOf(object))
      add(item, depth + 1);
  } else if (depth < kMaxNesting && PyDict_CheckExact(object)) {
    structure.push_back(tagged(Tag::Dict, PyDict_GET_SIZE(object)));
    for (auto [key, value] : py::reinterpret_borrow<py::dict>(object)) {
      add(key.ptr(), depth + 1);
      add(value.ptr(), depth + 1);
    }
  } else if (depth < kMaxNesting && PySlice_Check(object)) {
    structure.push_back(tagged(Tag::Slice));
    const auto *slice = reinterpret_cast<PySliceObject *>(object);
    for (PyObject *part : {slice->start, slice->stop, slice->step})
      add(part, depth + 1);
  } else if (depth >= kMaxNesting || !isRecord(object) || !addRecord(object, depth)) {
    addObject(object);
  }
}

} // namespace tj::frontend
