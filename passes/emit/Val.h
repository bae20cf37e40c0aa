// Values inside a kernel, and the machine-level arithmetic on them.
#pragma once

#include "ops/DType.h"

#include "mlir/IR/Value.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <concepts>
#include <variant>

namespace tj::emit {

class Builder;

/// How many elements a value holds: `parts` registers of `lanes` each. One lane is a scalar; any more is a power of
/// two.
struct Width {
  int lanes = 1;
  int parts = 1;

  int total() const { return lanes * parts; }
  bool operator==(const Width &) const = default;
};

/// One or more MLIR scalars or 1-d vectors of one dtype. Each operation applies to all parts in turn, so an unrolled
/// loop body comes out interleaved. A scalar or single-part operand is broadcast to the others' width.
/// In registers a bool is an i1, and a 16-bit float is its bits in an i16.
class Val {
public:
  /// A placeholder, to be assigned.
  Val() = default;
  Val(Builder &builder, DType dtype, llvm::ArrayRef<mlir::Value> parts)
      : owner(&builder), elementType(dtype), partList(parts) {}

  bool isNull() const { return owner == nullptr; }
  Builder &builder() const { return *owner; }
  DType dtype() const { return elementType; }
  llvm::ArrayRef<mlir::Value> parts() const { return partList; }
  int numParts() const { return static_cast<int>(partList.size()); }
  int lanes() const;
  Width width() const { return {lanes(), numParts()}; }
  Val part(int index) const { return {*owner, elementType, partList[index]}; }

  /// The value of every element, if that is one known constant.
  std::optional<Scalar> constant() const;
  /// The same for an integer or a bool.
  std::optional<std::int64_t> constantInt() const;

private:
  Builder *owner = nullptr;
  DType elementType = DType::I64;
  llvm::SmallVector<mlir::Value, 4> partList;
};

using Vals = llvm::SmallVector<Val, 4>;

/// A `Val`, or a C++ number that takes the dtype of the other operands.
class Operand {
public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Val val) : content(std::move(val)) {}
  template <std::integral T> Operand(T number) : content(static_cast<std::int64_t>(number)) {}
  template <std::floating_point T> Operand(T number) : content(static_cast<double>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  /// Null for a number.
  const Val *val() const { return std::get_if<Val>(&content); }
  Val resolve(Builder &builder, DType dtype) const;

private:
  std::variant<Val, std::int64_t, double> content;
};

// Operands have one dtype, and at least one is a `Val`. These are the machine's operations: integer `/` and `%`
// truncate and may trap, and a shift count must be in range. Elementwise.h has NumPy's.
Val operator+(const Operand &a, const Operand &b);
Val operator-(const Operand &a, const Operand &b);
Val operator*(const Operand &a, const Operand &b);
Val operator/(const Operand &a, const Operand &b);
Val operator%(const Operand &a, const Operand &b);
Val operator&(const Operand &a, const Operand &b);
Val operator|(const Operand &a, const Operand &b);
Val operator^(const Operand &a, const Operand &b);
Val operator<<(const Operand &a, const Operand &b);
Val operator>>(const Operand &a, const Operand &b);
Val operator-(const Val &a);
Val operator~(const Val &a);

// These give bools. Only `!=` is true of NaN.
Val operator==(const Operand &a, const Operand &b);
Val operator!=(const Operand &a, const Operand &b);
Val operator<(const Operand &a, const Operand &b);
Val operator<=(const Operand &a, const Operand &b);
Val operator>(const Operand &a, const Operand &b);
Val operator>=(const Operand &a, const Operand &b);
Val isNan(const Val &a);

Val select(const Val &condition, const Operand &ifTrue, const Operand &ifFalse);
/// One instruction each. For floats the result is `b` if either is NaN.
Val min(const Operand &a, const Operand &b);
Val max(const Operand &a, const Operand &b);
Val abs(const Val &a);
Val sqrt(const Val &a);
Val copySign(const Operand &magnitude, const Operand &sign);
/// `a * b + c`, rounded once where the target can.
Val fma(const Operand &a, const Operand &b, const Operand &c);
/// Of non-negative integers.
Val ceilDiv(const Operand &a, const Operand &b);

/// The `cast` primitive: floats saturate and NaN gives 0, integers wrap.
Val cast(const Val &a, DType dtype);
/// The same bits as another dtype of their size.
Val bitcast(const Val &a, DType dtype);
/// The signed or unsigned integer type of the same size.
DType signedOf(DType dtype);
DType unsignedOf(DType dtype);

/// Repeats a scalar over the lanes, and a single part over the parts.
Val broadcast(const Val &a, Width width);
/// The parts of all the values, in order.
Val join(llvm::ArrayRef<Val> values);
/// One element, counting through the parts.
Val extract(const Val &a, int index);
/// Picks lanes from each part of `a` followed by the same part of `b`; -1 leaves a lane unspecified.
Val pickLanes(const Val &a, const Val &b, llvm::ArrayRef<std::int64_t> lanes);
/// So many consecutive lanes of each part.
Val lanesOf(const Val &a, int first, int lanes);
/// One vector of a power of two of equal ones, end to end.
Val concatenate(llvm::ArrayRef<Val> pieces);

using Combiner = llvm::function_ref<Val(const Val &, const Val &)>;
/// Combines the parts, pairwise, into one part.
Val reduceParts(const Val &a, Combiner combine);
/// Combines all elements, pairwise, into one scalar. `combine` sees ever narrower vectors.
Val reduce(const Val &a, Combiner combine);
/// A scalar that tells whether any element of a bool is true.
Val any(const Val &mask);

} // namespace tj::emit
