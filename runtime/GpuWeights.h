// A graph's weights on the GPUs that it has run on.
#pragma once

#include "runtime/Sources.h"
#include "runtime/cuda/Memory.h"

#include <map>
#include <mutex>

namespace tj::runtime::cuda {

/// Thread-safe. Nothing here needs a driver until `on` is called.
class GpuWeights {
public:
  /// Both must outlive this. Throws a `Failure` if the sources are on several GPUs.
  GpuWeights(const Image &image, std::span<const Source> sources);
  ~GpuWeights();

  /// The GPU that some were given on, if any.
  tj_device home() const { return homeDevice; }
  /// The first call for a GPU copies the weights there, runs each `prepare`, and waits, so that any stream may then use
  /// them.
  void *const *on(const Stream &stream, std::size_t profile);

private:
  struct Resident {
    /// For each profile.
    std::vector<std::vector<void *>> addresses;
    /// The sources come first.
    std::vector<GpuBlock> blocks;
  };
  Resident upload(const Stream &stream) const;

  const Image &image;
  std::span<const Source> sources;
  tj_device homeDevice = TJ_HOST;
  std::mutex mutex;
  std::map<const Gpu *, Resident> residents;
};

/// The one of the two that is a GPU, if any. Throws a `Failure` for two GPUs.
tj_device commonDevice(tj_device first, tj_device second);

} // namespace tj::runtime::cuda
