#include "runtime/base/Layout.h"

#include "runtime/base/DTypes.h"
#include "runtime/base/Failure.h"

#include <algorithm>

namespace tj::runtime {

Layout::Layout(const tj_tensor &tensor)
    : data(static_cast<char *>(tensor.data)), device(tensor.device), rank(tensor.rank),
      elementBytes(kDTypes[tensor.dtype].bytes), bytes(elementBytes), shape{}, strides{} {
  std::copy_n(tensor.shape, rank, shape.begin());
  if (std::count(tensor.shape, tensor.shape + rank, 0) != 0)
    bytes = 0;
  for (int axis = rank; bytes != 0 && axis-- > 0;) {
    strides[axis] = tensor.strides && shape[axis] != 1 ? tensor.strides[axis] * elementBytes : bytes;
    if (__builtin_mul_overflow(bytes, shape[axis], &bytes))
      fail(TJ_ERROR_OVERFLOW, "the size of a tensor does not fit in 64 bits");
  }
}

Layout::Layout(void *data, std::size_t bytes, tj_device device)
    : data(static_cast<char *>(data)), device(device), rank(0), elementBytes(bytes), bytes(bytes), shape{}, strides{} {}

Layout Layout::denseAt(void *address, tj_device place) const {
  Layout dense = *this;
  dense.data = static_cast<char *>(address);
  dense.device = place;
  for (std::int64_t axis = rank, stride = elementBytes; bytes != 0 && axis-- > 0; stride *= shape[axis])
    dense.strides[axis] = stride;
  return dense;
}

bool Layout::isDense() const { return strides == denseAt(data, device).strides; }

std::span<char> Layout::extent() const {
  char *low = data, *high = data + elementBytes;
  for (int axis = 0; axis < rank; ++axis)
    (strides[axis] < 0 ? low : high) += (shape[axis] - 1) * strides[axis];
  return {low, high};
}

CopyLoops::CopyLoops(const Layout &to, const Layout &from) : runBytes(to.elementBytes), loops{} {
  for (int axis = to.rank; axis-- > 0;) {
    const Loop loop{to.shape[axis], to.strides[axis], from.strides[axis]};
    if (loop.count == 1)
      continue;
    Loop *inner = depth == 0 ? nullptr : &loops[depth - 1];
    if (!inner && loop.toStride == runBytes && loop.fromStride == runBytes)
      runBytes *= loop.count;
    else if (inner && loop.toStride == inner->count * inner->toStride &&
             loop.fromStride == inner->count * inner->fromStride)
      inner->count *= loop.count;
    else
      loops[depth++] = loop;
  }
}

/// `RunBytes` is 0 for any other than those of an element.
template <std::size_t RunBytes> static void copyRuns(const CopyLoops &copy, int level, char *to, const char *from) {
  const auto [count, toStride, fromStride] = copy.loops[level];
  const std::size_t bytes = RunBytes == 0 ? copy.runBytes : RunBytes;
  if (level == 0)
    for (std::int64_t i = 0; i < count; ++i)
      std::memcpy(to + i * toStride, from + i * fromStride, bytes);
  else
    for (std::int64_t i = 0; i < count; ++i)
      copyRuns<RunBytes>(copy, level - 1, to + i * toStride, from + i * fromStride);
}

void copyOnHost(const Layout &to, const Layout &from) {
  if (to.bytes == 0)
    return;
  const CopyLoops copy(to, from);
  if (copy.depth == 0) {
    std::memcpy(to.data, from.data, copy.runBytes);
    return;
  }
  auto *run = copy.runBytes == 1   ? copyRuns<1>
              : copy.runBytes == 2 ? copyRuns<2>
              : copy.runBytes == 4 ? copyRuns<4>
              : copy.runBytes == 8 ? copyRuns<8>
                                   : copyRuns<0>;
  run(copy, copy.depth - 1, to.data, from.data);
}

} // namespace tj::runtime
