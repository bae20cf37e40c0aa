// The tj dialect, and a view of its primitives in the terms of ops/.
#pragma once

#include "ops/Primitive.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace tj {

// MLIR finds these by argument-dependent lookup when it uniques types and attributes.
// NOLINTBEGIN(readability-identifier-naming)
llvm::hash_code hash_value(const Size &size);
llvm::hash_code hash_value(const std::vector<Size> &sizes);
llvm::hash_code hash_value(const TensorType &type);
llvm::hash_code hash_value(const Attrs &attrs);
// NOLINTEND(readability-identifier-naming)

namespace ir {
/// True if a custom call can take every value of the dictionary.
bool areParameters(mlir::Attribute dictionary);
} // namespace ir

} // namespace tj

#include "dialects/tj/TjDialect.h.inc"
#include "dialects/tj/TjInterfaces.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tj/TjTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tj/TjAttrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/tj/TjOps.h.inc"

namespace tj::ir {

/// `Attrs::bits` of a `ReduceSum` whose operand, a product, need not be rounded before it is added.
constexpr std::uint64_t kSumOfProducts = 1;
/// `Attrs::bits` of a `Matmul` or a `Conv` whose second operand is a view of a matrix packed in panels.
constexpr std::uint64_t kPackedMatrix = 1;
/// With that: its bytes are from -64 to 64, so that two of their products with unsigned bytes sum in 16 bits.
constexpr std::uint64_t kSmallBytes = 2;

inline const TensorType &typeOf(mlir::Value value) { return mlir::cast<ValueType>(value.getType()).getTensor(); }
inline const Shape &shapeOf(mlir::Value value) { return typeOf(value).shape; }
inline DType dtypeOf(mlir::Value value) { return typeOf(value).dtype; }

/// Nothing for null and for ops that are not primitives.
std::optional<Op> primitiveOf(mlir::Operation *op);
/// `OpKind::Structure` for null and for ops that are not primitives.
OpKind kindOf(mlir::Operation *op);
inline bool isPointwise(mlir::Operation *op) { return kindOf(op) <= OpKind::Cast; }
/// A primitive's attributes, with `type` left empty.
const Attrs &attrsOf(mlir::Operation *op);
/// The op that defines `value`, if it is this primitive.
mlir::Operation *definedBy(mlir::Value value, Op op);
/// What a `tj.constant` is filled with.
std::optional<Scalar> constantOf(mlir::Value value);

/// The result's type comes from the shape rule, which the operands must satisfy. Null for an op without a result.
mlir::Value createPrimitive(mlir::OpBuilder &builder, mlir::Location location, Op op, mlir::ValueRange operands,
                            Attrs attrs = {});
mlir::Value createConstant(mlir::OpBuilder &builder, mlir::Location location, Scalar value, const Shape &shape);

/// The values that `op` or the ops inside it use, and that are defined outside it.
llvm::SmallVector<mlir::Value> valuesReadBy(mlir::Operation *op);

/// True if data can make the op, or one inside it, fail the call.
bool mayFail(mlir::Operation *op);
/// The symbols that a loop or a branch binds to the sizes of its results.
llvm::ArrayRef<Size> sizesBoundBy(mlir::Operation *op);
/// True if the type of a loop's or a branch's result has one of those.
bool hasBoundSize(mlir::OpResult result);

/// Guesses at sizes for tuning, from a module's `tj.symbol`s.
class SizeEstimates {
public:
  SizeEstimates() = default;
  explicit SizeEstimates(mlir::ModuleOp module);
  void set(Symbol symbol, std::int64_t value) { typical[symbol.index] = value; }
  std::int64_t of(Symbol symbol) const;
  /// A double, so that products of guesses cannot overflow.
  double of(const Size &size) const;

private:
  llvm::DenseMap<std::int32_t, std::int64_t> typical;
};

} // namespace tj::ir
