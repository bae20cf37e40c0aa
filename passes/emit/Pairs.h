// Complex values in a kernel, which only loads and stores them. In memory their real and imaginary parts alternate. In
// registers one `Val` of the real type holds all the real parts and then all the imaginary ones.
#pragma once

#include "passes/emit/Memory.h"

namespace tj::emit {

Val pairOf(const Val &real, const Val &imaginary);
/// The real parts for 0, and the imaginary ones for 1.
Val halfOf(const Val &pair, int half);

/// Consecutive complex numbers, from the address of the first real part. The width must have several lanes.
Val loadPairs(const Ptr &from, Width width, const Count &count);
void storePairs(const Val &pair, const Ptr &to, Width width, const Count &count);

} // namespace tj::emit
