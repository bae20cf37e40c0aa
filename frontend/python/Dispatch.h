// The ops that Tensors and stand-ins have as operators: each is recorded, run at once, or left to NumPy.
#pragma once

#include "frontend/python/Operands.h"

namespace tj::frontend {

/// Tensor if any of the objects is one.
Flavor flavorOf(Objects operands);

/// Null if an operand is not something to compute with. Throws `NoLowering` where NumPy must do the work.
py::object applyElementwise(const Elementwise &function, Objects operands, Flavor flavor);
py::object applyMatmul(Objects operands, Flavor flavor);

/// Gives a Tensor the value of another.
void resetTensor(py::handle tensor, py::handle value);
/// Writes an op's result over a stand-in, as NumPy's `out=` does.
void storeResult(py::handle target, py::handle result);

/// A Tensor or a stand-in, seen through the steps that `makeView(trace, recorder or null, type)` gives.
py::object applyViewOp(py::handle array, const std::function<View(Trace &, Recorder *, const TensorType &)> &makeView);

/// The slots that both types share: numbers, comparisons and subscripts.
std::vector<PyType_Slot> operatorSlots();

py::object getItem(py::handle array, py::handle key);
void setItem(py::handle array, py::handle key, py::handle value);

} // namespace tj::frontend
