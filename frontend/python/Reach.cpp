#include "frontend/python/Reach.h"

#include <opcode.h>
#include <string_view>

namespace tj::frontend {
namespace {

/// About a millisecond's work.
constexpr std::size_t kMaxObjects = 20000;

Buffer bytesOf(PyArrayObject *array) {
  Buffer bytes;
  bytes.dtype = DType::U8;
  bytes.data = PyArray_BYTES(array);
  std::int64_t length = PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    std::int64_t reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
    bytes.data += std::min<std::int64_t>(reach, 0);
    length += std::abs(reach);
  }
  bytes.shape.push(PyArray_SIZE(array) == 0 ? 0 : length);
  bytes.strides.push(1);
  return bytes;
}

bool isArray(PyObject *object) { return PyArray_Check(object) || isStandIn(object); }
bool mayLeadToMemory(PyObject *object) { return PyObject_IS_GC(object) || isArray(object); }

bool isOneOf(PyObject *name, std::initializer_list<const char *> names) {
  return std::ranges::any_of(names,
                             [&](const char *each) { return PyUnicode_CompareWithASCIIString(name, each) == 0; });
}

std::string_view pathOf(PyObject *file) {
  const char *path = file && PyUnicode_Check(file) ? PyUnicode_AsUTF8(file) : nullptr;
  PyErr_Clear();
  return path ? path : "";
}

class Walker {
public:
  Reach run(py::handle body, Objects objects) {
    rootGlobals = PyFunction_Check(body.ptr()) ? PyFunction_GET_GLOBALS(body.ptr()) : nullptr;
    enqueue(body.ptr());
    for (PyObject *object : objects)
      enqueue(object);
    for (std::size_t next = 0; next < queue.size(); ++next) // NOLINT(modernize-loop-convert): the queue grows.
      visit(queue[next].ptr());
    found.objects = std::move(seen);
    return std::move(found);
  }

private:
  void enqueue(PyObject *object) {
    if (object && queue.size() < kMaxObjects && mayLeadToMemory(object) && seen.insert(object).second)
      queue.push_back(borrow(object));
  }

  void visit(PyObject *object) {
    if (PyArray_Check(object)) {
      found.memory.push_back(bytesOf(asNdarray(object)));
      if (PyArray_TYPE(asNdarray(object)) == NPY_OBJECT && PyArray_SIZE(asNdarray(object)) < npy_intp{kMaxObjects})
        enqueue(steal(PyArray_ToList(asNdarray(object))).ptr());
    } else if (isStandIn(object)) {
      if (const Cell &cell = *asStandIn(object).cell; cell.hasMemory())
        found.memory.push_back(cell.buffer);
    } else if (PyWeakref_CheckRefExact(object)) {
      enqueue(py::handle(object)().ptr());
    } else if (PyFunction_Check(object)) {
      visitFunction(object);
    } else if (PyModule_Check(object)) {
      if (isUsers(PyDict_GetItemString(PyModule_GetDict(object), "__file__")))
        addNamespace(PyModule_GetDict(object));
    } else if (PyType_Check(object)) {
      auto *type = reinterpret_cast<PyTypeObject *>(object);
      if (!(type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE)) {
        addNamespace(type->tp_dict);
        enqueue(type->tp_bases);
      }
    } else if (PyCFunction_Check(object)) {
      if (PyObject *owner = PyCFunction_GET_SELF(object); owner && !PyModule_Check(owner))
        enqueue(owner);
    } else {
      visitInstance(object);
    }
  }

  void visitInstance(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    if (type->tp_dictoffset != 0 || (type->tp_flags & Py_TPFLAGS_MANAGED_DICT)) {
      py::object attributes = steal(PyObject_GenericGetDict(object, nullptr));
      seen.insert(attributes.ptr());
      addNamespace(attributes.ptr());
      if (isInstalled(type)) // Its methods are not searched for names.
        for (auto [key, value] : py::reinterpret_borrow<py::dict>(attributes))
          if (isArray(value.ptr()) || PyDict_Check(value.ptr()) || PyList_Check(value.ptr()))
            enqueue(value.ptr());
      // From Python 3.13 an instance's traversal gives the attributes and not their dict.
      if (!PyDict_Check(object) && !PyList_Check(object) && !PyTuple_Check(object) &&
          type->tp_basicsize <= static_cast<Py_ssize_t>(sizeof(PyObject) + 2 * sizeof(void *)))
        return enqueue(reinterpret_cast<PyObject *>(type));
    }
    auto take = [](PyObject *referent, void *walker) {
      static_cast<Walker *>(walker)->enqueue(referent);
      return 0;
    };
    type->tp_traverse(object, take, this);
  }

