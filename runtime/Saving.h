// Turns a bound graph back into the bytes of a file.
#pragma once

#include "runtime/Weights.h"

namespace tj::runtime {

/// The file needs no binding. It holds the code of every target but a scaffold. Throws a `Failure`.
void writeGraph(const Image &image, const Weights &weights, const std::function<void(format::Bytes)> &sink);

} // namespace tj::runtime
