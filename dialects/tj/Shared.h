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

/// A list of types without their dialect's name, which MLIR leaves out only for single ones.
template <typename T> mlir::ParseResult parseTypes(mlir::AsmParser &parser, llvm::SmallVectorImpl<mlir::Type> &types) {
  return parser.parseCommaSeparatedList([&] { return mlir::failure(!types.emplace_back(T::parse(parser))); });
}
template <typename T> void printTypes(mlir::AsmPrinter &printer, mlir::TypeRange types) {
  llvm::interleaveComma(types, printer, [&](mlir::Type type) { mlir::cast<T>(type).print(printer); });
}
inline mlir::ParseResult parseTensors(mlir::AsmParser &parser, llvm::SmallVectorImpl<mlir::Type> &types) {
  return parseTypes<ValueType>(parser, types);
}
inline void printTensors(mlir::AsmPrinter &printer, mlir::Operation *, mlir::TypeRange types) {
  printTypes<ValueType>(printer, types);
}

} // namespace tj::ir
