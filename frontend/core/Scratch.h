// Working objects that keep their capacity from one call to the next, so that a warm call does not allocate.
#pragma once

#include <memory>
#include <vector>

namespace tj::frontend {

/// Borrows a cleared `T` for its lifetime. Calls may nest, and threads may take turns.
template <typename T> class Scratch {
public:
  Scratch() {
    if (spares.empty()) {
      object = new T();
    } else {
      object = spares.back();
      spares.pop_back();
    }
  }
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() {
    object->clear();
    spares.push_back(object);
  }

  T *operator->() const { return object; }
  T &operator*() const { return *object; }

private:
  /// Never destroyed, as a thread may still be in a call when the process exits.
  static inline std::vector<T *> &spares = *new std::vector<T *>();
  T *object;
};

} // namespace tj::frontend
