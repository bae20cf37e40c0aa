#include "ops/TensorType.h"

#include <algorithm>

namespace tj {

Size elementCount(std::span<const Size> shape) {
  Size count = 1;
  for (const Size &size : shape)
    count = count * size;
  return count;
}

std::vector<Size> denseStrides(std::span<const Size> shape) {
  std::vector<Size> strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i)
    strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

bool isStatic(std::span<const Size> shape) { return std::ranges::all_of(shape, &Size::isConstant); }

std::string TensorType::str(const std::function<std::string(Symbol)> &nameOfSymbol) const {
  std::string text = std::string(nameOf(dtype)) + "[";
  for (std::size_t i = 0; i < shape.size(); ++i)
    text += (i ? ", " : "") + shape[i].str(nameOfSymbol);
  return text + "]";
}

} // namespace tj
