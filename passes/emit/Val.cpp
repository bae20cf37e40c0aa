// Arithmetic on kernel values, with cheap folding of integer constants.
#include "passes/emit/Builder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/Sequence.h"

namespace tj::emit {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
using llvm::ArrayRef;
using mlir::Type;
using mlir::Value;

int Val::lanes() const {
  auto vector = mlir::dyn_cast<mlir::VectorType>(partList.front().getType());
  return vector ? static_cast<int>(vector.getDimSize(0)) : 1;
}

std::optional<Scalar> Val::constant() const {
  auto bits = owner->constantBits(partList.front());
  return bits && llvm::all_equal(partList) ? std::optional(Scalar{elementType, *bits}) : std::nullopt;
}

std::optional<std::int64_t> Val::constantInt() const {
  auto value = constant();
  return value && !isFloat(elementType) ? std::optional(value->toInt()) : std::nullopt;
}

Val Operand::resolve(Builder &builder, DType dtype) const {
  if (const auto *integer = std::get_if<std::int64_t>(&content))
    return builder.constant(Scalar::fromInt(dtype, *integer));
  if (const auto *real = std::get_if<double>(&content))
    return builder.constant(Scalar::fromDouble(dtype, *real));
  assert(val()->dtype() == dtype && "operands differ in dtype");
  return *val();
}

namespace {

/// Gives the numbers the dtype of the values.
Vals resolve(std::initializer_list<Operand> operands) {
  const Operand *model = llvm::find_if(operands, [](const Operand &operand) { return operand.val() != nullptr; });
  assert(model != operands.end() && "no operand is a Val");
  Vals values;
  for (const Operand &operand : operands)
    values.push_back(operand.resolve(model->val()->builder(), model->val()->dtype()));
  return values;
}

Vals widenHalves(ArrayRef<Val> values) {
  Vals wide;
  for (const Val &value : values)
    wide.push_back(cast(value, workingTypeOf(value.dtype())));
  return wide;
}

template <typename OpT> Val floatOp(ArrayRef<Val> operands) {
  assert(isFloat(operands[0].dtype()));
  Vals wide = widenHalves(operands);
  return cast(wide[0].builder().map<OpT>(wide[0].dtype(), wide), operands[0].dtype());
}

/// When an operand decides the result of an integer operation. Only a commutative one looks at the left operand.
struct Identities {
  std::optional<std::int64_t> neutral = {}, absorbing = {};
  bool commutes = false;
};

/// `fold` sees the operands extended to 64 bits, and may decline.
using Fold = llvm::function_ref<std::optional<std::int64_t>(std::int64_t, std::int64_t)>;

template <typename SignedOp, typename UnsignedOp = SignedOp>
Val integerOp(ArrayRef<Val> v, Identities rules, Fold fold) {
  Builder &b = v[0].builder();
  DType dtype = v[0].dtype();
  assert(!isFloat(dtype));
  auto left = v[0].constantInt(), right = v[1].constantInt();
  // Folds compute in signed 64 bits, which cannot hold the upper half of u64.
  if (left && right && (dtype != DType::U64 || (*left >= 0 && *right >= 0)))
    if (auto folded = fold(*left, *right))
      return b.constant(dtype, *folded, commonWidth(v));
  for (int side = rules.commutes ? 0 : 1; side < 2; ++side) {
    auto known = v[side].constant();
    if (known && rules.neutral && *known == Scalar::fromInt(dtype, *rules.neutral))
      return broadcast(v[1 - side], commonWidth(v));
    if (known && rules.absorbing && *known == Scalar::fromInt(dtype, *rules.absorbing))
      return broadcast(v[side], commonWidth(v));
  }
  return isSigned(dtype) ? b.map<SignedOp>(dtype, v) : b.map<UnsignedOp>(dtype, v);
}

/// Computes without a sign, so that overflow wraps.
template <typename Operation> auto wrapping(Operation operation) {
  return [=](std::int64_t x, std::int64_t y) {
    return static_cast<std::int64_t>(operation(static_cast<std::uint64_t>(x), static_cast<std::uint64_t>(y)));
  };
}

template <typename Operation> auto ifRightIsIn(std::int64_t low, std::int64_t high, Operation operation) {
  return [=](std::int64_t x, std::int64_t y) {
    return low <= y && y <= high ? std::optional(operation(x, y)) : std::nullopt;
  };
}

Val compare(const Operand &x, const Operand &y, arith::CmpFPredicate ofFloats, arith::CmpIPredicate ofSigned,
            arith::CmpIPredicate ofUnsigned) {
  Vals v = widenHalves(resolve({x, y}));
  Builder &b = v[0].builder();
  if (isFloat(v[0].dtype()))
    return b.map(DType::Bool, v,
                 [&](Type, ArrayRef<Value> p) -> Value { return b.create<arith::CmpFOp>(ofFloats, p[0], p[1]); });
  arith::CmpIPredicate predicate = isSigned(v[0].dtype()) ? ofSigned : ofUnsigned;
  auto left = v[0].constantInt(), right = v[1].constantInt();
  if (left && right) {
    bool holds = arith::applyCmpPredicate(predicate, llvm::APInt(64, *left), llvm::APInt(64, *right));
    return b.constant(DType::Bool, holds, commonWidth(v));
  }
  return b.map(DType::Bool, v,
               [&](Type, ArrayRef<Value> p) -> Value { return b.create<arith::CmpIOp>(predicate, p[0], p[1]); });
}

using FloatIs = arith::CmpFPredicate;
using IntIs = arith::CmpIPredicate;

} // namespace

Val operator+(const Operand &a, const Operand &b) {
  Vals v = resolve({a, b});
  return isFloat(v[0].dtype()) ? floatOp<arith::AddFOp>(v)
                               : integerOp<arith::AddIOp>(v, {.neutral = 0, .commutes = true}, wrapping(std::plus()));
}

Val operator-(const Operand &a, const Operand &b) {
  Vals v = resolve({a, b});
  return isFloat(v[0].dtype()) ? floatOp<arith::SubFOp>(v)
                               : integerOp<arith::SubIOp>(v, {.neutral = 0}, wrapping(std::minus()));
}

Val operator*(const Operand &a, const Operand &b) {
  Vals v = resolve({a, b});
  return isFloat(v[0].dtype()) ? floatOp<arith::MulFOp>(v)
                               : integerOp<arith::MulIOp>(v, {1, 0, true}, wrapping(std::multiplies()));
}

Val operator/(const Operand &a, const Operand &b) {
  Vals v = resolve({a, b});
  if (isFloat(v[0].dtype()))
    return floatOp<arith::DivFOp>(v);
  return integerOp<arith::DivSIOp, arith::DivUIOp>(v, {.neutral = 1}, ifRightIsIn(1, INT64_MAX, std::divides()));
}

Val operator%(const Operand &a, const Operand &b) {
  Vals v = resolve({a, b});
  if (v[1].constantInt() == 1)
    return v[0].builder().constant(v[0].dtype(), 0, commonWidth(v));
  return integerOp<arith::RemSIOp, arith::RemUIOp>(v, {}, ifRightIsIn(1, INT64_MAX, std::modulus()));
}

Val operator&(const Operand &a, const Operand &b) {
  return integerOp<arith::AndIOp>(resolve({a, b}), {-1, 0, true}, std::bit_and());
}

Val operator|(const Operand &a, const Operand &b) {
  return integerOp<arith::OrIOp>(resolve({a, b}), {0, -1, true}, std::bit_or());
}

Val operator^(const Operand &a, const Operand &b) {
  return integerOp<arith::XOrIOp>(resolve({a, b}), {.neutral = 0, .commutes = true}, std::bit_xor());
}

Val operator<<(const Operand &a, const Operand &b) {
  return integerOp<arith::ShLIOp>(resolve({a, b}), {.neutral = 0},
                                  ifRightIsIn(0, 63, [](std::int64_t x, std::int64_t y) { return x << y; }));
}

Val operator>>(const Operand &a, const Operand &b) {
  return integerOp<arith::ShRSIOp, arith::ShRUIOp>(
      resolve({a, b}), {.neutral = 0}, ifRightIsIn(0, 63, [](std::int64_t x, std::int64_t y) { return x >> y; }));
}

Val operator-(const Val &a) { return isFloat(a.dtype()) ? floatOp<arith::NegFOp>(a) : 0 - a; }
Val operator~(const Val &a) { return a ^ -1; }

Val operator==(const Operand &a, const Operand &b) { return compare(a, b, FloatIs::OEQ, IntIs::eq, IntIs::eq); }
Val operator!=(const Operand &a, const Operand &b) { return compare(a, b, FloatIs::UNE, IntIs::ne, IntIs::ne); }
Val operator<(const Operand &a, const Operand &b) { return compare(a, b, FloatIs::OLT, IntIs::slt, IntIs::ult); }
Val operator<=(const Operand &a, const Operand &b) { return compare(a, b, FloatIs::OLE, IntIs::sle, IntIs::ule); }
Val operator>(const Operand &a, const Operand &b) { return compare(a, b, FloatIs::OGT, IntIs::sgt, IntIs::ugt); }
Val operator>=(const Operand &a, const Operand &b) { return compare(a, b, FloatIs::OGE, IntIs::sge, IntIs::uge); }
Val isNan(const Val &a) { return compare(a, a, FloatIs::UNO, IntIs::ne, IntIs::ne); }

Val select(const Val &condition, const Operand &ifTrue, const Operand &ifFalse) {
  Vals v = resolve({ifTrue, ifFalse});
  v.insert(v.begin(), condition);
  if (auto known = condition.constantInt())
    return broadcast(v[*known != 0 ? 1 : 2], commonWidth(v));
  return condition.builder().map<arith::SelectOp>(v[1].dtype(), v);
}

Val min(const Operand &a, const Operand &b) {
  Vals v = resolve({a, b});
  if (isFloat(v[0].dtype()))
    return select(a < b, a, b);
  return integerOp<arith::MinSIOp, arith::MinUIOp>(v, {},
                                                   [](std::int64_t x, std::int64_t y) { return std::min(x, y); });
}

Val max(const Operand &a, const Operand &b) {
  Vals v = resolve({a, b});
  if (isFloat(v[0].dtype()))
    return select(a > b, a, b);
  return integerOp<arith::MaxSIOp, arith::MaxUIOp>(v, {},
                                                   [](std::int64_t x, std::int64_t y) { return std::max(x, y); });
}

Val abs(const Val &a) {
  if (isFloat(a.dtype()))
    return floatOp<LLVM::FAbsOp>(a);
  return isSigned(a.dtype()) ? max(a, -a) : a;
}

Val sqrt(const Val &a) { return floatOp<LLVM::SqrtOp>(a); }
Val copySign(const Operand &magnitude, const Operand &sign) {
  return floatOp<LLVM::CopySignOp>(resolve({magnitude, sign}));
}

Val fma(const Operand &a, const Operand &b, const Operand &c) {
  Vals v = resolve({a, b, c});
  if (isFloat(v[0].dtype()) && v[0].builder().target().hasFma)
    return floatOp<LLVM::FMAOp>(v);
  Vals wide = widenHalves(v);
  return cast(wide[0] * wide[1] + wide[2], v[0].dtype());
}

Val ceilDiv(const Operand &a, const Operand &b) {
  Vals v = resolve({a, b});
  DType dtype = v[0].dtype();
  return bitcast(bitcast(v[0] + (v[1] - 1), unsignedOf(dtype)) / bitcast(v[1], unsignedOf(dtype)), dtype);
}

Val broadcast(const Val &a, Width width) {
  Width from = a.width();
  if (from == width)
    return a;
  assert((from.lanes == 1 || from.lanes == width.lanes) && (from.parts == 1 || from.parts == width.parts));
  llvm::SmallVector<Value> parts;
  for (int index = 0; index < width.parts; ++index) {
    Value part = a.parts()[from.parts == 1 ? 0 : index];
    parts.push_back(from.lanes == width.lanes ? part : a.builder().splat(part, width.lanes));
  }
  return {a.builder(), a.dtype(), parts};
}

Val join(ArrayRef<Val> values) {
  int lanes = commonWidth(values).lanes;
  llvm::SmallVector<Value> parts;
  for (const Val &value : values) {
    Val wide = broadcast(value, {lanes, value.numParts()});
    llvm::append_range(parts, wide.parts());
  }
  return {values[0].builder(), values[0].dtype(), parts};
}

Val extract(const Val &a, int index) {
  Builder &b = a.builder();
  Val part = a.part(index / a.lanes());
  if (a.lanes() == 1)
    return part;
  if (auto known = part.constant())
    return b.constant(*known);
  return {b, a.dtype(), b.create<mlir::vector::ExtractOp>(part.parts()[0], index % a.lanes()).getResult()};
}

Val pickLanes(const Val &a, const Val &b, ArrayRef<std::int64_t> lanes) {
  Builder &builder = a.builder();
  return builder.map(a.dtype(), {a, b}, [&](Type, ArrayRef<Value> p) -> Value {
    return builder.create<mlir::vector::ShuffleOp>(p[0], p[1], lanes);
  });
}

Val lanesOf(const Val &a, int first, int lanes) {
  return lanes == a.lanes() ? a : pickLanes(a, a, llvm::to_vector(llvm::seq<std::int64_t>(first, first + lanes)));
}

Val concatenate(ArrayRef<Val> pieces) {
  return reduceParts(join(pieces), [](const Val &low, const Val &high) {
    return pickLanes(low, high, llvm::to_vector(llvm::seq<std::int64_t>(low.lanes() + high.lanes())));
  });
}

Val reduceParts(const Val &a, Combiner combine) {
  if (a.numParts() == 1)
    return a;
  auto half = [&](ArrayRef<Value> parts) { return reduceParts(Val(a.builder(), a.dtype(), parts), combine); };
  Val low = half(a.parts().take_front(a.numParts() / 2));
  return combine(low, half(a.parts().drop_front(a.numParts() / 2)));
}

Val reduce(const Val &a, Combiner combine) {
  Val rest = reduceParts(a, combine);
  auto half = [&](int first) {
    return rest.lanes() == 2 ? extract(rest, first) : lanesOf(rest, first, rest.lanes() / 2);
  };
  while (rest.lanes() > 1) {
    Val low = half(0);
    rest = combine(low, half(rest.lanes() / 2));
  }
  return rest;
}

Val any(const Val &mask) {
  Val merged = reduceParts(mask, [](const Val &a, const Val &b) { return a | b; });
  if (merged.lanes() == 1)
    return merged;
  Builder &b = mask.builder();
  return {b, DType::Bool, b.create<LLVM::vector_reduce_or>(b.typeOf(DType::Bool), merged.parts()[0]).getResult()};
}

} // namespace tj::emit
