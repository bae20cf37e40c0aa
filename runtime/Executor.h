// Runs a program's steps.
#pragma once

#include "runtime/Call.h"
#include "runtime/base/TaskQueue.h"

namespace tj::runtime {

namespace cuda {
class Stream;
} // namespace cuda

/// Returns the bytes of arena that the call reserved. Throws a `Failure`, and then leaves nothing allocated.
std::size_t execute(const Call &call);
/// The same for a GPU's program, whose weights are on that GPU. The results go to `call.options.device`.
std::size_t execute(const Call &call, const cuda::Stream &stream);

} // namespace tj::runtime

struct tj_context : tj::runtime::Context { // NOLINT(readability-identifier-naming)
  /// The asynchronous calls. They end before the memory goes.
  tj::runtime::TaskQueue calls;
};
