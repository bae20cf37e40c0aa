// The classes of ops that get kernels of their own kinds.
#pragma once

#include "dialects/tj/Tj.h"

namespace tj {

/// True for a matmul or a convolution that the contraction emitter takes. Any other is a sum of products like those
/// that users write.
bool isContraction(mlir::Operation *op);
/// True if the shape of a matmul or a convolution would make it one.
bool suitsTiles(mlir::Operation *op);
/// True for a contraction whose second operand is a view of panels.
bool hasPackedOperand(mlir::Operation *op);
/// True for an op that sums products or slides windows: it reads its operands from memory, in loops of its own.
bool hasOwnLoops(mlir::Operation *op);
/// True for a slice update or a scatter: it writes its last operand over a part of its first.
bool isUpdate(mlir::Operation *op);
/// True for an op whose elements cannot be computed one by one, so that it is always the one result of a kernel.
bool isSolitary(mlir::Operation *op);

} // namespace tj
