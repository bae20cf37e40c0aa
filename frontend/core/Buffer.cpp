#include "frontend/core/Buffer.h"

#include <cstring>
#include <new>

namespace tj::frontend {

/// Calls `visit(inA, inB, bytes)` for each run that is contiguous in both, until it returns false.
template <typename Visit> static bool forEachRun(const Buffer &a, const Buffer &b, Visit visit) {
  if (a.count() == 0)
    return true;
  const std::int64_t width = byteWidth(a.dtype);
  int outer = a.rank();
  std::int64_t run = 1;
  while (outer > 0 && (a.shape[outer - 1] == 1 || (a.strides[outer - 1] == run && b.strides[outer - 1] == run)))
    run *= a.shape[--outer];

  auto walk = [&](auto &self, int axis, char *inA, char *inB) -> bool {
    if (axis == outer)
      return visit(inA, inB, static_cast<std::size_t>(run * width));
    for (std::int64_t i = 0; i < a.shape[axis]; ++i)
      if (!self(self, axis + 1, inA + i * a.strides[axis] * width, inB + i * b.strides[axis] * width))
        return false;
    return true;
  };
  return walk(walk, 0, a.data, b.data);
}

static std::pair<const char *, const char *> boundsOf(const Buffer &buffer) {
  const std::int64_t width = byteWidth(buffer.dtype);
  const char *low = buffer.data, *high = buffer.data + width;
  for (int axis = 0; axis < buffer.rank(); ++axis) {
    std::int64_t reach = (buffer.shape[axis] - 1) * buffer.strides[axis] * width;
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

Buffer Buffer::allocate(DType dtype, const Dims &shape) {
  Buffer buffer;
  buffer.dtype = dtype;
  buffer.shape = shape;
  buffer.setDenseStrides();
  buffer.data = static_cast<char *>(tj_alloc(buffer.count() * byteWidth(dtype)));
  if (!buffer.data)
    throw std::bad_alloc();
  buffer.storage = new Storage(buffer.data, tj_free);
  return buffer;
}

Buffer Buffer::holding(Scalar value) {
  Buffer buffer = allocate(value.dtype, {});
  std::memcpy(buffer.data, &value.bits, byteWidth(value.dtype));
  return buffer;
}

void Buffer::adopt(const tj_result &result) {
  storage = new Storage(result.data, tj_free);
  data = static_cast<char *>(result.data);
  dtype = static_cast<DType>(result.dtype);
  shape = Dims(std::span(result.shape, result.rank));
  setDenseStrides();
}

void Buffer::setDenseStrides() {
  strides = shape;
  std::int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
}

std::int64_t Buffer::count() const {
  std::int64_t product = 1;
  for (std::int64_t size : shape)
    product *= size;
  return product;
}

bool Buffer::isDense() const {
  std::int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected)
      return count() == 0;
    expected *= shape[axis];
  }
  return true;
}

bool Buffer::repeatsElements() const {
  for (int axis = 0; axis < rank(); ++axis)
    if (shape[axis] > 1 && strides[axis] == 0)
      return count() != 0;
  return false;
}

bool Buffer::mayOverlap(const Buffer &other) const {
  auto [low, high] = boundsOf(*this);
  auto [otherLow, otherHigh] = boundsOf(other);
  return low < otherHigh && otherLow < high && count() != 0 && other.count() != 0;
}

bool Buffer::hasContentsOf(const Buffer &other) const {
  return dtype == other.dtype && shape == other.shape &&
         forEachRun(*this, other, [](char *a, char *b, std::size_t bytes) { return std::memcmp(a, b, bytes) == 0; });
}

Scalar Buffer::firstElement() const {
  Scalar value{dtype};
  std::memcpy(&value.bits, data, byteWidth(dtype));
  if (dtype == DType::Bool)
    value.bits = value.bits != 0;
  return value;
}

Buffer Buffer::denseCopy() const {
  Buffer copy = allocate(dtype, shape);
  copy.fillFrom(*this);
  return copy;
}

void Buffer::fillFrom(const Buffer &source) const {
  assert(dtype == source.dtype && shape == source.shape);
  forEachRun(*this, source, [](char *to, char *from, std::size_t bytes) {
    std::memcpy(to, from, bytes);
    return true;
  });
}

} // namespace tj::frontend
