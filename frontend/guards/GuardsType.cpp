// The Python type `Guards`: a Checker, and the references that keep what it names alive.
//
// Whatever can be is held weakly, so that guards do not keep a dropped model or closure alive. Once such an object
// dies the guards can never hold again: they expire, and let go of everything else too.

#include "frontend/guards/Checker.h"
#include "frontend/guards/Guards.h"

#include <structmember.h>

#include <algorithm>
#include <array>
#include <cstddef>

namespace tj::guards {
namespace {

TensorHooks tensorHooks;

struct GuardsObject {
  PyObject base;
  Checker *checker;
  PyObject *pins; ///< A list of objects and weak references.
  PyObject *weakReferences;
};

GuardsObject *asGuards(PyObject *object) { return reinterpret_cast<GuardsObject *>(object); }

std::span<PyObject *const> itemsOf(PyObject *tuple) {
  return {PySequence_Fast_ITEMS(tuple), static_cast<size_t>(PyTuple_GET_SIZE(tuple))};
}

int expire(PyObject *self) {
  asGuards(self)->checker->expire();
  Py_CLEAR(asGuards(self)->pins);
  return 0;
}

PyObject *onDeath(PyObject *weakGuards, PyObject * /*deadReference*/) {
  PyObject *self = PyObject_CallNoArgs(weakGuards);
  if (!self)
    return nullptr;
  if (self != Py_None)
    expire(self);
  Py_DECREF(self);
  Py_RETURN_NONE;
}

PyMethodDef onDeathMethod = {"on_death", onDeath, METH_O, nullptr};

/// Fills a new Guards object. A method that returns false has set an exception.
class Builder {
public:
  Builder(GuardsObject *guards, PyObject *callback) : guards(guards), callback(callback) {}

  bool addArgument(PyObject *object) {
    guards->checker->addArgument(object);
    return pin(object);
  }

  bool addRow(PyObject *row) {
    unsigned char kind = 0;
    PyObject *path = nullptr;
    PyObject *owner = nullptr;
    PyObject *pairs = nullptr;
    if (!PyTuple_Check(row) || !PyArg_ParseTuple(row, "bUOO!", &kind, &path, &owner, &PyTuple_Type, &pairs))
      return reject(row);
    std::vector<Entry> entries;
    for (PyObject *pair : itemsOf(pairs)) {
      Entry &entry = entries.emplace_back();
      if (!PyTuple_Check(pair) || !PyArg_UnpackTuple(pair, "entry", 1, 2, &entry.key, &entry.value))
        return reject(row);
      if (!pin(entry.key) || (entry.value && !pin(entry.value)))
        return false;
    }
    if (!pin(path) || !pin(owner))
      return false;
    return guards->checker->add(static_cast<Kind>(kind), path, owner, entries) || reject(row);
  }

private:
  static bool reject(PyObject *row) {
    PyErr_Format(PyExc_ValueError, "not a guard: %R", row);
    return false;
  }

  bool pin(PyObject *object) {
    if (!pinned.insert(object).second)
      return true;
    // A bound method is made anew at each use, so a weak reference to one would die at once.
    bool weak = PyType_SUPPORTS_WEAKREFS(Py_TYPE(object)) && !PyMethod_Check(object);
    PyObject *reference = weak ? PyWeakref_NewRef(object, callback) : Py_NewRef(object);
    bool kept = reference && PyList_Append(guards->pins, reference) == 0;
    Py_XDECREF(reference);
    return kept;
  }