  void visitFunction(PyObject *function) {
    for (PyObject *part :
         {PyFunction_GET_CLOSURE(function), PyFunction_GET_DEFAULTS(function), PyFunction_GET_KW_DEFAULTS(function)})
      enqueue(part);
    auto *code = reinterpret_cast<PyCodeObject *>(PyFunction_GET_CODE(function));
    PyObject *globals = PyFunction_GET_GLOBALS(function);
    if (globals == rootGlobals || (!isLibraryCode(code) && isUsers(code->co_filename)))
      visitCode(code, globals);
  }

  void findUsesOfIdentity(PyCodeObject *code, PyObject *globals) {
    const py::object bytes = steal(PyCode_GetCode(code));
    const auto *words = reinterpret_cast<const std::uint8_t *>(PyBytes_AS_STRING(bytes.ptr()));
    std::size_t argument = 0;
    for (Py_ssize_t i = 2; i < PyBytes_GET_SIZE(bytes.ptr()); i += 2) {
      argument = (words[i - 2] == EXTENDED_ARG ? argument << 8 : 0) | words[i + 1];
      found.testsIdentity |= words[i] == IS_OP && words[i - 2] != LOAD_CONST;
      if (words[i] == LOAD_GLOBAL) {
        PyObject *name = itemsOf(code->co_names)[argument >> 1];
        found.callsId |= isOneOf(name, {"id"}) && !PyDict_GetItem(globals, name);
      }
    }
  }

  void visitCode(PyCodeObject *code, PyObject *globals) {
    findUsesOfIdentity(code, globals);
    for (PyObject *name : itemsOf(code->co_names)) {
      enqueue(PyDict_GetItem(globals, name));
      addName(name);
    }
    for (PyObject *constant : itemsOf(code->co_consts)) {
      if (PyCode_Check(constant))
        visitCode(reinterpret_cast<PyCodeObject *>(constant), globals);
      else if (PyUnicode_CheckExact(constant)) // As in getattr(state, "name").
        addName(constant);
    }
  }

  /// Installed packages do not hold the caller's arrays, and walking them would use up the cap.
  static bool isUsers(PyObject *file) {
    const std::string_view path = pathOf(file);
    return !path.empty() && path.find("/lib/python") == std::string_view::npos && !package.holds(path);
  }

  /// But for tracejit's own, whose traced functions remember earlier arguments.
  bool isInstalled(PyTypeObject *type) {
    auto [entry, isNew] = installedTypes.try_emplace(type, false);
    if (isNew && (type->tp_flags & Py_TPFLAGS_HEAPTYPE)) {
      PyObject *name = PyDict_GetItemString(type->tp_dict, "__module__");
      PyObject *module = name ? PyDict_GetItem(PyImport_GetModuleDict(), name) : nullptr;
      PyObject *file =
          module && PyModule_Check(module) ? PyDict_GetItemString(PyModule_GetDict(module), "__file__") : nullptr;
      entry->second = file && !isUsers(file) && !package.holds(pathOf(file));
    }
    return entry->second;
  }

  /// Names are interned, so their addresses tell them apart.
  void addName(PyObject *name) {
    if (!names.insert(name).second)
      return;
    for (auto [entry, end] = unnamed.equal_range(name); entry != end; ++entry)
      enqueue(entry->second);
    if (!namesAll && isOneOf(name, {"vars", "__dict__", "getattr"})) {
      namesAll = true;
      for (auto [key, value] : unnamed)
        enqueue(value);
    }
  }

  void addNamespace(PyObject *attributes) {
    for (auto [key, value] : py::reinterpret_borrow<py::dict>(attributes)) {
      bool isSpecialMethod = PyFunction_Check(value.ptr()) && PyUnicode_Check(key.ptr()) &&
                             PyUnicode_GET_LENGTH(key.ptr()) > 4 && PyUnicode_READ_CHAR(key.ptr(), 1) == '_' &&
                             PyUnicode_CompareWithASCIIString(key.ptr(), "__init__") != 0;
      if (namesAll || isSpecialMethod || names.contains(key.ptr()))
        enqueue(value.ptr());
      else if (mayLeadToMemory(value.ptr()))
        unnamed.emplace(key.ptr(), value.ptr());
    }
  }

  Reach found;
  PyObject *rootGlobals = nullptr;
  std::vector<py::object> queue;
  std::unordered_set<PyObject *> seen, names;
  /// Attributes that no code has named so far.
  std::unordered_multimap<PyObject *, PyObject *> unnamed;
  bool namesAll = false;
  std::unordered_map<PyTypeObject *, bool> installedTypes;
};

} // namespace

Reach findReach(py::handle body, Objects objects) { return Walker().run(body, objects); }

} // namespace tj::frontend
