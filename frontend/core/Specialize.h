// Turns a trace into the graph that the compiler gets.
#pragma once

#include "frontend/core/Cell.h"
#include "frontend/core/Generator.h"
#include "frontend/core/Trace.h"

namespace tj::frontend {

enum class InputRole : std::uint8_t {
  Argument,
  Captured,     ///< A Tensor that the body reached in another way.
  Snapshot,     ///< A copy of an ndarray.
  Number,       ///< A Python number that keeps changing.
  Key,          ///< Of a random draw: each run gets a new one.
  Intermediate, ///< Computed before a split.
};

struct TraceInput {
  Ref<Cell> cell; ///< Null for an argument, once the call is over.
  InputRole role;
  int argument = -1; ///< Its place among the call's arrays.
  bool isWeight = false;
  Ref<Generator> generator = {};
};

/// Applies the equalities between sizes, and drops the views that then change nothing.
Graph specialize(const Trace &trace, std::span<const TraceInput> inputs, std::span<const Output> outputs);

/// The same for a file: the arguments get these names, numbers are frozen, keys follow the arguments, all other inputs
/// become weights, and the graph checks every condition itself. Each of `profile` replaces the symbol of its name.
/// `copies` gets what each of the trace's nodes became.
Graph specializeForFile(const Trace &trace, std::span<const TraceInput> inputs, std::span<const Output> outputs,
                        std::span<const std::string> argumentNames, std::span<const SymbolInfo> profile,
                        std::vector<ValueId> &copies);

} // namespace tj::frontend
