#include "frontend/python/Operands.h"

#include "frontend/core/Ops.h"
#include "ops/Error.h"

#include <cmath>

namespace tj::frontend {

static std::string typeName(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

static bool holdsTraced(py::handle object, int depth = 0) {
  if (!PyList_CheckExact(object.ptr()) && !PyTuple_CheckExact(object.ptr()))
    return isTraced(object) || isSymInt(object);
  return depth < kMaxRank &&
         std::ranges::any_of(itemsOf(object), [&](PyObject *item) { return holdsTraced(item, depth + 1); });
}

Operand::Operand(py::handle given, Flavor flavor) : object(borrow(given)), flavor(flavor) {
  classify();
  if (flavor == Flavor::Tensor && kind != Kind::Tensor && isArray())
    type.dtype = defaultTensorType(type.dtype);
}

void Operand::classify() {
  PyObject *raw = object.ptr();
  auto is = [&](Kind found, DType dtype, bool isWeak) {
    kind = found;
    type = {dtype, isWeak};
  };
  if (isStandIn(raw) && asStandIn(raw).recorder())
    return is(Kind::StandIn, asStandIn(raw).dtype(), false);
  if (PyFloat_CheckExact(raw))
    return is(Kind::Number, DType::F64, true);
  if (PyLong_CheckExact(raw) || PyBool_Check(raw))
    return is(Kind::Number, PyBool_Check(raw) ? DType::Bool : DType::I64, true);
  if (isTensor(raw))
    return is(Kind::Tensor, cellOf(raw).dtype(), false);
  if (isSymInt(raw))
    return is(Kind::Size, DType::I64, true);
  if (isSymFloat(raw) && Recorder::current()) {
    bool isWeak = flavor == Flavor::Tensor || py::type::of(py::float_()).is(object.attr("__class__"));
    object = object.attr("_record")();
    return is(Kind::Tensor, DType::F64, isWeak);
  }
  if (Buffer array; viewNdarray(raw, array, flavor))
    return is(Kind::Array, array.dtype, false);
  if (std::optional<DType> dtype = complexScalarType(raw))
    return is(Kind::Number, *dtype, PyComplex_CheckExact(raw) || flavor == Flavor::Tensor);

  if (std::optional<Scalar> scalar = readNumPyScalar(raw, flavor)) {
    if (flavor == Flavor::NumPy)
      return is(Kind::Number, scalar->dtype, false);
    object = object.attr("item")();
  } else if (isSymFloat(raw)) {
    object = object.attr("_value")();
  } else if (isStandIn(raw)) {
    object = asStandIn(raw).lend("an array from another call is used");
  } else if (flavor == Flavor::NumPy && Recorder::current() && holdsTraced(raw)) {
    object = py::handle(reinterpret_cast<PyObject *>(package.standIn)).attr("_from_list")(object);
  } else if (PyList_CheckExact(raw) || PyTuple_CheckExact(raw) || Py_IS_TYPE(raw, package.shape)) {
    object = flavor == Flavor::Tensor ? call(reinterpret_cast<PyObject *>(package.tensor), {&raw, 1})
                                      : steal(PyArray_FROM_O(raw));
  } else if (flavor == Flavor::Tensor &&
             (PyArray_Check(raw) || (!PyArray_IsScalar(raw, Generic) && py::hasattr(raw, "__dlpack__")))) {
    object = py::handle(reinterpret_cast<PyObject *>(package.tensor)).attr("_from_foreign")(object);
  } else {
    return;
  }
  classify();
}

Operand Operand::require(py::handle object, Flavor flavor) {
  Operand operand(object, flavor);
  if (operand.kind != Kind::None)
    return operand;
  if (flavor == Flavor::NumPy)
    throw NoLowering();
  throw Error(ErrorKind::Type, "expected a Tensor, an array or a number, not " + typeName(object));
}

Scalar Operand::number(DType dtype) const {
  if (isComplex(type.dtype) && dtype == DType::Bool)
    return Scalar::fromInt(dtype, py::bool_(object));
  if (isComplex(type.dtype))
    throw Error(ErrorKind::Type, "a complex number cannot become " + std::string(nameOf(dtype)));
  py::object given = object;
  if (!type.isWeak) {
    Scalar scalar = readNumPyScalar(object).value_or(Scalar());
    if (scalar.dtype == dtype || !isInteger(dtype))
      return scalar.castTo(dtype);
    given = object.attr("item")();
  }
  if (dtype == DType::Bool)
    return Scalar::fromInt(dtype, py::bool_(given));
  if (isFloat(dtype)) {
    double real = PyFloat_AsDouble(given.ptr());
    if (real == -1 && PyErr_Occurred())
      throw py::error_already_set();
    return Scalar::fromDouble(dtype, real);
  }

  py::object integer = steal(PyNumber_Long(given.ptr()));
  int overflow = 0;
  std::int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow > 0 && dtype == DType::U64 && integer <= py::int_(UINT64_MAX))
    return {dtype, integer.cast<std::uint64_t>()};
  Scalar result = Scalar::fromInt(dtype, value);
  if (overflow == 0 && result.toInt() == value && (value >= 0 || isSigned(dtype)))
    return result;
  if (flavor == Flavor::NumPy)
    throw NoLowering();
  throw Error(ErrorKind::Overflow, std::string(py::str(integer)) + " does not fit in " + std::string(nameOf(dtype)));
}

std::array<Scalar, 2> Operand::complexParts(DType dtype) const {
  if (!isComplex(type.dtype))
    return {number(realOf(dtype)), Scalar{realOf(dtype)}};
  Py_complex given = PyComplex_AsCComplex(object.ptr());
  return {Scalar::fromDouble(realOf(dtype), given.real), Scalar::fromDouble(realOf(dtype), given.imag)};
}

py::object Operand::numberAsTensor(DType dtype) const {
  if (!isComplex(dtype))
    return makeTensor(new Cell(Buffer::holding(number(dtype))));
  Buffer buffer = Buffer::allocate(dtype, {});
  for (char *to = buffer.data; const Scalar &part : complexParts(dtype))
    to = std::copy_n(reinterpret_cast<const char *>(&part.bits), byteWidth(part.dtype), to);
  return makeTensor(new Cell(std::move(buffer)));
}

ValueId Operand::value(Recorder &recorder, DType dtype, const Shape &shape) const {
  Trace &trace = recorder.trace();
  if (isComplex(dtype) && !isArray()) {
    if (!isComplex(type.dtype))
      return cast(trace, value(recorder, realOf(dtype), shape), dtype);
    auto [real, imaginary] = complexParts(dtype);
    ValueId first = recorder.numberValue(real, shape);
    return trace.add(Op::Complex, {first, recorder.numberValue(imaginary, shape)});
  }
  ValueId raw = 0;
  switch (kind) {
  case Kind::Tensor:
    return cast(trace, recorder.read(cellOf(object)), dtype);
  case Kind::Number:
    return recorder.numberValue(number(dtype), shape);
  case Kind::Size: {
    Size size = parseSize(object, &recorder);
    if (isFloat(dtype) || (isSigned(dtype) && byteWidth(dtype) >= 4))
      return trace.add(Op::SizeValue, {}, {.type = {dtype, shape}, .sizes = {size}});
    return Operand(py::int_(trace.fix(size)), flavor).value(recorder, dtype, shape);
  }
  case Kind::StandIn:
    raw = asStandIn(object).read(recorder);
    break;
  default: {
    Buffer array;
    viewNdarray(object, array, flavor);
    array.storage = storageOwnedBy(object);
    raw = recorder.snapshot(array);
  }
  }
  bool narrows = flavor == Flavor::Tensor && trace.dtypeOf(raw) == DType::I64 && dtype == DType::I32;
  return narrows ? narrow(trace, raw, dtype) : cast(trace, raw, dtype);
}

Recorder &requireRecorder() {
  if (Recorder *recorder = Recorder::current())
    return *recorder;
  throw NoLowering();
}

py::object makeResult(Recorder &recorder, ValueId value, Flavor flavor) {
  if (flavor == Flavor::Tensor)
    return makeTensor(recorder.define(value));
  return makeStandIn({recorder.define(value), recorder.trace().typeOf(value).rank() == 0});
}

/// The value of a Tensor or stand-in that is in the graph, if it is one.
static std::optional<ValueId> tracedValue(py::handle object, Recorder *recorder) {
  if (recorder && isTensor(object))
    return recorder->read(cellOf(object));
  if (isStandIn(object) && asStandIn(object).recorder())
    return asStandIn(object).read(*recorder);
  return std::nullopt;
}

Size parseSize(py::handle object, Recorder *recorder) {
  if (recorder && isSymInt(object))
    return recorder->adopt(asSymInt(object).size, *asSymInt(object).origin);
  std::optional<ValueId> traced = PyLong_CheckExact(object.ptr()) ? std::nullopt : tracedValue(object, recorder);
  if (!traced) {
    // Slices may have any bounds. This leaves room to add a size to one.
    constexpr Py_ssize_t kLimit = Py_ssize_t(1) << 61;
    Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), nullptr);
    if (value == -1 && PyErr_Occurred())
      throw py::error_already_set();
    return std::clamp(value, -kLimit, kLimit);
  }

  Trace &trace = recorder->trace();
  const TensorType type = trace.typeOf(*traced);
  if (!isInteger(type.dtype) || !trace.expect(Relation::Equal, elementCount(type.shape), 1))
    throw Error(ErrorKind::Type, "a size or a bound must be one integer, not " + trace.describe(type));
  return recorder->sizeFrom(*traced);
}

