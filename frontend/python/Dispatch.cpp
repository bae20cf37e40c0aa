// Arithmetic. Subscripts.cpp has the views.
#include "frontend/python/Dispatch.h"

#include "frontend/core/Ops.h"
#include "frontend/python/Autocast.h"
#include "frontend/python/Function.h"
#include "frontend/python/MemoryOrder.h"
#include "frontend/python/ProductHook.h"

namespace tj::frontend {

static constexpr std::size_t kMaxOperands = 3;

Flavor flavorOf(Objects operands) {
  return std::ranges::any_of(operands, [](PyObject *item) { return !isStandIn(item) && isTensor(item); })
             ? Flavor::Tensor
             : Flavor::NumPy;
}

/// Throws unless a stand-in among the operands is being recorded.
static void checkIsTraced(Objects operands) {
  if (!std::ranges::any_of(operands, isTraced))
    throw NoLowering();
}

/// An exponent that the compiler turns into products or a root, so that it must stay a constant.
static bool isPlainExponent(const Elementwise &function, std::size_t index, const Operand &operand) {
  if (function.typing != Typing::Power || index != 1 || operand.kind != Operand::Kind::Number ||
      isComplex(operand.type.dtype))
    return false;
  double twice = 2 * operand.number(DType::F64).toDouble();
  return std::abs(twice) <= 8 && twice == static_cast<int>(twice);
}

/// NumPy has other functions for three exponents. They differ from `pow` in the last bit, and for -0 and -infinity.
static std::optional<ValueId> recordAsNumPyDoes(Trace &trace, ValueId base, double exponent, DType dtype,
                                                const Shape &shape) {
  if (exponent == 2)
    return trace.add(Op::Mul, {base, base});
  if (exponent == 0.5)
    return trace.add(Op::Sqrt, {base});
  if (exponent == -1)
    return trace.add(Op::Div, {constant(trace, Scalar::fromDouble(dtype, 1), shape), base});
  return std::nullopt;
}

static DType dtypeFor(const Elementwise &function, std::size_t index, const Kernel &kernel) {
  return function.typing == Typing::Select && index == 0 ? DType::Bool : kernel.dtype;
}

static ValueId recordKernel(Recorder &recorder, const Elementwise &function, const Kernel &kernel,
                            std::span<const Operand> operands) {
  Trace &trace = recorder.trace();
  std::vector<ValueId> values(operands.size());
  ValueId arrays[kMaxOperands];
  std::size_t numArrays = 0;
  for (std::size_t i = 0; i < operands.size(); ++i)
    if (operands[i].isArray())
      arrays[numArrays++] = values[i] = operands[i].value(recorder, dtypeFor(function, i, kernel));

  Shape shape = numArrays ? commonShape(trace, function.name, {arrays, numArrays}) : Shape();
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].isArray())
      values[i] = broadcastTo(trace, function.name, values[i], shape);
    else if (isPlainExponent(function, i, operands[i]))
      values[i] = cast(trace, constant(trace, operands[i].number(realOf(kernel.dtype)), shape), kernel.dtype);
    else
      values[i] = operands[i].value(recorder, dtypeFor(function, i, kernel), shape);
  }
  if (!kernel.op)
    return values[0];
  if (isFloat(kernel.dtype) && operands[0].kind != Operand::Kind::Tensor && operands.size() == 2 &&
      isPlainExponent(function, 1, operands[1]))
    if (auto power =
            recordAsNumPyDoes(trace, values[0], operands[1].number(DType::F64).toDouble(), kernel.dtype, shape))
      return *power;
  if (function.swapsOperands)
    std::swap(values[0], values[1]);
  bool isTensorDivision = function.name == std::string_view("div") && operands[0].kind == Operand::Kind::Tensor &&
                          operands[1].kind == Operand::Kind::Tensor;
  return trace.add(*kernel.op, std::move(values), {.bits = isTensorDivision ? kDivOfTensors : 0});
}

