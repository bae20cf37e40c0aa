// Where an array's elements lie, and copies between two such arrays.
#pragma once

#include "tracejit/runtime.h"

#include <array>
#include <cstdint>
#include <span>

namespace tj::runtime {

/// A tensor that holds its own sizes. Strides count bytes.
struct Layout {
  /// Of a tensor whose type, rank and sizes are valid. Throws a `Failure` if its size overflows.
  explicit Layout(const tj_tensor &tensor);
  /// Of plain bytes.
  Layout(void *data, std::size_t bytes, tj_device device);

  /// The same type and shape, dense and row-major.
  Layout denseAt(void *address, tj_device place) const;
  bool isDense() const;
  /// From the lowest byte of any element to the highest. The array may not be empty.
  std::span<char> extent() const;

  char *data;
  tj_device device;
  int rank;
  std::int64_t elementBytes;
  /// Of a dense copy.
  std::int64_t bytes;
  std::array<std::int64_t, TJ_MAX_RANK> shape, strides;
};

/// A copy as loops around runs of bytes that are contiguous on both sides, with as few loops as can be.
struct CopyLoops {
  /// The two have one shape and element size, and are not empty.
  CopyLoops(const Layout &to, const Layout &from);

  struct Loop {
    std::int64_t count, toStride, fromStride;
  };
  std::int64_t runBytes;
  /// The innermost first.
  std::array<Loop, TJ_MAX_RANK> loops;
  int depth = 0;
};

void copyOnHost(const Layout &to, const Layout &from);

} // namespace tj::runtime
