// Products by NVIDIA's library, which is opened at its first use and may be missing.
#pragma once

#include "runtime/cuda/Driver.h"

namespace tj::runtime::cuda {

/// Strides count elements.
struct Matrices {
  const char *data;
  std::int64_t batchStride, rowStride, columnStride;
};

struct Matmul {
  /// Of an operand's element, and of the result's.
  int elementBytes, resultBytes;
  std::int64_t batch, m, n, k;
  Matrices lhs, rhs;

  std::int64_t count() const { return batch * m * n; }
};

/// 0 without the library.
std::size_t cublasLtVersion();
/// Whether the library has a way to describe these strides.
bool suitsCublasLt(const Matmul &product);
/// Writes the product densely. False, with nothing launched, if the library has no kernel for it.
bool multiplyByCublasLt(const Stream &stream, const Matmul &product, void *result);

} // namespace tj::runtime::cuda
