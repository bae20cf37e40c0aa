// Finds, before a body runs, the arrays that it could reach without going through its array arguments.
#pragma once

#include "frontend/python/Objects.h"

#include <unordered_set>

namespace tj::frontend {

struct Reach {
  /// The memory of each array. It serves only to test for overlap.
  std::vector<Buffer> memory;
  /// All that was reached. These serve only to be compared.
  std::unordered_set<PyObject *> objects;
  /// Whether the user's code has an `is` with no constant on its right, and whether it loads the built-in `id`.
  bool testsIdentity = false, callsId = false;
};

/// Follows cells, defaults and containers, and the globals and attributes that the user's code names, up to a cap.
Reach findReach(py::handle body, Objects objects);

} // namespace tj::frontend