/// The eager form of a function, for one working dtype.
static py::handle eagerKernel(const Elementwise &function, const Kernel &kernel) {
  static auto &known = *new std::vector<py::object>(elementwiseFunctions().size() * kNumDTypes);
  py::object &eager = known[(&function - elementwiseFunctions().data()) * kNumDTypes + static_cast<int>(kernel.dtype)];
  if (!eager)
    eager = makeEagerFunction(py::cpp_function([&function, kernel](const py::args &arguments) {
      std::vector<Operand> operands;
      for (py::handle argument : arguments)
        operands.emplace_back(argument, Flavor::Tensor);
      Recorder &recorder = requireRecorder();
      return recorder.record(
          [&] { return makeResult(recorder, recordKernel(recorder, function, kernel, operands), Flavor::Tensor); });
    }));
  return eager;
}

static py::object runKernel(const Elementwise &function, const Kernel &kernel, std::span<Operand> operands) {
  PyObject *arguments[kMaxOperands];
  for (std::size_t i = 0; i < operands.size(); ++i) {
    // A number is passed as data, so that one graph serves all its values.
    if (!operands[i].isArray() && !isPlainExponent(function, i, operands[i]))
      operands[i].object = operands[i].numberAsTensor(dtypeFor(function, i, kernel));
    arguments[i] = operands[i].object.ptr();
  }
  return callFunction(eagerKernel(function, kernel), {arguments, operands.size()});
}

/// NumPy refuses a negative integer exponent, which only it can see in an array.
static void checkExponent(const Kernel &kernel, const Operand &exponent) {
  if (isSigned(kernel.dtype) && !isUnsigned(exponent.type.dtype) &&
      (exponent.kind != Operand::Kind::Number || exponent.number(DType::F64).toDouble() < 0))
    throw NoLowering();
}

py::object applyElementwise(const Elementwise &function, Objects objects, Flavor flavor) {
  if (flavor == Flavor::NumPy)
    checkIsTraced(objects);
  Operand storage[kMaxOperands];
  OperandType types[kMaxOperands];
  for (std::size_t i = 0; i < objects.size(); ++i) {
    storage[i] = Operand(objects[i], flavor);
    if (storage[i].kind == Operand::Kind::None)
      return {};
    types[i] = storage[i].type;
  }
  std::span operands(storage, objects.size());
  Kernel kernel = chooseKernel(flavor, function, {types, objects.size()});
  if (flavor == Flavor::Tensor)
    kernel.dtype = Autocast::current().forElementwise(function.op, kernel.dtype);
  if (function.typing == Typing::Power)
    checkExponent(kernel, operands[1]);

  Recorder *recorder = Recorder::current();
  if (!recorder)
    return runKernel(function, kernel, operands);
  return recorder->record([&] {
    ValueId value = recordKernel(*recorder, function, kernel, operands);
    return flavor == Flavor::NumPy ? makeResult(*recorder, value, memoryOrderOf(operands))
                                   : makeResult(*recorder, value, flavor);
  });
}

py::object applyMatmul(Objects objects, Flavor flavor) {
  if (flavor == Flavor::NumPy)
    checkIsTraced(objects);
  Operand a(objects[0], flavor), b(objects[1], flavor);
  if (a.kind == Operand::Kind::None || b.kind == Operand::Kind::None)
    return {};
  Recorder *recorder = Recorder::current();
  if (!recorder) {
    static py::handle eager = makeEagerFunction(py::cpp_function([](py::handle left, py::handle right) {
                                return applyMatmul(std::array{left.ptr(), right.ptr()}, Flavor::Tensor);
                              })).release();
    return callFunction(eager, std::array{a.object.ptr(), b.object.ptr()});
  }
  DType dtype = commonType(flavor, "matmul", std::array{a.type, b.type});
  if (flavor == Flavor::Tensor)
    dtype = Autocast::current().forProduct(dtype);
  if (productHook(*recorder)) {
    auto asTensor = [&](const Operand &operand) {
      return recorder->record([&] { return makeResult(*recorder, operand.value(*recorder, dtype), Flavor::Tensor); });
    };
    if (py::object product = offerProduct(*recorder, asTensor(a), asTensor(b), py::none()); !product.is_none())
      return recorder->record(
          [&] { return makeResult(*recorder, recorder->read(cellOf(requireTensor(product))), flavor); });
  }
  return recorder->record([&] {
    ValueId left = a.value(*recorder, dtype), right = b.value(*recorder, dtype);
    return makeResult(*recorder, matmul(recorder->trace(), left, right), flavor);
  });
}

