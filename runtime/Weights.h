// The weights of one graph: its sources, and what each profile derives from them.
#pragma once

#include "runtime/Sources.h"

namespace tj::runtime {

namespace cuda {
class GpuWeights;
} // namespace cuda

/// It never changes. The image must outlive it.
class Weights {
public:
  /// Runs each profile's `prepare`, unless that is for a GPU.
  Weights(const Image &image, std::vector<Source> sources);
  ~Weights();

  const std::vector<Source> &sources() const { return sourceList; }
  /// For code of a CPU: the address of each block of `Space::Weight`.
  void *const *onHost(std::size_t profile) const { return addresses[profile].data(); }
  /// Null for code of a CPU.
  cuda::GpuWeights *onGpus() const { return gpuWeights.get(); }

private:
  void *keep(Block block, std::size_t bytes, std::size_t ofEarlierProfiles);

  std::vector<Source> sourceList;
  std::vector<std::vector<void *>> addresses;
  std::vector<std::pair<Block, std::size_t>> prepared;
  std::unique_ptr<cuda::GpuWeights> gpuWeights;
};

} // namespace tj::runtime
