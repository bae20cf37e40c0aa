// Lowers the pointwise primitives, with NumPy's semantics.
#pragma once

#include "ops/Primitive.h"
#include "passes/emit/Builder.h"

namespace tj::emit {

/// Emits any op for which `isPointwise` holds, at the operands' common width. It never traps, whatever a lane holds,
/// and calls no library. An operand that is a constant often gives shorter code.
Val emitPointwise(Builder &b, Op op, llvm::ArrayRef<Val> operands, DType result);

} // namespace tj::emit
