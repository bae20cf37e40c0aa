// The type of a value in a graph.
#pragma once

#include "ops/DType.h"
#include "ops/Size.h"

#include <span>

namespace tj {

using Shape = std::vector<Size>;

/// Kernels keep sets of loop indices in one machine word, which leaves room for this many axes.
constexpr int kMaxRank = 16;

Size elementCount(std::span<const Size> shape);
/// Row-major strides, in elements.
std::vector<Size> denseStrides(std::span<const Size> shape);
bool isStatic(std::span<const Size> shape);

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Size byteSize() const { return elementCount(shape) * byteWidth(dtype); }
  /// Such as "f32[s0, 768]". `nameOfSymbol` is as for `Size::str`.
  std::string str(const std::function<std::string(Symbol)> &nameOfSymbol = {}) const;

  bool operator==(const TensorType &) const = default;
};

} // namespace tj
