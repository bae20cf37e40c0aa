#include "frontend/core/Promotion.h"

#include "ops/Error.h"

#include <algorithm>
#include <cassert>

namespace tj::frontend {

static constexpr Elementwise kFunctions[] = {
#define TJ_FUNCTION(Name, name, ufunc, ...) {#name, ufunc, Op::Name, Typing::Float},
#include "ops/Primitives.def"
    {"neg", "negative", Op::Neg, Typing::Same},
    {"abs", "absolute", Op::Abs, Typing::Same},
    {"add", "add", Op::Add, Typing::Same},
    {"sub", "subtract", Op::Sub, Typing::Same},
    {"mul", "multiply", Op::Mul, Typing::Same},
    {"floor_div", "floor_divide", Op::FloorDiv, Typing::Same},
    {"mod", "remainder", Op::Mod, Typing::Same},
    {"fmod", "fmod", Op::Rem, Typing::Same},
    {"maximum", "maximum", Op::Max, Typing::Same},
    {"minimum", "minimum", Op::Min, Typing::Same},
    {"div", "divide", Op::Div, Typing::Divide},
    {"pow", "power", Op::Pow, Typing::Power},
    {"floor", "floor", Op::Floor, Typing::Rounding},
    {"ceil", "ceil", Op::Ceil, Typing::Rounding},
    {"trunc", "trunc", Op::Trunc, Typing::Rounding},
    {"rint", "rint", Op::RoundEven, Typing::Float},
    {"copysign", "copysign", Op::CopySign, Typing::Float},
    {"complex", nullptr, Op::Complex, Typing::Float},
    {"equal", "equal", Op::Eq, Typing::Compare},
    {"not_equal", "not_equal", Op::Ne, Typing::Compare},
    {"less", "less", Op::Lt, Typing::Compare},
    {"less_equal", "less_equal", Op::Le, Typing::Compare},
    {"greater", "greater", Op::Lt, Typing::Compare, true},
    {"greater_equal", "greater_equal", Op::Le, Typing::Compare, true},
    {"invert", "invert", Op::Not, Typing::Bitwise},
    {"and", "bitwise_and", Op::And, Typing::Bitwise},
    {"or", "bitwise_or", Op::Or, Typing::Bitwise},
    {"xor", "bitwise_xor", Op::Xor, Typing::Bitwise},
    {"logical_not", "logical_not", Op::Not, Typing::Logical},
    {"logical_and", "logical_and", Op::And, Typing::Logical},
    {"logical_or", "logical_or", Op::Or, Typing::Logical},
    {"logical_xor", "logical_xor", Op::Xor, Typing::Logical},
    {"left_shift", "left_shift", Op::Shl, Typing::Shift},
    {"right_shift", "right_shift", Op::Shr, Typing::Shift},
    // For hashes and importers: `&`, `|` and `^` take no integer Tensors.
    {"integer_and", nullptr, Op::And, Typing::Shift},
    {"integer_or", nullptr, Op::Or, Typing::Shift},
    {"integer_xor", nullptr, Op::Xor, Typing::Shift},
    {"quotient", nullptr, Op::Div, Typing::Divide}, // Of which `y / y` is not taken for 1.
    {"where", nullptr, Op::Select, Typing::Select},
};

std::span<const Elementwise> elementwiseFunctions() { return kFunctions; }

const Elementwise &elementwise(std::string_view name) {
  const Elementwise *found = std::ranges::find(kFunctions, name, &Elementwise::name);
  if (found == std::end(kFunctions))
    throw Error(ErrorKind::Value, "no elementwise function is called " + std::string(name));
  return *found;
}

static int kindOf(DType dtype) { return isComplex(dtype) ? 3 : isFloat(dtype) ? 2 : isInteger(dtype); }
static bool isInexact(DType dtype) { return isFloat(realOf(dtype)); }
static DType wider(DType a, DType b) { return byteWidth(a) >= byteWidth(b) ? a : b; }

/// The narrowest float that NumPy deems to hold the type's values.
static DType floatFor(DType dtype) {
  if (isInexact(dtype))
    return dtype;
  return byteWidth(dtype) == 1 ? DType::F16 : byteWidth(dtype) == 2 ? DType::F32 : DType::F64;
}

static DType promoteAsNumPy(DType a, DType b) {
  if (a == DType::Bool || b == DType::Bool)
    return a == DType::Bool ? b : a;
  if (isComplex(a) || isComplex(b))
    return complexOf(promoteAsNumPy(realOf(a), realOf(b)));
  if (isFloat(a) || isFloat(b))
    return wider(floatFor(a), floatFor(b));
  if (isSigned(a) == isSigned(b))
    return wider(a, b);
  auto [withSign, withoutSign] = isSigned(a) ? std::pair(a, b) : std::pair(b, a);
  constexpr DType kHolding[] = {DType::I16, DType::I32, DType::I64, DType::F64};
  return wider(kHolding[static_cast<int>(withoutSign) - static_cast<int>(DType::U8)], withSign);
}

static DType promoteAsTensor(std::string_view op, DType a, DType b) {
  if (isComplex(a) || isComplex(b))
    return complexOf(promoteAsTensor(op, realOf(a), realOf(b)));
  if (kindOf(a) != kindOf(b))
    return a == DType::F64 || b == DType::F64 ? DType::F64 : DType::F32;
  if (isHalf(a) && isHalf(b) && a != b)
    return DType::F32;
  if (isSigned(a) != isSigned(b))
    throw Error(ErrorKind::Type, std::string(op) + ": signed and unsigned integers do not mix: " +
                                     std::string(nameOf(a)) + " and " + std::string(nameOf(b)));
  return wider(a, b);
}

DType defaultTensorType(DType dtype) {
  if (isComplex(dtype))
    return DType::C64;
  return dtype == DType::F64 ? DType::F32 : dtype == DType::I64 ? DType::I32 : dtype;
}

DType commonType(Flavor flavor, std::string_view op, std::span<const OperandType> operands) {
  std::optional<DType> strong;
  DType weak = DType::Bool;
  for (auto [dtype, isWeak] : operands) {
    if (isWeak)
      weak = kindOf(dtype) > kindOf(weak) ? dtype : weak;
    else if (!strong || strong == dtype)
      strong = dtype;
    else
      strong = flavor == Flavor::NumPy ? promoteAsNumPy(*strong, dtype) : promoteAsTensor(op, *strong, dtype);
  }
  if (strong && kindOf(*strong) >= kindOf(weak))
    return *strong;
  if (strong && isFloat(*strong)) // A Python complex keeps the array's precision.
    return complexOf(*strong);
  return flavor == Flavor::NumPy ? weak : defaultTensorType(weak);
}

DType reductionType(Flavor flavor, std::string_view name, DType dtype) {
  if (name == "any" || name == "all")
    return DType::Bool;
  if (name == "max" || name == "min")
    return dtype;
  if (flavor == Flavor::Tensor && name == "mean")
    return dtype == DType::F64 || isComplex(dtype) ? dtype : DType::F32;
  if (flavor == Flavor::Tensor)
    return dtype == DType::Bool ? DType::I32 : dtype;
  return isInexact(dtype) ? dtype : name == "mean" ? DType::F64 : isUnsigned(dtype) ? DType::U64 : DType::I64;
}

static Kernel chooseForBool(Op op) {
  if (op == Op::Abs)
    return {std::nullopt, DType::Bool};
  return {op == Op::Add ? Op::Or : op == Op::Mul ? Op::And : op, DType::Bool};
}

static Kernel chooseAsTensor(const Elementwise &function, DType dtype) {
  switch (function.typing) {
  case Typing::Float:
  case Typing::Divide:
  case Typing::Power:
    if (function.op == Op::Complex && isHalf(dtype))
      return {function.op, DType::F32};
    return {function.op, isInexact(dtype) ? dtype : DType::F32};
  case Typing::Rounding:
    return {isInexact(dtype) ? std::optional(function.op) : std::nullopt, dtype};
  case Typing::Bitwise:
  case Typing::Logical:
    if (dtype != DType::Bool)
      throw Error(ErrorKind::Type, std::string(function.name) + ": takes only bool, not " + std::string(nameOf(dtype)));
    return {function.op, dtype};
  default:
    if (dtype == DType::Bool)
      return chooseForBool(function.op);
    return {function.op == Op::Mod && isFloat(dtype) ? Op::Rem : function.op, dtype};
  }
}

static Kernel chooseAsNumPy(const Elementwise &function, DType dtype, std::span<const OperandType> operands) {
  auto isStrongInteger = [](const OperandType &operand) { return !operand.isWeak && isInteger(operand.dtype); };
  bool isAllIntegers = operands.size() == 2 && std::ranges::all_of(operands, isStrongInteger);
  switch (function.typing) {
  case Typing::Float:
    if (isAllIntegers)
      return {function.op, wider(floatFor(operands[0].dtype), floatFor(operands[1].dtype))};
    return {function.op, floatFor(dtype)};
  case Typing::Divide:
    return {function.op, isInexact(dtype) ? dtype : DType::F64};
  case Typing::Logical:
    return {function.op, DType::Bool};
  case Typing::Power:
    if (operands[0].dtype == DType::Bool) // `**` and `numpy.power` differ on its dtype.
      throw NoLowering();
    return {function.op, dtype};
  case Typing::Compare:
    if (isAllIntegers && isFloat(dtype)) // NumPy compares i64 with u64 exactly.
      throw NoLowering();
    return {function.op, dtype};
  default:
    return dtype == DType::Bool ? chooseForBool(function.op) : Kernel{function.op, dtype};
  }
}

Kernel chooseKernel(Flavor flavor, const Elementwise &function, std::span<const OperandType> operands) {
  if (function.typing == Typing::Select) {
    if (flavor == Flavor::Tensor && operands[0].dtype != DType::Bool)
      throw Error(ErrorKind::Type, "where: the mask must be bool, not " + std::string(nameOf(operands[0].dtype)));
    return {function.op, commonType(flavor, function.name, operands.subspan(1))};
  }
  DType dtype = commonType(flavor, function.name, operands);
  Kernel kernel = flavor == Flavor::Tensor ? chooseAsTensor(function, dtype) : chooseAsNumPy(function, dtype, operands);
  if (!kernel.op || accepts(infoOf(*kernel.op).dtypes, kernel.dtype))
    return kernel;
  if (flavor == Flavor::NumPy)
    throw NoLowering();
  throw Error(ErrorKind::Type, std::string(function.name) + ": does not take " + std::string(nameOf(kernel.dtype)));
}

} // namespace tj::frontend