static Size parseLength(py::handle object, Recorder *recorder) {
  Size size = parseSize(object, recorder);
  return recorder ? recorder->trace().recall(size) : size;
}

Shape parseShape(py::handle object, Recorder *recorder) {
  bool isVector = isTensor(object)    ? cellOf(object).rank() > 0
                  : isStandIn(object) ? asStandIn(object).rank() > 0
                                      : PySequence_Check(object.ptr()) && !PyArray_IsZeroDim(object.ptr());
  if (!isVector)
    return {parseLength(object, recorder)};
  py::object items = steal(PySequence_Fast(object.ptr(), "a shape must be a sequence of integers"));
  Shape shape;
  for (PyObject *item : itemsOf(items))
    shape.push_back(parseLength(item, recorder));
  return shape;
}

int parseAxis(py::handle object, int rank) {
  auto axis = steal(PyNumber_Index(object.ptr())).cast<std::int64_t>();
  if (axis >= -rank && axis < rank)
    return static_cast<int>(axis < 0 ? axis + rank : axis);
  py::object type = py::module_::import("numpy.exceptions").attr("AxisError");
  py::set_error(type, type(axis, rank, currentSite()->str()));
  throw py::error_already_set();
}

std::vector<std::int64_t> parseAxes(py::handle object, int rank) {
  std::vector<std::int64_t> axes;
  if (object.is_none()) {
    for (int axis = 0; axis < rank; ++axis)
      axes.push_back(axis);
  } else if (PyTuple_Check(object.ptr()) || PyList_Check(object.ptr())) {
    for (PyObject *item : itemsOf(object))
      axes.push_back(parseAxis(item, rank));
    std::ranges::sort(axes);
    if (std::ranges::adjacent_find(axes) != axes.end())
      throw Error(ErrorKind::Value, "an axis is given twice: " + std::string(py::str(object)));
  } else {
    axes.push_back(parseAxis(object, rank));
  }
  return axes;
}

