// Matches the caller's tensors against what a graph declares. A mismatch throws a `Failure` that names the tensor.
#pragma once

#include "runtime/format/Schema_generated.h"
#include "tracejit/runtime.h"

#include <span>

namespace tj::runtime {

/// Binds the program's symbols in `slots`, checks each input, and puts its address in `addresses`. The index of an
/// input that must first be made dense is added to `irregular`. There must be one input for each of the program's
/// arguments.
void bindArguments(const format::FileT &file, const format::ProgramT &program, std::span<const tj_tensor> inputs,
                   bool isForGpu, std::int64_t *slots, void **addresses, std::vector<std::uint32_t> &irregular);

void checkSourceWeight(const format::FileT &file, std::size_t index, const tj_tensor &weight, bool isForGpu);

} // namespace tj::runtime
