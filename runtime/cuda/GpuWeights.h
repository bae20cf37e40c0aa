// A graph's weights on the GPUs that it has run on.
#pragma once

#include "runtime/Image.h"
#include "runtime/cuda/Memory.h"

#include <map>
#include <mutex>

namespace tj::runtime::cuda {

/// Thread-safe. Nothing here needs a driver until `on` is called.
class GpuWeights {
public:
  /// `given` has an address for each weight that is not prepared, and `devices` says where that is. All three must
  /// outlive this. Throws a `Failure` if they are on several GPUs.
  GpuWeights(const Image &image, std::span<void *const> given, std::span<const tj_device> devices);
  ~GpuWeights();

  /// The GPU that some were given on, if any.
  tj_device home() const { return homeDevice; }
  /// The first call for a GPU copies the weights there, runs `prepare`, and waits, so that any stream may then use
  /// them.
  void *const *on(const Stream &stream);

private:
  struct Resident {
    std::vector<void *> addresses;
    std::vector<GpuBlock> blocks;
  };
  Resident upload(const Stream &stream) const;

  const Image &image;
  std::span<void *const> given;
  std::span<const tj_device> devices;
  tj_device homeDevice = TJ_HOST;
  std::mutex mutex;
  std::map<const Gpu *, Resident> residents;
};

/// The one of the two that is a GPU, if any. Throws a `Failure` for two GPUs.
tj_device commonDevice(tj_device first, tj_device second);

} // namespace tj::runtime::cuda
