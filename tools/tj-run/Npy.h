// The bytes of NumPy's .npy files.
#pragma once

#include "tools/tj-run/Array.h"

namespace tj::tools {

/// Takes format versions 1 to 3, either byte order, and C or Fortran order. Throws `std::runtime_error` with `origin`
/// and the cause.
Array parseNpy(std::string_view bytes, const std::string &origin);
std::string formatNpy(const Array &array);

} // namespace tj::tools
