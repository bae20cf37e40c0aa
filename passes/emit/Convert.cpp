// Conversions between dtypes, none of which calls a library.
#include "passes/emit/Builder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

namespace tj::emit {

namespace arith = mlir::arith;
using llvm::ArrayRef;
using mlir::Type;
using mlir::Value;

namespace {

/// The difference between the exponent biases of f32 and f16, in f32's exponent field.
constexpr std::int32_t kRebias = (127 - 15) << 23;
/// How many more fraction bits f32 has.
constexpr int kExtraBits = 13;

Type machineHalfLike(Type type) {
  Type half = mlir::Float16Type::get(type.getContext());
  auto vector = mlir::dyn_cast<mlir::VectorType>(type);
  return vector ? Type(vector.clone(half)) : half;
}

Val halfToFloat(const Val &half) {
  Builder &b = half.builder();
  if (b.target().hasF16c)
    return b.map(DType::F32, half, [&](Type type, ArrayRef<Value> p) -> Value {
      return b.create<arith::ExtFOp>(type, b.create<arith::BitcastOp>(machineHalfLike(type), p[0]).getResult());
    });
  Val bits = cast(bitcast(half, DType::U16), DType::I32);
  Val magnitude = bits & 0x7fff;
  Val normal = (magnitude << kExtraBits) + kRebias;
  Val subnormal = bitcast(cast(magnitude, DType::F32) * 0x1p-24, DType::I32);
  Val result = select(magnitude < 0x400, subnormal, select(magnitude >= 0x7c00, normal + kRebias, normal));
  return bitcast(result | ((bits & 0x8000) << 16), DType::F32);
}

Val floatToHalf(const Val &x) {
  Builder &b = x.builder();
  if (b.target().hasF16c)
    return b.map(DType::F16, x, [&](Type type, ArrayRef<Value> p) -> Value {
      return b.create<arith::BitcastOp>(type, b.create<arith::TruncFOp>(machineHalfLike(type), p[0]).getResult());
    });
  Val magnitude = abs(x);
  Val bits = bitcast(magnitude, DType::I32);
  Val normal = (bits + (0xfff - kRebias) + ((bits >> kExtraBits) & 1)) >> kExtraBits;
  // The last place of 0.5 is worth f16's least subnormal, so the addition does the rounding.
  Val subnormal = bitcast(magnitude + 0.5, DType::I32) & 0x7ff;
  Val result = select(isNan(x), 0x7e00, select(magnitude < 0x1p-14, subnormal, min(normal, 0x7c00)));
  return bitcast(cast(result | ((bitcast(x, DType::I32) >> 16) & 0x8000), DType::U16), DType::F16);
}

Val bfloatToFloat(const Val &x) { return bitcast(cast(bitcast(x, DType::U16), DType::U32) << 16, DType::F32); }

Val floatToBfloat(const Val &x) {
  Builder &b = x.builder();
  if (b.target().isGpu)
    return b.map(DType::BF16, x, [&](Type type, ArrayRef<Value> p) -> Value {
      Value rounded = b.create<arith::TruncFOp>(mlir::BFloat16Type::get(type.getContext()), p[0]);
      return b.create<arith::BitcastOp>(type, rounded);
    });
  // AVX-512's own instruction flushes subnormals.
  Val bits = bitcast(x, DType::U32);
  return bitcast(cast(select(isNan(x), 0x7fc0, (bits + 0x7fff + (bits >> 16 & 1)) >> 16), DType::U16), DType::BF16);
}

/// An f64 that rounds to a narrower float as the integer would: of a large one, the low bits are kept as a single bit.
Val integerToOddDouble(const Val &x) {
  if (byteWidth(x.dtype()) < 8)
    return cast(x, DType::F64);
  constexpr std::int64_t kLowBits = 0x7ff;
  Val nearest = cast(x, DType::F64);
  return select(abs(nearest) < 0x1p53, nearest, cast((x | ((x & kLowBits) + kLowBits)) & ~kLowBits, DType::F64));
}

/// To f32, choosing the odd neighbour if inexact: a second rounding, to 16 bits, then gives what a single one would.
Val roundToOddFloat(const Val &x) {
  Val nearest = cast(x, DType::F32);
  Val back = cast(nearest, DType::F64);
  Val towardZero = bitcast(nearest, DType::I32) - cast(abs(back) > abs(x), DType::I32);
  return bitcast(towardZero | cast(back != x, DType::I32), DType::F32);
}

Val floatToInteger(const Val &x, DType dtype) {
  Builder &b = x.builder();
  int valueBits = 8 * byteWidth(dtype) - (isSigned(dtype) ? 1 : 0);
  double limit = std::ldexp(1.0, valueBits);
  Val clamped = isSigned(dtype) ? max(select(isNan(x), 0, x), -limit) : max(x, 0);
  if (byteWidth(dtype) < 4)
    return cast(b.map<arith::FPToSIOp>(DType::I32, min(clamped, limit - 1)), dtype);
  // The highest integer is not a float, so it is put in afterwards.
  Val inRange = isSigned(dtype) ? b.map<arith::FPToSIOp>(dtype, clamped) : b.map<arith::FPToUIOp>(dtype, clamped);
  return select(x >= limit, ~std::uint64_t{0} >> (64 - valueBits), inRange);
}

Val integerToInteger(const Val &x, DType dtype) {
  Builder &b = x.builder();
  if (x.dtype() == DType::Bool || byteWidth(dtype) > byteWidth(x.dtype()))
    return isSigned(x.dtype()) ? b.map<arith::ExtSIOp>(dtype, x) : b.map<arith::ExtUIOp>(dtype, x);
  return byteWidth(dtype) < byteWidth(x.dtype()) ? b.map<arith::TruncIOp>(dtype, x) : bitcast(x, dtype);
}

DType integerLike(DType dtype, DType narrowest) {
  return static_cast<DType>(static_cast<int>(narrowest) + llvm::Log2_32(byteWidth(dtype)));
}

} // namespace

DType signedOf(DType dtype) { return integerLike(dtype, DType::I8); }
DType unsignedOf(DType dtype) { return integerLike(dtype, DType::U8); }

Val bitcast(const Val &a, DType dtype) {
  assert(byteWidth(a.dtype()) == byteWidth(dtype));
  Builder &b = a.builder();
  if (auto known = a.constant())
    return b.constant(Scalar{dtype, known->bits}, a.width());
  if (b.typeOf(dtype) == b.typeOf(a.dtype()))
    return {b, dtype, a.parts()};
  return b.map<arith::BitcastOp>(dtype, a);
}

Val cast(const Val &a, DType dtype) {
  Builder &b = a.builder();
  DType from = a.dtype();
  if (from == dtype)
    return a;
  if (auto known = a.constant())
    return b.constant(known->castTo(dtype), a.width());
  if (dtype == DType::Bool)
    return a != 0;
  if (from == DType::Bool && isFloat(dtype))
    return select(a, b.constant(dtype, 1), 0);
  if (isHalf(from))
    return cast(from == DType::F16 ? halfToFloat(a) : bfloatToFloat(a), dtype);
  if (dtype == DType::BF16 && (from == DType::F32 || byteWidth(from) < 4))
    return floatToBfloat(cast(a, DType::F32));
  if (dtype == DType::BF16)
    return floatToBfloat(roundToOddFloat(isFloat(from) ? a : integerToOddDouble(a)));
  // An integer that f32 must round is infinite in f16 anyway.
  if (dtype == DType::F16)
    return floatToHalf(from == DType::F64 ? roundToOddFloat(a) : cast(a, DType::F32));
  if (isFloat(from) && isFloat(dtype))
    return dtype == DType::F64 ? b.map<arith::ExtFOp>(dtype, a) : b.map<arith::TruncFOp>(dtype, a);
  if (isFloat(from))
    return floatToInteger(a, dtype);
  if (isFloat(dtype))
    return isSigned(from) ? b.map<arith::SIToFPOp>(dtype, a) : b.map<arith::UIToFPOp>(dtype, a);
  return integerToInteger(a, dtype);
}

} // namespace tj::emit
