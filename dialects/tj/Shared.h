// What the generated classes of all primitives forward to, and the syntax that the plan dialect borrows.
#pragma once

#include "dialects/tj/Tj.h"

namespace tj::ir {

/// The name of the attribute that holds a primitive's `ParamsAttr`; absent when all fields are empty.
constexpr llvm::StringLiteral kParamsName = "params";
void addParams(mlir::OperationState &state, Attrs attrs);

mlir::ParseResult parsePrimitive(Op op, mlir::OpAsmParser &parser, mlir::OperationState &state);
void printPrimitive(mlir::Operation *op, mlir::OpAsmPrinter &printer);
llvm::LogicalResult verifyPrimitive(mlir::Operation *op);
mlir::OpFoldResult foldPrimitive(mlir::Operation *op);

mlir::ParseResult parseSize(mlir::AsmParser &parser, Size &size);
mlir::ParseResult parseTensorType(mlir::AsmParser &parser, TensorType &type);

} // namespace tj::ir