void resetTensor(py::handle tensor, py::handle value) {
  Cell &target = cellOf(tensor), &source = cellOf(value);
  if (Recorder *recorder = Recorder::current()) {
    recorder->record([&] { recorder->write(target, recorder->read(source)); });
  } else if (&target != &source) {
    if (target.writer)
      Recorder::compute(target, "another thread changes a value");
    Recorder::compute(source, "another thread uses a value");
    target.assign(source.isShared() ? source.buffer.denseCopy() : source.buffer);
  }
}

void storeResult(py::handle target, py::handle result) {
  checkIsTraced(std::array{target.ptr()});
  StandIn &out = asStandIn(target);
  Operand value = Operand::require(result, Flavor::NumPy);
  DType dtype = out.dtype();
  py::object from = dtypeObject(value.type.dtype), to = dtypeObject(dtype);
  if (!out.isWritable() || !PyArray_CanCastTypeTo(reinterpret_cast<PyArray_Descr *>(from.ptr()),
                                                  reinterpret_cast<PyArray_Descr *>(to.ptr()), NPY_SAME_KIND_CASTING))
    throw NoLowering();
  Recorder &recorder = requireRecorder();
  recorder.record([&] {
    ValueId stored = value.value(recorder, dtype);
    out.write(recorder, broadcastTo(recorder.trace(), "out", stored, out.type(recorder).shape));
  });
}

/// A NumPy scalar leaves its product with a list to the list.
static bool repeatsSequence(PyObject *count, PyObject *sequence) {
  return Py_TYPE(count) == package.scalarStandIn && PyType_GetSlot(Py_TYPE(sequence), Py_sq_repeat);
}

namespace {

/// One of Python's operators.
struct Operator {
  const char *name;            ///< In the `operator` module.
  const Elementwise *function; ///< Null for `@`.

  Operator(const char *name, const char *functionName)
      : name(name), function(functionName ? &elementwise(functionName) : nullptr) {}

  py::object compute(Objects operands, Flavor flavor) const {
    return function ? applyElementwise(*function, operands, flavor) : applyMatmul(operands, flavor);
  }

  py::object runInNumPy(const std::string &spelling, Objects operands) const {
    return py::handle(reinterpret_cast<PyObject *>(package.standIn)).attr("_operate")(spelling, tupleOf(operands));
  }

  py::object apply(Objects operands) const {
    if (function && function->op == Op::Mul &&
        (repeatsSequence(operands[0], operands[1]) || repeatsSequence(operands[1], operands[0])))
      return borrow(Py_NotImplemented);
    Flavor flavor = flavorOf(operands);
    try {
      if (py::object result = compute(operands, flavor))
        return result;
    } catch (const NoLowering &) {
      return runInNumPy(name, operands);
    }
    return flavor == Flavor::Tensor ? borrow(Py_NotImplemented) : runInNumPy(name, operands);
  }

