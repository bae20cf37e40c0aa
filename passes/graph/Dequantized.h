// Finds the narrow numbers behind an operand of a product.
#pragma once

#include "passes/graph/Rewrite.h"

namespace tj {

/// A value as `(steps - zero) * scale`. All three have its shape.
struct Dequantized {
  /// 8-bit integers, or 16-bit floats.
  mlir::Value steps;
  /// Either may be null. `zero` is i32 or f32, and `scale` is f32.
  mlir::Value zero, scale;
};

/// It looks through views, and builds the same ones of the parts. The caller erases those that it does not use.
std::optional<Dequantized> findDequantized(mlir::Value value, const GraphBuilder &build);

/// True if views show that `value`, as `shape`, is the same all along `axis`.
bool repeatsAlong(mlir::Value value, const Shape &shape, int axis);
/// The 0-d value that `value` repeats; else null.
mlir::Value onlyElementOf(mlir::Value value, const GraphBuilder &build);
/// The first elements along an axis, which keeps the size 1.
mlir::Value firstAlong(mlir::Value value, int axis, const GraphBuilder &build);
/// True for i8 values that have been clipped to that range, ends included.
bool areBytesWithin(mlir::Value steps, int low, int high);

} // namespace tj