  GuardsObject *guards;
  PyObject *callback;
  std::unordered_set<PyObject *> pinned;
};

bool fill(PyObject *self, PyObject *rows, PyObject *objects) {
  Reference weakSelf(PyWeakref_NewRef(self, nullptr));
  Reference callback(weakSelf ? PyCFunction_New(&onDeathMethod, weakSelf.get()) : nullptr);
  if (!callback)
    return false;
  Builder builder(asGuards(self), callback.get());
  return std::ranges::all_of(itemsOf(objects), [&](PyObject *object) { return builder.addArgument(object); }) &&
         std::ranges::all_of(itemsOf(rows), [&](PyObject *row) { return builder.addRow(row); });
}

PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject * /*keywords*/) {
  PyObject *rows = nullptr;
  PyObject *objects = nullptr;
  if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &rows, &PyTuple_Type, &objects))
    return nullptr;
  Reference self(type->tp_alloc(type, 0));
  if (!self)
    return nullptr;
  GuardsObject *guards = asGuards(self.get());
  guards->checker = new Checker(tensorHooks);
  guards->pins = PyList_New(0);
  return guards->pins && fill(self.get(), rows, objects) ? self.release() : nullptr;
}

int traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(asGuards(self)->pins);
  return 0;
}

void destroy(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  expire(self);
  delete asGuards(self)->checker;
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject *findChange(PyObject *self, PyObject *arguments) {
  static constexpr std::array kCauses = {"expired", "argument", "alias", "value"};
  PyObject *objects = nullptr;
  PyObject *arrays = nullptr;
  if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &objects, &PyTuple_Type, &arrays))
    return nullptr;
  std::optional<Change> change = asGuards(self)->checker->findChange(itemsOf(objects), itemsOf(arrays));
  if (!change)
    Py_RETURN_NONE;
  // Making the tuple may start the collector, and so expire the guards.
  Reference path(Py_NewRef(orNone(change->path)));
  Reference key(Py_NewRef(orNone(change->key)));
  return Py_BuildValue("sOO", kCauses[static_cast<size_t>(change->cause)], path.get(), key.get());
}

PyObject *isExpired(PyObject *self, void * /*closure*/) { return PyBool_FromLong(asGuards(self)->checker->expired()); }

PyObject *attributesOrNone(PyObject * /*module*/, PyObject *object) {
  PyObject *dict = attributesOf(object);
  return dict ? dict : Py_NewRef(Py_None);
}

PyMethodDef methods[] = {
    {"find_change", findChange, METH_VARARGS, "None if the guards hold for (objects, arrays), or (cause, path, key)."},
    {}};
PyGetSetDef properties[] = {{"expired", isExpired, nullptr, "Whether an object that they name has died.", nullptr}, {}};
PyMemberDef members[] = {{"__weaklistoffset__", T_PYSSIZET, offsetof(GuardsObject, weakReferences), READONLY, nullptr},
                         {}};
PyMethodDef functions[] = {
    {"attributes_of", attributesOrNone, METH_O, "The real __dict__ of an object, or None. Runs no Python code."}, {}};

PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void *>(create)},
                       {Py_tp_dealloc, reinterpret_cast<void *>(destroy)},
                       {Py_tp_traverse, reinterpret_cast<void *>(traverse)},
                       {Py_tp_clear, reinterpret_cast<void *>(expire)},
                       {Py_tp_methods, methods},
                       {Py_tp_getset, properties},
                       {Py_tp_members, members},
                       {}};
PyType_Spec spec = {"tracejit._core.Guards", sizeof(GuardsObject), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE, slots};

} // namespace

bool addToModule(PyObject *module, TensorHooks hooks) {
  tensorHooks = hooks;
  Reference type(importNumPy() ? PyType_FromSpec(&spec) : nullptr);
  return type && PyModule_AddObjectRef(module, "Guards", type.get()) == 0 &&
         PyModule_AddObjectRef(module, "TensorType", reinterpret_cast<PyObject *>(hooks.type)) == 0 &&
         PyModule_AddFunctions(module, functions) == 0;
}

bool hold(PyObject *guards, std::span<PyObject *const> objects, std::span<PyObject *const> arrays) {
  Reference keptAlive(Py_NewRef(guards));
  return !asGuards(guards)->checker->findChange(objects, arrays);
}

} // namespace tj::guards
