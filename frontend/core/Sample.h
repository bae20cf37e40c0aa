// What a program was called with, so that it can be timed apart from any call.
#pragma once

#include "compiler/Compiler.h"
#include "frontend/core/Buffer.h"

namespace tj::frontend {

class Executable;

/// The inputs of one run, without its weights. It has their layouts, and may have their contents.
class Sample {
public:
  /// While this is set, each run on the thread leaves its program a sample with all contents.
  static inline thread_local bool isWanted = false;

  /// It always keeps a few numbers on the host, which may decide sizes.
  Sample(const Graph &graph, std::span<const Buffer *const> inputs, bool keepsContents);

  bool hasContents() const { return keepsContents; }
  void dropContents();
  const compiler::SymbolValues &sizes() const { return symbolValues; }

  /// Runs the executable several times on copies, which hold zeros where the contents are not kept. Gives each launch's
  /// rounds in one run, and their median seconds. It throws as a run does, or if zeros keep a loop going.
  std::vector<std::pair<std::uint64_t, double>> time(const Executable &executable, tj_device device) const;

private:
  std::vector<Buffer> arguments;
  std::vector<Dims> strides;
  compiler::SymbolValues symbolValues;
  bool keepsContents;
};

} // namespace tj::frontend
