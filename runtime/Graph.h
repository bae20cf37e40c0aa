// An image together with its weights.
#pragma once

#include "runtime/Weights.h"

#include <atomic>
#include <optional>

namespace tj::runtime {

/// Every method is thread-safe, and may throw a `Failure`.
class Graph {
public:
  /// If the image lacks its weights, the graph can only be described and bound.
  explicit Graph(std::shared_ptr<const Image> image);
  /// These two share the image of `other`. The first borrows `sources`, and the second copies `replacements`.
  Graph(const Graph &other, std::span<const tj_tensor> sources);
  Graph(const Graph &other, std::span<const tj_named_tensor> replacements);

  const tj_graph_info &info() const { return image->info(); }
  std::size_t arenaBytes() const { return latestArenaBytes.load(std::memory_order_relaxed); }

  void run(std::span<const tj_tensor> inputs, std::span<tj_result> outputs, const tj_run_options &options) const;
  void findOutputShapes(std::span<const tj_tensor> inputs, std::span<tj_result> outputs) const;
  void write(const std::function<void(format::Bytes)> &sink) const;

private:
  const Weights &boundWeights() const;
  void checkCounts(std::size_t inputs, std::size_t outputs) const;
  std::size_t runOnGpu(std::size_t profile, std::span<const tj_tensor> inputs, tj_result *outputs,
                       tj_run_options options) const;

  std::shared_ptr<const Image> image;
  std::optional<Weights> weights;
  mutable std::atomic<std::size_t> latestArenaBytes;
};

} // namespace tj::runtime

struct tj_graph : tj::runtime::Graph { // NOLINT(readability-identifier-naming)
  using Graph::Graph;
};
