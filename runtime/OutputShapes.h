// The sizes of a call's results, without running it.
#pragma once

#include "runtime/Image.h"

namespace tj::runtime {

/// Reads no data, and gives -1 for a size that depends on some. Throws a `Failure` for sizes that a call would refuse.
void findOutputShapes(const Image &image, const Profile &profile, std::span<const tj_tensor> inputs,
                      std::span<tj_result> outputs);

} // namespace tj::runtime