static bool isBasic(PyObject *item) {
  return (PyLong_Check(item) && !PyBool_Check(item)) || PySlice_Check(item) || item == Py_None || item == Py_Ellipsis ||
         isSymInt(item) || PyArray_IsScalar(item, Integer);
}

static IndexItem parseSlice(const PySliceObject &slice, Recorder *recorder) {
  IndexItem item{IndexItem::Kind::Slice};
  if (slice.start != Py_None)
    item.start = parseSize(slice.start, recorder);
  if (slice.stop != Py_None)
    item.stop = parseSize(slice.stop, recorder);
  if (slice.step != Py_None)
    item.step = (recorder ? recorder->trace() : Trace::withoutSymbols()).fix(parseSize(slice.step, recorder));
  if (item.step == 0)
    throw Error(ErrorKind::Value, "slice step cannot be zero");
  return item;
}

bool isBasicIndex(py::handle key) { return std::ranges::all_of(partsOf(key), isBasic); }

std::vector<IndexItem> parseBasicIndex(py::handle key, Recorder *recorder) {
  Objects parts = partsOf(key);
  std::vector<IndexItem> items;
  items.reserve(parts.size());
  for (PyObject *part : parts) {
    if (PySlice_Check(part))
      items.push_back(parseSlice(*reinterpret_cast<PySliceObject *>(part), recorder));
    else if (part == Py_None || part == Py_Ellipsis)
      items.push_back({part == Py_None ? IndexItem::Kind::NewAxis : IndexItem::Kind::Ellipsis});
    else
      items.push_back({IndexItem::Kind::Integer, parseSize(part, recorder)});
  }
  return items;
}

} // namespace tj::frontend
