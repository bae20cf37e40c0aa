// `check=True`: compares what a compiled graph gave with what its ops give one at a time.
//
// A difference is allowed if rounding explains it, also where a later op magnifies it or a comparison turns on it. That
// is judged by experiment: the graph runs again with its roundings nudged, and with and without the stability rewrites.
#pragma once

#include "frontend/core/Program.h"

namespace tj::frontend {

class CheckError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Op-by-op execution of a graph, as far as some of its values. Its code is compiled when it is first needed.
class Reference {
public:
  Reference(const Graph &graph, const compiler::Options &options, std::vector<ValueId> values)
      : values(std::move(values)), graph(graph), options(options) {}

  /// Describes the first of `actual` that differs by more than is allowed.
  std::optional<std::string> findFault(std::span<const Buffer> inputs, std::span<const Buffer> actual);

  const std::vector<ValueId> values;

private:
  std::vector<Buffer> run(Ref<Executable> &code, const compiler::Options &with, std::span<const Buffer> inputs);
  std::vector<Buffer> runNudged(std::span<const Buffer> inputs, double seed, const RunOptions &limits);

  const Graph &graph;
  const compiler::Options &options;
  Ref<Executable> plain, nudged, stabilized, strict;
};

class Check {
public:
  /// Borrows both.
  Check(const Graph &graph, const compiler::Options &options);

  /// Before a run: the inputs, with copies of those that it writes.
  std::vector<Buffer> preserve(std::span<const Buffer *const> inputs) const;
  /// After it. Throws a `CheckError` that names the first op at fault.
  void verify(std::span<const Buffer> before, std::span<const Buffer *const> after, std::span<const Buffer> results);

private:
  const Graph &graph;
  const compiler::Options &options;
  /// The results, and the last write to each input.
  std::vector<Output> outputs;
  Reference reference;
};

} // namespace tj::frontend
