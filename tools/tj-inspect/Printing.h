// A file's description as tables.
#pragma once

#include "tools/tj-inspect/Description.h"

#include <ostream>

namespace tj::tools {

/// The tables that may be long.
struct Details {
  bool kernels = false, memory = false, weights = false;
};

void print(std::ostream &out, const Json &file, const Details &details);

} // namespace tj::tools