  py::object applyInPlace(Objects operands) const {
    py::handle target = operands[0];
    if (!isStandIn(target)) {
      py::object result = compute(operands, Flavor::Tensor);
      if (result)
        resetTensor(target, result);
      return borrow(result ? target : Py_NotImplemented);
    }
    if (asStandIn(target).isScalar)
      return apply(operands);
    try {
      if (py::object result = flavorOf(operands) == Flavor::NumPy ? compute(operands, Flavor::NumPy) : py::object()) {
        storeResult(target, result);
        return borrow(target);
      }
    } catch (const NoLowering &) { // NOLINT(bugprone-empty-catch): NumPy follows.
    }
    // As for a real ndarray, an operator with a Tensor gives a Tensor.
    if (flavorOf(operands) == Flavor::Tensor)
      return apply(operands);
    return runInNumPy("i" + std::string(name, std::strcspn(name, "_")), operands);
  }
};

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TJ_UNARY(Slot, name, function)                                                                                 \
  slot(                                                                                                                \
      Py_nb_##Slot, +[](PyObject *a) {                                                                                 \
        static const Operator op(name, function);                                                                      \
        return guarded([&] { return op.apply({&a, 1}); });                                                             \
      })
#define TJ_BINARY(Slot, name, function)                                                                                \
  slot(                                                                                                                \
      Py_nb_##Slot,                                                                                                    \
      +[](PyObject *a, PyObject *b) {                                                                                  \
        static const Operator op(name, function);                                                                      \
        return guarded([&] { return op.apply(std::array{a, b}); });                                                    \
      }),                                                                                                              \
      slot(                                                                                                            \
          Py_nb_inplace_##Slot, +[](PyObject *a, PyObject *b) {                                                        \
            static const Operator op(name, function);                                                                  \
            return guarded([&] { return op.applyInPlace(std::array{a, b}); });                                         \
          })
// NOLINTEND(bugprone-macro-parentheses)

template <auto Apply> static PyObject *power(PyObject *a, PyObject *b, PyObject *modulus) {
  static const Operator op("pow", "pow");
  return guarded([&] { return modulus == Py_None ? (op.*Apply)(std::array{a, b}) : borrow(Py_NotImplemented); });
}

static PyObject *compare(PyObject *a, PyObject *b, int relation) {
  static const Operator kByRelation[] = {{"lt", "less"},      {"le", "less_equal"}, {"eq", "equal"},
                                         {"ne", "not_equal"}, {"gt", "greater"},    {"ge", "greater_equal"}};
  return guarded([&] { return kByRelation[relation].apply(std::array{a, b}); });
}

std::vector<PyType_Slot> operatorSlots() {
  return {
      TJ_UNARY(negative, "neg", "neg"),
      TJ_UNARY(absolute, "abs", "abs"),
      TJ_UNARY(invert, "invert", "invert"),
      TJ_BINARY(add, "add", "add"),
      TJ_BINARY(subtract, "sub", "sub"),
      TJ_BINARY(multiply, "mul", "mul"),
      TJ_BINARY(true_divide, "truediv", "div"),
      TJ_BINARY(floor_divide, "floordiv", "floor_div"),
      TJ_BINARY(remainder, "mod", "mod"),
      slot(Py_nb_power, power<&Operator::apply>),
      slot(Py_nb_inplace_power, power<&Operator::applyInPlace>),
      TJ_BINARY(matrix_multiply, "matmul", nullptr),
      TJ_BINARY(lshift, "lshift", "left_shift"),
      TJ_BINARY(rshift, "rshift", "right_shift"),
      TJ_BINARY(and, "and_", "and"),
      TJ_BINARY(or, "or_", "or"),
      TJ_BINARY(xor, "xor", "xor"),
      slot(Py_tp_richcompare, compare),
      slot(
          Py_mp_subscript,
          +[](PyObject *array, PyObject *key) { return guarded([&] { return getItem(array, key); }); }),
      slot(
          Py_mp_ass_subscript, +[](PyObject *array, PyObject *key,
                                   PyObject *value) { return guardedStatus([&] { setItem(array, key, value); }); }),
  };
}

} // namespace tj::frontend
