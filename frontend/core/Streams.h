// The stream that each thread's work on a GPU goes to.
#pragma once

#include "tracejit/runtime.h"

namespace tj::frontend {

/// Null for the host, and for a GPU's default stream.
tj_stream currentStream(tj_device device);
/// Makes `stream` wait for the current one, which it gives, and take its place.
tj_stream switchStream(tj_device device, tj_stream stream);

} // namespace tj::frontend
