// The C half of `Tensor`.
#include "frontend/python/Dispatch.h"
#include "frontend/python/Methods.h"

namespace tj::frontend {

static PyObject *createTensor(PyTypeObject *type, PyObject * /*arguments*/, PyObject * /*keywords*/) {
  return guarded([&] {
    Recorder *recorder = Recorder::current();
    Ref<Cell> cell = new Cell;
    if (recorder)
      recorder->claim(*cell);
    return makeTensor(cell, type);
  });
}

static PyObject *getTensorShape(PyObject *self, void * /*closure*/) {
  return guarded([&] {
    Cell &cell = cellOf(self);
    if (Recorder *recorder = Recorder::current())
      return recorder->ask([&] { return makeShape(recorder->trace(), recorder->typeOf(cell).shape, package.shape); });
    Recorder::compute(cell, "another thread uses a value");
    return makeShape(Trace::withoutSymbols(), cell.buffer.type().shape, package.shape);
  });
}

static PyGetSetDef tensorProperties[] = {
    {"shape", getTensorShape, nullptr, "The sizes: ints, or symbolic ints inside a trace.", nullptr},
    {"ndim", [](PyObject *self, void *) { return PyLong_FromLong(cellOf(self).rank()); }, nullptr,
     "The number of axes.", nullptr},
    {"dtype", [](PyObject *self, void *) { return dtypeObject(cellOf(self).dtype()).release().ptr(); }, nullptr,
     "The elements' type, as a numpy.dtype.", nullptr},
    {"T", [](PyObject *self, void *) { return guarded([&] { return transpose(self); }); }, nullptr,
     "The axes in reverse order.", nullptr},
    {},
};

static PyObject *reshapeMethod(PyObject *self, PyObject *sizes) {
  return guarded([&] {
    py::object shape = borrow(itemsOf(sizes).size() == 1 ? itemsOf(sizes)[0] : sizes);
    if (Recorder::current() && isTensor(shape))
      shape = py::handle(self).attr("_complete_shape")(shape);
    return reshape(self, shape);
  });
}

static PyMethodDef tensorMethods[] = {
    {"reshape", reshapeMethod, METH_VARARGS, "Takes the sizes, or one sequence of them. One may be -1."}, {}};

void addTensorType(py::module_ &module) {
  std::vector<PyType_Slot> slots = operatorSlots();
  slots.insert(slots.end(), {slot(Py_tp_new, createTensor), slot(Py_tp_dealloc, deallocate<TensorObject>),
                             slot(Py_tp_hash, PyBaseObject_Type.tp_hash), slot(Py_tp_getset, tensorProperties),
                             slot(Py_tp_methods, tensorMethods)});
  tensorBase = addType(module, "tracejit._core.TensorBase", sizeof(TensorObject), std::move(slots));
}

} // namespace tj::frontend
