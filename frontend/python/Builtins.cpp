// The functions that the package builds its ops from. _core.pyi describes each.
#include "frontend/python/Builtins.h"

#include "frontend/core/IrregularOps.h"
#include "frontend/core/Ops.h"
#include "frontend/python/Dispatch.h"
#include "frontend/python/MemoryOrder.h"
#include "frontend/python/Methods.h"
#include "ops/Error.h"

namespace tj::frontend {

/// An operand that keeps its own dtype.
static Operand exact(py::handle object) {
  bool isNumPys = isTensor(object) || isStandIn(object) || isSymInt(object) || PyList_Check(object.ptr());
  if (Buffer array; PyArray_CheckExact(object.ptr()))
    isNumPys = !viewNdarray(object, array, Flavor::Tensor) || array.dtype != DType::BF16;
  return Operand::require(object, isNumPys ? Flavor::NumPy : Flavor::Tensor);
}

static ValueId valueOf(Recorder &recorder, const Operand &operand) {
  return operand.value(recorder, operand.type.dtype);
}

static std::vector<Operand> exactAll(const py::sequence &objects) {
  std::vector<Operand> operands;
  for (py::handle object : objects)
    operands.push_back(exact(object));
  return operands;
}

static std::vector<ValueId> valuesOf(Recorder &recorder, std::span<const Operand> operands) {
  std::vector<ValueId> values;
  for (const Operand &operand : operands)
    values.push_back(valueOf(recorder, operand));
  return values;
}

/// Records `op(recorder)` and gives its value as a Tensor.
template <typename Op> static py::object recordTensor(Op op) {
  Recorder &recorder = requireRecorder();
  return recorder.record([&] { return makeResult(recorder, op(recorder), Flavor::Tensor); });
}

static PyObject *callElementwise(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
  return guarded([&] {
    const Elementwise &function = elementwiseFunctions()[PyLong_AsSize_t(self)];
    if (count != function.numOperands())
      throw Error(ErrorKind::Type, std::string(function.name) + ": takes " + std::to_string(function.numOperands()) +
                                       " operands, not " + std::to_string(count));
    Objects operands(arguments, count);
    if (py::object result = applyElementwise(function, operands, Flavor::Tensor))
      return result;
    for (PyObject *operand : operands)
      Operand::require(operand, Flavor::Tensor);
    throw Error(ErrorKind::Internal, "an operand changed its kind");
  });
}

static void addElementwise(py::module_ &module) {
  static std::vector<PyMethodDef> definitions;
  definitions.reserve(elementwiseFunctions().size());
  py::dict functions;
  for (const Elementwise &function : elementwiseFunctions()) {
    py::int_ index(definitions.size());
    definitions.push_back(method(function.name, callElementwise, METH_FASTCALL));
    functions[function.name] =
        steal(PyCFunction_NewEx(&definitions.back(), index.ptr(), py::object(module.attr("__name__")).ptr()));
  }
  module.attr("elementwise") = functions;
  py::dict math;
#define TJ_FUNCTION(Name, name, ufunc, operands, traits, cost, summary, ...)                                           \
  math[#name] = py::make_tuple(operands, summary);
#include "ops/Primitives.def"
  module.attr("math_functions") = math;
  module.def("apply_ufunc", [](std::string_view name, const py::tuple &operands) {
    const Elementwise *function = std::ranges::find_if(elementwiseFunctions(), [&](const Elementwise &candidate) {
                                    return name == (candidate.ufunc ? candidate.ufunc : candidate.name);
                                  }).base();
    py::object result;
    if (name == "matmul" && operands.size() == 2)
      result = applyMatmul(itemsOf(operands), flavorOf(itemsOf(operands)));
    else if (function != elementwiseFunctions().end().base() && function->numOperands() == std::ssize(operands))
      result = applyElementwise(*function, itemsOf(operands), flavorOf(itemsOf(operands)));
    return result ? result : throw NoLowering();
  });
}

static void addArrayOps(py::module_ &module) {
  module.def("cast", [](py::handle object, py::handle dtype) {
    Operand operand = exact(object);
    DType target = dtype.is_none() ? operand.type.dtype : parseDType(dtype);
    return recordTensor([&](Recorder &recorder) { return operand.value(recorder, target); });
  });
  module.def("convert", [](py::handle object, py::handle dtype) {
    Operand operand = Operand::require(object, Flavor::Tensor);
    DType target = dtype.is_none() ? commonType(Flavor::Tensor, "", {&operand.type, 1}) : parseDType(dtype);
    return recordTensor([&](Recorder &recorder) { return operand.value(recorder, target); });
  });
  module.def("dtype", [](py::handle dtype) { return dtypeObject(parseDType(dtype)); });
  module.def("common_type", [](std::string_view op, const py::sequence &objects) {
    std::vector<OperandType> types;
    for (py::handle object : objects)
      types.push_back(Operand::require(object, Flavor::Tensor).type);
    return dtypeObject(commonType(Flavor::Tensor, op, types));
  });
  module.def("reduce", recordReduction);
  module.def("concat", [](const py::sequence &parts, py::handle axis) {
    std::vector<Operand> operands = exactAll(parts);
    if (operands.empty())
      throw Error(ErrorKind::Value, "concat: needs at least one array");
    int along = parseAxis(axis, operands[0].object.attr("ndim").cast<int>());
    return recordTensor(
        [&](Recorder &recorder) { return concat(recorder.trace(), valuesOf(recorder, operands), along); });
  });
  module.def(
      "slide",
      [](std::string_view name, const py::sequence &arrays, const py::sequence &axes, std::int64_t groups) {
        std::vector<Operand> operands = exactAll(arrays);
        return recordTensor([&](Recorder &recorder) {
          std::vector<Window> windows;
          Shape places;
          for (py::handle axis : axes) {
            auto number = [&](int field) { return axis[py::int_(field)].cast<std::int64_t>(); };
            auto size = [&](int field) { return parseSize(py::object(axis[py::int_(field)]), &recorder); };
            windows.push_back({number(0), number(1), number(2), size(3)});
            places.push_back(size(4));
          }
          return slide(recorder.trace(), *parseOp(name), valuesOf(recorder, operands), windows, std::move(places),
                       groups);
        });
      },
      py::arg("op"), py::arg("operands"), py::arg("axes"), py::arg("groups") = 1);
  module.def("gather", [](py::handle source, const py::sequence &indices) {
    Operand table = exact(source);
    std::vector<Operand> operands = exactAll(indices);
    return recordTensor([&](Recorder &recorder) {
      ValueId value = valueOf(recorder, table);
      return gather(recorder.trace(), value, valuesOf(recorder, operands));
    });
  });
  module.def("places_of_true", [](py::handle mask) {
    Operand operand = exact(mask);
    return recordTensor([&](Recorder &recorder) { return placesOfTrue(recorder.trace(), valueOf(recorder, operand)); });
  });
  module.def(
      "require_none",
      [](py::handle mask, const std::string &message, py::handle error) {
        Recorder &recorder = requireRecorder();
        Operand operand = exact(mask);
        Assertion kind = error.ptr() == PyExc_ZeroDivisionError ? Assertion::ZeroDivision : Assertion::Value;
        recorder.record([&] {
          Trace &trace = recorder.trace();
          assertAll(trace, trace.add(Op::Not, {valueOf(recorder, operand)}), kind, message);
        });
      },
      py::arg("mask"), py::arg("message"), py::arg("error") = py::handle(PyExc_ValueError));
  module.def("iota", [](py::handle length, py::handle dtype) {
    DType type = parseDType(dtype);
    return recordTensor([&](Recorder &recorder) {
      Shape shape{recorder.newSize(max(parseSize(length, &recorder), 0))};
      return recorder.trace().add(Op::Iota, {}, {.type = {type, std::move(shape)}, .axes = {0}});
    });
  });
}

static void addIrregularOps(py::module_ &module) {
  module.def("accumulate", [](std::string_view name, py::handle array, py::handle axis) {
    Operand operand = exact(array);
    return recordTensor([&](Recorder &recorder) {
      ValueId value = valueOf(recorder, operand);
      return accumulate(recorder.trace(), name, value, parseAxis(axis, recorder.trace().typeOf(value).rank()));
    });
  });
  module.def("place_of_extreme", [](std::string_view name, py::handle array, py::handle axes) {
    Operand operand = exact(array);
    return recordTensor([&](Recorder &recorder) {
      ValueId value = valueOf(recorder, operand);
      return placeOfExtreme(recorder.trace(), name, value, parseAxes(axes, recorder.trace().typeOf(value).rank()));
    });
  });
  module.def("scatter", [](std::string_view name, py::handle array, const py::sequence &indices, py::handle source) {
    Operand target = exact(array), values = exact(source);
    std::vector<Operand> operands = exactAll(indices);
    return recordTensor([&](Recorder &recorder) {
      ValueId whole = valueOf(recorder, target), written = values.value(recorder, target.type.dtype);
      return scatter(recorder.trace(), name, whole, valuesOf(recorder, operands), written);
    });
  });
  module.def("sort_rows", [](py::handle array, py::handle count, bool isDescending, bool givesPlaces) {
    Operand operand = exact(array);
    return recordTensor([&](Recorder &recorder) {
      auto wanted = count.is_none() ? std::nullopt : std::optional(recorder.newSize(parseSize(count, &recorder)));
      return sortRows(recorder.trace(), valueOf(recorder, operand), wanted, isDescending, givesPlaces);
    });
  });
  module.def("search_sorted", [](py::handle table, py::handle values, bool isRight) {
    std::array operands{exact(table), exact(values)};
    return recordTensor([&](Recorder &recorder) {
      std::vector<ValueId> both = valuesOf(recorder, operands);
      return searchSorted(recorder.trace(), both[0], both[1], isRight);
    });
  });
  module.def("suppress_overlaps", [](py::handle boxes, py::handle threshold, py::handle limit) {
    std::array operands{exact(boxes), exact(threshold)};
    return recordTensor([&](Recorder &recorder) {
      std::vector<ValueId> both = valuesOf(recorder, operands);
      return suppressOverlaps(recorder.trace(), both[0], both[1], recorder.newSize(parseSize(limit, &recorder)));
    });
  });
}

static void addViews(py::module_ &module) {
  module.def("reshape", py::overload_cast<py::handle, py::handle>(&reshape));
  module.def("broadcast_to", [](py::handle array, py::handle shape) {
    return applyViewOp(array, [&](Trace &trace, Recorder *recorder, const TensorType &type) -> View {
      Shape sizes = parseShape(shape, recorder);
      for (std::size_t i = 0; recorder && i + type.shape.size() < sizes.size(); ++i)
        sizes[i] = recorder->newSize(sizes[i]);
      return {broadcastStep(trace, type, std::move(sizes))};
    });
  });
  module.def("transpose", [](py::handle array, const py::sequence &order) {
    return applyViewOp(array, [&](Trace &, Recorder *, const TensorType &type) -> View {
      std::vector<std::int64_t> axes;
      for (py::handle axis : order)
        axes.push_back(parseAxis(axis, type.rank()));
      return {transposeStep(type, std::move(axes))};
    });
  });
  module.def("complex_part", [](py::handle array, bool isImaginary) {
    return applyViewOp(array, [&](Trace &, Recorder *, const TensorType &type) -> View {
      Op part = isImaginary ? Op::Imag : Op::Real;
      return {{part, {.type = inferType(part, std::array{&type}, {})}}};
    });
  });
  module.def("diagonal", [](py::handle array) {
    return applyViewOp(array, [](Trace &, Recorder *, const TensorType &type) -> View { return {diagonalStep(type)}; });
  });
  module.def("sliding_windows", [](py::handle array, py::handle length) {
    return applyViewOp(array, [&](Trace &trace, Recorder *recorder, const TensorType &type) -> View {
      ViewStep windows = windowsStep(type, parseSize(length, recorder));
      return {windows, broadcastStep(trace, windows.attrs.type, windows.attrs.type.shape)}; // Which forbids writes.
    });
  });
  module.def("memory_order", [](const py::sequence &arrays) { return memoryOrderOf(exactAll(arrays)); });
  module.def("is_basic_index", isBasicIndex);
  module.def("normalize_axis", parseAxis);
  module.def("normalize_axes", parseAxes);
}

void addBuiltins(py::module_ &module) {
  addElementwise(module);
  addArrayOps(module);
  addIrregularOps(module);
  addViews(module);
}

} // namespace tj::frontend
