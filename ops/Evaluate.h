// Primitives on single values.
#pragma once

#include "ops/Primitive.h"

namespace tj {

/// Bit-equal to what a kernel computes. Nothing for an op whose result is not exactly specified, and for some others.
/// For a unary op, `a` and `b` are both the operand.
std::optional<Scalar> evaluate(Op op, Scalar a, Scalar b, DType result);

} // namespace tj
