// An image together with its weights.
#pragma once

#include "runtime/Image.h"

#include <atomic>

namespace tj::runtime {

namespace cuda {
class GpuWeights;
} // namespace cuda

/// Every method is thread-safe, and may throw a `Failure`.
class Graph {
public:
  /// If the image has source weights, the graph can only be described and bound.
  explicit Graph(std::shared_ptr<const Image> image);
  /// Shares the image of `other`, and borrows `sources`.
  Graph(const Graph &other, std::span<const tj_tensor> sources);
  ~Graph();

  const tj_graph_info &info() const { return image->info(); }
  std::size_t arenaBytes() const { return latestArenaBytes.load(std::memory_order_relaxed); }

  void run(std::span<const tj_tensor> inputs, std::span<tj_result> outputs, const tj_run_options &options) const;
  /// Makes a file that holds the weights which the graph keeps, and has no sources. Only a GPU's keeps its `prepare`.
  void write(const std::function<void(format::Bytes)> &sink) const;

private:
  void bind(std::span<const tj_tensor> sources);
  void checkBound() const;
  std::size_t runOnGpu(std::span<const tj_tensor> inputs, tj_result *outputs, tj_run_options options) const;

  std::shared_ptr<const Image> image;
  std::vector<void *> weights;
  std::vector<tj_device> weightDevices;
  std::vector<Block> preparedWeights;
  /// Null for a graph of the CPU.
  std::unique_ptr<cuda::GpuWeights> gpuWeights;
  bool isBound = false;
  mutable std::atomic<std::size_t> latestArenaBytes;
};

} // namespace tj::runtime

struct tj_graph : tj::runtime::Graph { // NOLINT(readability-identifier-naming)
  using Graph::Graph;
};
