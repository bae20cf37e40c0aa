// A list of guards, and the loop that checks them.
#pragma once

#include "frontend/guards/Guards.h"
#include "frontend/guards/Values.h"

#include <optional>
#include <unordered_set>
#include <vector>

namespace tj::guards {

/// What a guard's entries say about its owner. The numbers are those of `Kind` in tracejit/_guards/rows.py.
enum class Kind : uint8_t {
  Lookup,   ///< These keys have these values, or are absent. The dict is the owner, or else the owner's `__dict__`.
  Scan,     ///< The same dict has just these keys, in order, with these values where one is given.
  Size,     ///< The same dict has as many keys as it had.
  Contents, ///< As Scan, for the items of a dict or of an instance of a subclass.
  Type,     ///< The owner has this class.
  Class,    ///< A class has these bases, and then attributes as for Scan.
  List,     ///< A list has just these items.
  Iterate,  ///< The first entry is a built-in container type. Its iterator gives just the other entries.
  Function, ///< A function has this code, these defaults and these keyword defaults.
  Cell,     ///< A cell has this value, or none.
  Slot,     ///< The slot whose descriptor is the key has this value, or none.
  Tensor,   ///< A Tensor has the dtype and shape that it had.
  Array,    ///< An ndarray has this dtype, and the layout and content that it had.
  Layout,   ///< As Array, whatever the content.
};

struct Entry {
  PyObject *key;
  PyObject *value; ///< May be null.
};

struct Guard {
  Kind kind;
  uint32_t firstEntry;
  uint32_t entryCount;
  PyObject *owner;
  PyObject *path; ///< How the body reaches the owner, for messages.
  uint64_t state; ///< What `Checker::add` noted of the owner.
};

/// The first difference that a check found.
struct Change {
  enum class Cause : uint8_t { Expired, Argument, Alias, Value } cause;
  PyObject *path = nullptr;
  PyObject *key = nullptr;
};

/// Borrows every object that it names. Whoever keeps them alive calls `expire` before one of them is freed.
class Checker {
public:
  explicit Checker(TensorHooks hooks) : hooks(hooks) {}

  void addArgument(PyObject *object) { arguments.push_back(object); }
  /// False, with no guard added, if the owner or the entries do not suit the kind.
  bool add(Kind kind, PyObject *path, PyObject *owner, std::span<const Entry> guardEntries);

  void expire() { isExpired = true; }
  bool expired() const { return isExpired; }

  std::optional<Change> findChange(std::span<PyObject *const> objects, std::span<PyObject *const> arrays);

private:
  bool suits(Kind kind, PyObject *owner, std::span<const Entry> guardEntries) const;
  bool isCaptured(PyObject *array) const;
  bool check(Guard &guard);
  bool checkDict(const Guard &guard, std::span<const Entry> expected);
  bool checkClass(Guard &guard, std::span<const Entry> expected);
  bool checkIteration(PyObject *owner, std::span<const Entry> expected);
  bool lookUp(PyObject *dict, std::span<const Entry> expected);
  bool scan(PyObject *dict, std::span<const Entry> expected);
  bool matches(PyObject *actual, const Entry &entry);
  bool matchAll(std::span<PyObject *const> actual, std::span<const Entry> expected);

  TensorHooks hooks;
  std::vector<PyObject *> arguments;
  std::vector<Guard> guards;
  std::vector<Entry> entries;
  std::vector<ArraySnapshot> snapshots;
  std::unordered_set<PyObject *> tensors;
  PyObject *changedKey = nullptr;
  bool isExpired = false;
};

/// A new reference to the real dict of an instance, module or class, or null if it has none. Sets no exception.
PyObject *attributesOf(PyObject *object);

} // namespace tj::guards
