#include "frontend/python/Records.h"

#include <structmember.h>

namespace tj::frontend {

static bool isNamespace(const PyTypeObject *type) { return std::string_view(type->tp_name) == "types.SimpleNamespace"; }

bool isPlainInstance(py::handle object) {
  const PyTypeObject *type = Py_TYPE(object.ptr());
  return isNamespace(type) || ((type->tp_flags & Py_TPFLAGS_HEAPTYPE) && !(type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE) &&
                               type->tp_new == PyBaseObject_Type.tp_new && !type->tp_finalize);
}

bool isRecord(py::handle object) {
  static PyObject *const mark = PyUnicode_InternFromString("__dataclass_fields__");
  return isPlainInstance(object) && (isNamespace(Py_TYPE(object.ptr())) || _PyType_Lookup(Py_TYPE(object.ptr()), mark));
}

template <typename Visit> static void forEachSlot(py::handle object, Visit visit) {
  for (PyTypeObject *type = Py_TYPE(object.ptr()); type->tp_flags & Py_TPFLAGS_HEAPTYPE; type = type->tp_base)
    for (const PyMemberDef *member = type->tp_members; member && member->name; ++member)
      if (member->type == T_OBJECT_EX)
        visit(member->name, *reinterpret_cast<PyObject **>(reinterpret_cast<char *>(object.ptr()) + member->offset));
}

/// Null if it has only slots.
static py::object dictOf(py::handle object) {
  PyObject *dict = PyObject_GenericGetDict(object.ptr(), nullptr);
  if (!dict)
    PyErr_Clear();
  return py::reinterpret_steal<py::object>(dict);
}

py::dict fieldsOf(py::handle object) {
  py::object own = dictOf(object);
  py::dict fields = own ? py::dict(steal(PyDict_Copy(own.ptr()))) : py::dict();
  forEachSlot(object, [&](const char *name, PyObject *value) {
    if (value)
      fields[name] = py::handle(value);
  });
  return fields;
}

void setFields(py::handle object, const py::dict &fields) {
  py::object rest = steal(PyDict_Copy(fields.ptr()));
  forEachSlot(object, [&](const char *name, PyObject *&value) {
    Py_XSETREF(value, rest.contains(name) ? rest.attr("pop")(name).release().ptr() : nullptr);
  });
  if (py::object own = dictOf(object)) {
    PyDict_Clear(own.ptr());
    if (PyDict_Update(own.ptr(), rest.ptr()) < 0)
      throw py::error_already_set();
  }
}

py::object makeInstance(py::handle type, const py::dict &fields) {
  auto *kind = reinterpret_cast<PyTypeObject *>(type.ptr());
  py::object object = steal(kind->tp_new(kind, py::tuple().ptr(), nullptr));
  setFields(object, fields);
  return object;
}

PyObject *ownAttributes(py::handle object) {
  PyObject **dict = _PyObject_GetDictPtr(object.ptr());
  return dict && *dict && PyDict_GET_SIZE(*dict) > 0 ? *dict : nullptr;
}

} // namespace tj::frontend
