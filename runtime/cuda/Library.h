// What one of NVIDIA's libraries can compute in place of a graph's kernel. Each is opened at its first use, and may be
// missing.
#pragma once

#include "runtime/base/DTypes.h"
#include "runtime/cuda/Driver.h"

#include <optional>
#include <vector>

namespace tj::runtime::cuda {

/// Strides count elements.
struct Matrices {
  const char *data;
  std::int64_t batchStride, rowStride, columnStride;
};

/// One axis of a convolution's space.
struct WindowAxis {
  std::int64_t extent, places, size, stride, dilation, before;
};

/// Makes a product's first operand the softmax of `scale * lhs @ keys.T`. The batch is then runs of `heads`.
struct Attention {
  Matrices keys;
  std::int64_t depth, heads, queryHeadStride, keyHeadStride, valueHeadStride;
  float scale;
};

/// With `axes` it is a convolution. Then `lhs` is dense images with their channels last, and so is the result; the
/// batch is the groups; and the rows of `rhs` are the taps, each with all inputs of its group.
struct Product {
  tj_dtype operandType, resultType;
  std::int64_t batch, m, n, k;
  Matrices lhs, rhs;
  std::vector<WindowAxis> axes = {};
  std::optional<Attention> attention = {};
  /// A row of the result's type, which is added to each of a matmul's; or null.
  const char *bias = nullptr;

  bool isMatmul() const { return axes.empty() && !attention; }
  std::int64_t count() const { return batch * m * n; }
};

constexpr std::int64_t widthOf(tj_dtype dtype) { return static_cast<std::int64_t>(kDTypes[dtype].bytes); }
constexpr tj_dtype sumTypeOf(tj_dtype operands) { return operands == TJ_F64 ? TJ_F64 : TJ_F32; }

struct Library {
  const char *name;
  tj_tactic_source source;
  /// 0 if it is missing.
  std::size_t (*version)();
  /// Whether it has a way to describe the product.
  bool (*suits)(const Product &product);
  /// Writes the product densely. False, with nothing launched, if it has no kernel for it.
  bool (*compute)(const Stream &stream, const Product &product, void *result);
};

extern const Library kCublasLt, kCudnn;
inline const Library &libraryFor(const Product &product) { return product.isMatmul() ? kCublasLt : kCudnn; }

/// Throws if the open library of that name lacks the function.
void *findFunction(void *library, const char *libraryName, const char *function);

} // namespace tj::runtime::cuda
