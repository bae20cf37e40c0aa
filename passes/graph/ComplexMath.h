// Complex arithmetic, written in real primitives.
#pragma once

#include "passes/graph/Rewrite.h"

namespace tj {

/// The parts of a complex tensor. A real one has a null `imaginary`.
struct ComplexParts {
  mlir::Value real, imaginary;
};

/// What the elementwise primitive or the comparison gives for complex operands.
ComplexParts buildComplexMath(const GraphBuilder &build, Op op, llvm::ArrayRef<ComplexParts> operands);

} // namespace tj
