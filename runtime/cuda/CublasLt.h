// Products by NVIDIA's library, which is opened at its first use and may be missing.
#pragma once

#include "runtime/DTypes.h"
#include "runtime/cuda/Driver.h"

namespace tj::runtime::cuda {

/// Strides count elements.
struct Matrices {
  const char *data;
  std::int64_t batchStride, rowStride, columnStride;
};

struct Matmul {
  tj_dtype operandType, resultType;
  std::int64_t batch, m, n, k;
  Matrices lhs, rhs;

  std::int64_t count() const { return batch * m * n; }
};

constexpr std::int64_t widthOf(tj_dtype dtype) { return static_cast<std::int64_t>(kDTypes[dtype].bytes); }
constexpr tj_dtype sumTypeOf(tj_dtype operands) { return operands == TJ_F64 ? TJ_F64 : TJ_F32; }

/// 0 without the library.
std::size_t cublasLtVersion();
/// Whether the library has a way to describe these strides.
bool suitsCublasLt(const Matmul &product);
/// Writes the product densely. False, with nothing launched, if the library has no kernel for it.
bool multiplyByCublasLt(const Stream &stream, const Matmul &product, void *result);

} // namespace tj::runtime::cuda
