// Arrays of any type, and their elements.
#pragma once

#include "tracejit/runtime.hpp"

#include <optional>
#include <random>

namespace tj::tools {

struct FreeToPool {
  void operator()(void *data) const { tj_free(data); }
};

/// Dense and row-major, in this machine's byte order.
struct Array {
  /// Uninitialized. Throws `std::runtime_error` if it is too large.
  Array(tj_dtype dtype, tracejit::Shape shape);
  /// A copy of memory on the host.
  explicit Array(const tracejit::Tensor &tensor);

  /// Floats from -1 to 1. Integers are 0 or 1, which serve as indices and as masks.
  static Array random(tj_dtype dtype, tracejit::Shape shape, std::mt19937_64 &generator);

  std::size_t size() const { return bytes / tj_dtype_size(dtype); }
  tracejit::Tensor view() const { return {data.get(), dtype, shape}; }
  /// Such as "f32[2, 3]".
  std::string type() const;
  std::string elementText(std::size_t index) const;

  tj_dtype dtype;
  tracejit::Shape shape;
  std::size_t bytes;
  std::unique_ptr<void, FreeToPool> data;
};

/// None if there is a negative size, or the number does not fit in 63 bits.
std::optional<std::size_t> bytesOf(tj_dtype dtype, const tracejit::Shape &shape);

/// As in NumPy's `allclose`. They do not apply to integers.
struct Tolerances {
  double relative = 1e-4, absolute = 1e-5;
};

/// How the two differ; empty if they do not. NaN equals NaN, and their types may differ.
std::string compare(const Array &actual, const Array &expected, Tolerances tolerances);

} // namespace tj::tools
