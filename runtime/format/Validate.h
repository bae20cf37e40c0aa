// Checks that the metadata of a graph file is consistent, so that the executor need not.
#pragma once

#include "runtime/format/Schema_generated.h"
#include "tracejit/runtime.h"

namespace tj::format {

inline bool isForGpu(const VariantT &variant) { return variant.target == "cuda"; }

/// The symbols that the sizes of a program's arguments bind. The program has been validated.
inline std::vector<const SymbolT *> rangesOf(const ProgramT &program) {
  std::vector<const SymbolT *> symbols;
  for (const Binding &binding : program.bindings)
    if (binding.kind() == BindingKind::Size)
      symbols.push_back(program.symbols[binding.symbol()].get());
  return symbols;
}

/// What a program refers to.
struct Usage {
  /// The weights are the file's, and then the variant's derived ones.
  std::vector<bool> weights, kernels;
  /// The allocations that change places with others.
  std::vector<bool> swapped;
  /// The weights that the variant's `prepare` reads.
  std::vector<bool> weightsToPrepare;
  /// These point into the metadata.
  std::vector<tj_launch_info> launches;
  std::vector<const CustomCallT *> customCalls;
};

/// Checks every index, count and enum, and that each block exists before a step names it. Returns the usage of each
/// variant's `main`. Throws a `Failure` with `TJ_ERROR_CORRUPT`.
std::vector<Usage> validate(const FileT &file);

} // namespace tj::format
