#include "frontend/python/Methods.h"

#include "frontend/core/Ops.h"
#include "frontend/python/Dispatch.h"
#include "frontend/python/MemoryOrder.h"

namespace tj::frontend {

py::object recordReduction(std::string_view name, py::handle array, py::handle axis, bool keepsDims, py::handle dtype) {
  Recorder &recorder = requireRecorder();
  Operand operand = Operand::require(array, Flavor::NumPy);
  if (operand.kind != Operand::Kind::Tensor && operand.kind != Operand::Kind::StandIn)
    throw NoLowering();
  Flavor flavor = operand.kind == Operand::Kind::Tensor ? Flavor::Tensor : Flavor::NumPy;
  DType working = dtype.is_none() ? reductionType(flavor, name, operand.type.dtype) : parseDType(dtype);
  std::vector<std::int64_t> axes =
      parseAxes(axis, flavor == Flavor::Tensor ? cellOf(operand.object).rank() : asStandIn(operand.object).rank());
  return recorder.record([&] {
    ValueId value = reduce(recorder.trace(), name, operand.value(recorder, working), axes, keepsDims);
    if (flavor == Flavor::Tensor)
      return makeResult(recorder, value, flavor);
    MemoryOrder order = memoryOrderOf({&operand, 1});
    return makeResult(recorder, value, keepsDims ? order : withoutAxes(order, axes));
  });
}

py::object tryPlainReduction(std::string_view name, py::handle array, Objects arguments, PyObject *keywords) {
  if (!isTraced(array) || asStandIn(array).rank() == 0 || arguments.size() > 1 ||
      (isComplex(asStandIn(array).dtype()) && (name == "max" || name == "min")))
    return {};
  PyObject *axis = arguments.empty() ? Py_None : arguments[0];
  bool keepsDims = false;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; keywords && PyDict_Next(keywords, &position, &key, &value);) {
    if (arguments.empty() && PyUnicode_CompareWithASCIIString(key, "axis") == 0)
      axis = value;
    else if (PyBool_Check(value) && PyUnicode_CompareWithASCIIString(key, "keepdims") == 0)
      keepsDims = value == Py_True;
    else
      return {};
  }
  if (axis != Py_None && !PyLong_CheckExact(axis) && !PyTuple_CheckExact(axis))
    return {};
  return recordReduction(name, array, axis, keepsDims, Py_None);
}

py::object reshape(py::handle array, py::handle shape) {
  return applyViewOp(array, [&](Trace &trace, Recorder *recorder, const TensorType &type) {
    View view;
    view.push_back(reshapeStep(trace, type, parseShape(shape, recorder)));
    return view;
  });
}

py::object transpose(py::handle array) {
  return applyViewOp(array, [](Trace &, Recorder *, const TensorType &type) {
    std::vector<std::int64_t> axes(type.rank());
    for (int axis = 0; axis < type.rank(); ++axis)
      axes[axis] = type.rank() - 1 - axis;
    View view;
    view.push_back(transposeStep(type, std::move(axes)));
    return view;
  });
}

} // namespace tj::frontend
