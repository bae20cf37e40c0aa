// An image together with its weights.
#pragma once

#include "runtime/Image.h"

#include <atomic>

namespace tj::runtime {

/// Every method is thread-safe, and may throw a `Failure`.
class Graph {
public:
  /// If the image has source weights, the graph can only be described and bound.
  explicit Graph(std::shared_ptr<const Image> image);
  /// Shares the image of `other`, and borrows `sources`.
  Graph(const Graph &other, std::span<const tj_tensor> sources);

  const tj_graph_info &info() const { return image->info(); }
  std::size_t arenaBytes() const { return latestArenaBytes.load(std::memory_order_relaxed); }

  void run(std::span<const tj_tensor> inputs, std::span<tj_result> outputs, const tj_run_options &options) const;
  /// Makes a file that holds the weights which calls read, and has no sources and no `prepare`.
  void write(const std::function<void(format::Bytes)> &sink) const;

private:
  void bind(std::span<const tj_tensor> sources);
  void checkBound() const;

  std::shared_ptr<const Image> image;
  std::vector<void *> weights;
  std::vector<Block> preparedWeights;
  bool isBound = false;
  mutable std::atomic<std::size_t> latestArenaBytes;
};

} // namespace tj::runtime

struct tj_graph : tj::runtime::Graph { // NOLINT(readability-identifier-naming)
  using Graph::Graph;
};
