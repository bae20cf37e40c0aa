// Results in memory that the caller owns: `buffers` in `tj_run_options`.
#pragma once

#include "runtime/Call.h"

namespace tj::runtime {

/// The caller's buffer, if kernels can use it as this allocation; else null.
void *bufferFor(const Call &call, std::uint32_t allocation, std::size_t bytes, std::size_t alignment);
bool isCallersBuffer(const Call &call, const void *data);

/// Copies each result that has a buffer and is not in it yet. If it throws a `Failure`, it has released all results.
void moveToBuffers(const tj_graph_info &info, std::span<tj_result> results, const tj_run_options &options);

} // namespace tj::runtime
