// What the math functions share: the layout of floats, polynomials, and a way to leave the vector.
#pragma once

#include "passes/emit/Elementwise.h"

#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>
#include <limits>
#include <span>

namespace tj::emit::math {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using Coefficients = std::span<const double>;

/// Picks a value by the precision of `x`.
template <typename T> T byPrecision(const Val &x, T ofF32, T ofF64) { return x.dtype() == DType::F32 ? ofF32 : ofF64; }

inline int fractionBits(const Val &x) { return byPrecision(x, 23, 52); }
inline int exponentBias(const Val &x) { return byPrecision(x, 127, 1023); }
inline Val bitsOf(const Val &x) { return bitcast(x, signedOf(x.dtype())); }
inline Val constantLike(const Val &x, double value) { return x.builder().constant(x.dtype(), value); }

/// Adding this rounds a small float to an integer, which then fills the lowest bits of the sum.
inline double roundingShift(const Val &x) { return std::ldexp(1.5, fractionBits(x)); }

/// `magnitude`, whose sign bit is clear, with the sign of `sign`. On AVX2 it is one instruction less than `copySign`.
inline Val withSignOf(const Val &magnitude, const Val &sign) {
  return bitcast(bitsOf(magnitude) | (bitsOf(sign) & bitsOf(constantLike(sign, -0.0))), sign.dtype());
}

/// NaN stays NaN.
inline Val clamp(const Val &x, double low, double high) {
  Val raised = emitPointwise(x.builder(), Op::Max, {constantLike(x, low), x}, x.dtype());
  return emitPointwise(x.builder(), Op::Min, {constantLike(x, high), raised}, x.dtype());
}

/// By Horner's rule: the parts of an unrolled loop hide its latency.
inline Val polynomial(const Val &x, Coefficients coefficients) {
  Val sum = constantLike(x, coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.first(coefficients.size() - 1)))
    sum = fma(sum, x, coefficient);
  return sum;
}

/// Runs scalar code on each element in a loop: small and slow, for rare cases. The results have the given dtypes.
inline Vals forEachElement(llvm::ArrayRef<Val> operands, llvm::ArrayRef<DType> dtypes,
                           llvm::function_ref<Vals(llvm::ArrayRef<Val>)> body) {
  Builder &b = operands[0].builder();
  Width width = commonWidth(operands);
  auto inputs = llvm::map_to_vector(operands, [&](const Val &operand) { return spill(broadcast(operand, width)); });
  auto outputs = llvm::map_to_vector(dtypes, [&](DType dtype) { return b.stackSlot(dtype, width.total()); });
  b.forLoop(0, width.total(), 1, [&](const Val &i) {
    Vals results = body(llvm::map_to_vector<4>(inputs, [&](const Ptr &slot) { return load(slot + i); }));
    for (auto [result, slot] : llvm::zip_equal(results, outputs))
      store(result, slot + i);
  });
  return llvm::map_to_vector<4>(outputs, [&](const Ptr &slot) { return load(slot, width); });
}

} // namespace tj::emit::math
