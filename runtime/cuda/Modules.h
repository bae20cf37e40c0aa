// PTX that the driver has compiled.
#pragma once

#include "runtime/cuda/Driver.h"

#include <functional>
#include <map>
#include <mutex>

namespace tj::runtime::cuda {

/// Modules by number, each loaded on a GPU when it is first wanted there. Thread-safe.
class Modules {
public:
  /// Gives the PTX of a module, whose one entry is `tj_kernel`.
  using Source = std::function<std::string(std::size_t)>;

  explicit Modules(Source source) : source(std::move(source)) {}
  ~Modules();

  /// Throws a `Failure` with the driver's log.
  CUfunction kernel(const Stream &stream, std::size_t number);

private:
  struct Module {
    CUmodule handle;
    CUfunction entry;
  };

  Source source;
  std::mutex mutex;
  std::map<std::pair<const Gpu *, std::size_t>, Module> loaded;
};

} // namespace tj::runtime::cuda
