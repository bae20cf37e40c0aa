// NumPy's .npy files. Both functions throw `std::runtime_error` with the path and the cause.
#pragma once

#include "tracejit/runtime.h"

#include <memory>
#include <string>
#include <vector>

namespace tj::tools {

struct FreeToPool {
  void operator()(void *data) const { tj_free(data); }
};
using PoolMemory = std::unique_ptr<void, FreeToPool>;

/// Dense and row-major, in this machine's byte order.
struct Array {
  std::int32_t dtype = TJ_F32;
  std::vector<std::int64_t> shape;
  PoolMemory data;

  std::size_t size() const;
  std::size_t bytes() const { return size() * tj_dtype_size(dtype); }
  tj_tensor view() const {
    return {data.get(), dtype, static_cast<std::int32_t>(shape.size()), shape.data(), nullptr, TJ_HOST};
  }
};

/// Takes format versions 1 to 3, either byte order, and C or Fortran order.
Array readNpy(const std::string &path);
void writeNpy(const std::string &path, const Array &array);

} // namespace tj::tools
