// Primitives on single values.
#pragma once

#include "ops/Primitive.h"

namespace tj {

/// Bit-equal to what a kernel computes. Nothing for an op whose result is not exactly specified, and for some others.
/// For a unary op, `a` and `b` are both the operand.
std::optional<Scalar> evaluate(Op op, Scalar a, Scalar b, DType result);
/// The value that a reduction by `Add`, `Mul`, `Max` or `Min` starts from.
Scalar identityOf(Op combiner, DType dtype);

} // namespace tj
