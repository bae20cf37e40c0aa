// Matches the caller's tensors against what a graph declares. A mismatch throws a `Failure` that names the tensor.
#pragma once

#include "runtime/base/Failure.h"
#include "runtime/format/Schema_generated.h"

#include <span>

namespace tj::runtime {

inline void checkCount(std::size_t given, std::size_t expected, const char *what) {
  if (given != expected)
    fail(TJ_ERROR_USAGE, "the graph has ", expected, " ", what, expected == 1 ? "" : "s", ", not ", given);
}

/// Binds the program's symbols in `slots`, and checks each input's type and shape. There must be one input for each of
/// the program's arguments.
void bindSizes(const format::FileT &file, const format::ProgramT &program, std::span<const tj_tensor> inputs,
               bool takesGpuMemory, std::int64_t *slots);
/// Then checks each input's layout, and puts its address in `addresses`. The index of an input that must first be made
/// dense is added to `irregular`.
void bindAddresses(const format::FileT &file, const format::ProgramT &program, std::span<const tj_tensor> inputs,
                   const std::int64_t *slots, void **addresses, std::vector<std::uint32_t> &irregular);

/// For a weight that is used where it is.
void checkSourceWeight(const format::FileT &file, std::size_t index, const tj_tensor &weight, bool takesGpuMemory);
/// For one that is copied.
void checkReplacement(const format::FileT &file, std::size_t index, const tj_tensor &weight);

} // namespace tj::runtime
