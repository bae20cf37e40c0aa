// A terse way to write formulas into a trace. Operands have one type, and a number takes the type of the other.
#pragma once

#include "frontend/core/Ops.h"

namespace tj::frontend {

struct Expr {
  Trace *trace;
  ValueId id;

  TensorType type() const { return trace->typeOf(id); }
  DType dtype() const { return trace->dtypeOf(id); }
  Shape shape() const { return trace->shapeOf(id); }
  Expr with(ValueId other) const { return {trace, other}; }
  Expr apply(Op op, Attrs attrs = {}) const { return with(trace->add(op, {id}, std::move(attrs))); }
  Expr apply(Op op, Expr other, Attrs attrs = {}) const {
    return with(trace->add(op, {id, other.id}, std::move(attrs)));
  }
  Expr as(DType dtype) const { return with(cast(*trace, id, dtype)); }
  Expr reshaped(Shape shape) const { return with(reshape(*trace, id, std::move(shape))); }
  /// With sizes that are known to equal its own.
  Expr retyped(const Shape &shape) const { return with(retype(*trace, id, shape)); }

  static Expr filled(Trace &trace, const TensorType &type, double value) {
    return Expr{&trace, constant(trace, Scalar::fromDouble(realOf(type.dtype), value), type.shape)}.as(type.dtype);
  }
  Expr like(double value) const { return filled(*trace, type(), value); }
};

inline Expr operator-(Expr x) { return x.apply(Op::Neg); }
inline Expr operator+(Expr x, Expr y) { return x.apply(Op::Add, y); }
inline Expr operator-(Expr x, Expr y) { return x.apply(Op::Sub, y); }
inline Expr operator*(Expr x, Expr y) { return x.apply(Op::Mul, y); }
inline Expr operator/(Expr x, Expr y) { return x.apply(Op::Div, y); }
inline Expr operator&(Expr x, Expr y) { return x.apply(Op::And, y); }
inline Expr operator+(Expr x, double y) { return x + x.like(y); }
inline Expr operator-(double x, Expr y) { return y.like(x) - y; }
inline Expr operator*(Expr x, double y) { return x * x.like(y); }

inline Expr equal(Expr x, Expr y) { return x.apply(Op::Eq, y); }
inline Expr equal(Expr x, double y) { return equal(x, x.like(y)); }
inline Expr isNegative(Expr x) { return x.apply(Op::Lt, x.like(0)); }
inline Expr select(Expr condition, Expr x, Expr y) {
  return x.with(x.trace->add(Op::Select, {condition.id, x.id, y.id}));
}
/// Zero elsewhere.
inline Expr where(Expr condition, Expr x) { return select(condition, x, x.like(0)); }
inline Expr unless(Expr condition, Expr x) { return select(condition, x.like(0), x); }
inline Expr conjugate(Expr x) {
  return isComplex(x.dtype()) ? x.apply(Op::Real).apply(Op::Complex, -x.apply(Op::Imag)) : x;
}

} // namespace tj::frontend
