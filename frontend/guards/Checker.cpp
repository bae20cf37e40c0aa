// Checks guards by plain lookups. Dict versions and watchers would be faster, but miss stores in some CPython releases.
//
// A check frees nothing. It allocates only an iterator or a missing `__dict__`; that may start the garbage collector,
// which may expire the checker, so both places look at `isExpired` before they touch a borrowed object again.

#include "frontend/guards/Checker.h"

#include <structmember.h>

#include <algorithm>
#include <array>

namespace tj::guards {
namespace {

PyTypeObject *asType(PyObject *object) { return reinterpret_cast<PyTypeObject *>(object); }

const PyMemberDef &memberOf(PyObject *descriptor) {
  return *reinterpret_cast<PyMemberDescrObject *>(descriptor)->d_member;
}

bool isSlotOf(PyObject *descriptor, PyObject *owner) {
  return Py_IS_TYPE(descriptor, &PyMemberDescr_Type) &&
         (memberOf(descriptor).type == T_OBJECT || memberOf(descriptor).type == T_OBJECT_EX) &&
         PyObject_TypeCheck(owner, PyDescr_TYPE(descriptor));
}

PyObject *readSlot(PyObject *owner, PyObject *descriptor) {
  const PyMemberDef &member = memberOf(descriptor);
  PyObject *value = *reinterpret_cast<PyObject **>(reinterpret_cast<char *>(owner) + member.offset);
  return member.type == T_OBJECT ? orNone(value) : value;
}

Reference dictOf(PyObject *owner) {
  return Reference(PyDict_CheckExact(owner) ? Py_NewRef(owner) : attributesOf(owner));
}

/// A number that changes whenever the class or a base does, or 0. A lookup makes CPython assign one.
unsigned versionOf(PyTypeObject *type) {
  static PyObject *const kAnyName = PyUnicode_InternFromString("__call__");
  _PyType_Lookup(type, kAnyName);
  return type->tp_version_tag;
}

} // namespace

PyObject *attributesOf(PyObject *object) {
  PyObject *dict = PyObject_GenericGetDict(object, nullptr);
  if (!dict)
    PyErr_Clear();
  return dict;
}

bool Checker::suits(Kind kind, PyObject *owner, std::span<const Entry> guardEntries) const {
  size_t count = guardEntries.size();
  switch (kind) {
  case Kind::Lookup:
  case Kind::Scan:
  case Kind::Size:
    return dictOf(owner) != nullptr;
  case Kind::Contents:
    return PyDict_Check(owner);
  case Kind::Type:
    return count == 1;
  case Kind::Class:
    return count >= 1 && PyType_Check(owner) && PyType_HasFeature(asType(owner), Py_TPFLAGS_HEAPTYPE);
  case Kind::List:
    return PyList_Check(owner);
  case Kind::Iterate:
    return count >= 1 && PyType_Check(guardEntries[0].key) && asType(guardEntries[0].key)->tp_iter &&
           PyObject_TypeCheck(owner, asType(guardEntries[0].key));
  case Kind::Function:
    return PyFunction_Check(owner);
  case Kind::Cell:
    return count == 1 && PyCell_Check(owner);
  case Kind::Slot:
    return count == 1 && isSlotOf(guardEntries[0].key, owner);
  case Kind::Tensor:
    return PyObject_TypeCheck(owner, hooks.type);
  case Kind::Array:
  case Kind::Layout:
    return isArray(owner);
  }
  return false;
}

bool Checker::add(Kind kind, PyObject *path, PyObject *owner, std::span<const Entry> guardEntries) {
  if (!suits(kind, owner, guardEntries))
    return false;
  uint64_t state = 0;
  if (kind == Kind::Size) {
    state = PyDict_GET_SIZE(dictOf(owner).get());
  } else if (kind == Kind::Tensor) {
    state = hooks.typeHash(owner);
    tensors.insert(owner);
  } else if (kind == Kind::Array || kind == Kind::Layout) {
    state = snapshots.size();
    snapshots.emplace_back(owner, kind == Kind::Array);
  }
  guards.push_back(
      {kind, static_cast<uint32_t>(entries.size()), static_cast<uint32_t>(guardEntries.size()), owner, path, state});
  entries.insert(entries.end(), guardEntries.begin(), guardEntries.end());
  return true;
}

std::optional<Change> Checker::findChange(std::span<PyObject *const> objects, std::span<PyObject *const> arrays) {
  using enum Change::Cause;
  if (isExpired)
    return Change{Expired};
  if (!std::ranges::equal(objects, arguments, sameValue))
    return Change{Argument};
  changedKey = nullptr;
  for (Guard &guard : guards)
    if (!check(guard))
      return isExpired ? Change{Expired} : Change{Value, guard.path, changedKey};
  if (std::ranges::any_of(arrays, [&](PyObject *array) { return isCaptured(array); }))
    return Change{Alias};
  return std::nullopt;
}

bool Checker::isCaptured(PyObject *array) const {
  if (!tensors.empty() && tensors.contains(array))
    return true;
  return !snapshots.empty() && isArray(array) &&
         std::ranges::any_of(snapshots, [&](const ArraySnapshot &snapshot) { return snapshot.mayOverlap(array); });
}

bool Checker::check(Guard &guard) {
  PyObject *owner = guard.owner;
  std::span<const Entry> expected(entries.data() + guard.firstEntry, guard.entryCount);
  switch (guard.kind) {
  case Kind::Lookup:
  case Kind::Scan:
  case Kind::Size:
    return checkDict(guard, expected);
  case Kind::Contents:
    return scan(owner, expected);
  case Kind::Type:
    return matches(reinterpret_cast<PyObject *>(Py_TYPE(owner)), expected[0]);
  case Kind::Class:
    return checkClass(guard, expected);
  case Kind::List:
    return matchAll({PySequence_Fast_ITEMS(owner), static_cast<size_t>(PyList_GET_SIZE(owner))}, expected);
  case Kind::Iterate:
    return checkIteration(owner, expected);
  case Kind::Function:
    return matchAll(std::array{PyFunction_GET_CODE(owner), orNone(PyFunction_GET_DEFAULTS(owner)),
                               orNone(PyFunction_GET_KW_DEFAULTS(owner))},
                    expected);
  case Kind::Cell:
    return sameValue(PyCell_GET(owner), expected[0].value);
  case Kind::Slot:
    return sameValue(readSlot(owner, expected[0].key), expected[0].value);
  case Kind::Tensor:
    return hooks.typeHash(owner) == guard.state;
  case Kind::Array:
  case Kind::Layout:
    return snapshots[guard.state].matches(owner);
  }
  return false;
}

bool Checker::checkDict(const Guard &guard, std::span<const Entry> expected) {
  Reference owner(Py_NewRef(guard.owner));
  Reference dict = dictOf(owner.get());
  if (!dict || isExpired)
    return false;
  if (guard.kind == Kind::Size)
    return static_cast<uint64_t>(PyDict_GET_SIZE(dict.get())) == guard.state;
  return guard.kind == Kind::Lookup ? lookUp(dict.get(), expected) : scan(dict.get(), expected);
}

bool Checker::checkClass(Guard &guard, std::span<const Entry> expected) {
  PyTypeObject *type = asType(guard.owner);
  if (guard.state != 0 && guard.state == type->tp_version_tag)
    return true;
  if (!matches(type->tp_bases, expected[0]) || !scan(type->tp_dict, expected.subspan(1)))
    return false;
  guard.state = versionOf(type);
  return true;
}

bool Checker::checkIteration(PyObject *owner, std::span<const Entry> expected) {
  Reference container(Py_NewRef(owner));
  Reference iterator(asType(expected[0].key)->tp_iter(owner));
  bool same = iterator && !isExpired;
  for (size_t i = 1; same && i <= expected.size(); ++i) {
    Reference item(PyIter_Next(iterator.get()));
    same = sameValue(item.get(), i < expected.size() ? expected[i].value : nullptr);
  }
  PyErr_Clear();
  return same;
}

bool Checker::lookUp(PyObject *dict, std::span<const Entry> expected) {
  // The keys are strings, so the lookups cannot fail.
  return std::ranges::all_of(
      expected, [&](const Entry &entry) { return matches(PyDict_GetItemWithError(dict, entry.key), entry); });
}

bool Checker::scan(PyObject *dict, std::span<const Entry> expected) {
  if (PyDict_GET_SIZE(dict) != std::ssize(expected))
    return false;
  Py_ssize_t position = 0;
  for (const Entry &entry : expected) {
    PyObject *key = nullptr;
    PyObject *value = nullptr;
    PyDict_Next(dict, &position, &key, &value);
    if (!sameValue(key, entry.key) || (entry.value && !matches(value, entry)))
      return false;
  }
  return true;
}

bool Checker::matches(PyObject *actual, const Entry &entry) {
  if (sameValue(actual, entry.value))
    return true;
  changedKey = entry.key;
  return false;
}

bool Checker::matchAll(std::span<PyObject *const> actual, std::span<const Entry> expected) {
  return std::ranges::equal(actual, expected, [&](PyObject *item, const Entry &entry) { return matches(item, entry); });
}

} // namespace tj::guards
