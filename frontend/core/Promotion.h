// The elementwise functions that are one primitive, and the dtypes that they work in.
#pragma once

#include "ops/Primitive.h"

namespace tj::frontend {

/// Whose rules an op follows.
enum class Flavor : std::uint8_t { Tensor, NumPy };

/// Thrown for a NumPy operation with no lowering, or one that NumPy rejects. It then runs in NumPy.
struct NoLowering {};

/// How a function's working dtype follows from its operands' common one.
enum class Typing : std::uint8_t { Same, Float, Divide, Power, Rounding, Compare, Bitwise, Logical, Shift, Select };

struct Elementwise {
  const char *name;
  const char *ufunc; ///< NumPy's name for it, if it has one.
  Op op;
  Typing typing;
  bool swapsOperands = false;

  int numOperands() const { return infoOf(op).numOperands; }
};

std::span<const Elementwise> elementwiseFunctions();
const Elementwise &elementwise(std::string_view name);

struct OperandType {
  /// For a Python number: bool, i64, f64 or c128.
  DType dtype;
  /// A Python number, which takes the dtype of the arrays unless it is of a higher kind.
  bool isWeak;
};

/// What a Tensor made from an array of this dtype has.
DType defaultTensorType(DType dtype);
DType commonType(Flavor flavor, std::string_view op, std::span<const OperandType> operands);

/// The dtype that a reduction of core/Ops.h works in and gives.
DType reductionType(Flavor flavor, std::string_view name, DType dtype);

/// The primitive to apply once the operands have `dtype`. With none, the result is the operand.
struct Kernel {
  std::optional<Op> op;
  DType dtype;
};
Kernel chooseKernel(Flavor flavor, const Elementwise &function, std::span<const OperandType> operands);

} // namespace tj::frontend
