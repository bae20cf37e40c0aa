// The gradient of each primitive. Those with windows get theirs in functional/windows.py, from their adjoints.
#include "frontend/core/gradient/Sweep.h"
#include "ops/Error.h"

#include <numbers>
#include <numeric>

namespace tj::frontend {
namespace {

using Axes = std::vector<std::int64_t>;

Expr swapped(Expr matrices) {
  Axes order(matrices.type().rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-1], order.end()[-2]);
  return matrices.apply(Op::Transpose, {.axes = order});
}

Attrs wholeOf(const TensorType &type) { return {type, Axes(type.rank(), 1), Shape(type.rank(), 0)}; }

Expr reversed(Expr x, std::int64_t axis) {
  Attrs window = wholeOf(x.type());
  window.axes[axis] = -1;
  window.sizes[axis] = window.type.shape[axis] - 1;
  return x.apply(Op::Slice, window);
}

Expr sumsToEnd(Expr x, std::int64_t axis) {
  return reversed(reversed(x, axis).apply(Op::CumSum, {.axes = {axis}}), axis);
}

Expr productsBefore(Expr x, std::int64_t axis) {
  TensorType first = x.type();
  first.shape[axis] = 1;
  const Expr shifted = Expr::filled(*x.trace, first, 1).apply(Op::Concat, x, {.axes = {axis}});
  return shifted.apply(Op::Slice, wholeOf(x.type())).apply(Op::CumProd, {.axes = {axis}});
}

Expr placesAlong(Expr model, std::int64_t axis) {
  return model.with(model.trace->add(Op::Iota, {}, {.type = {DType::I64, model.shape()}, .axes = {axis}}));
}

// The math functions, for the formulas in their rows.
#define TJ_FUNCTION(Name, name, ...)                                                                                   \
  template <typename... Second> Expr name(Expr x, Second... y) { return x.apply(Op::Name, y...); }
#include "ops/Primitives.def"

/// One for each operand; none unless the op is a math function.
std::vector<Expr> gradientsOfFunction(Op op, Expr x, Expr y, Expr r, Expr g) {
  switch (op) {
#define TJ_FUNCTION(Name, name, ufunc, operands, traits, cost, summary, ...)                                           \
  case Op::Name:                                                                                                       \
    return {__VA_ARGS__};
#include "ops/Primitives.def"
  default:
    return {};
  }
}

class PrimitiveRule {
public:
  PrimitiveRule(Sweep &sweep, ValueId id)
      : sweep(sweep), result(id), node(sweep.node(id)), attrs(sweep.values.attrsOf(node.attrs)),
        g(sweep.gradientOf(id)), x(sweep.primal(node.operands.front())), last(sweep.primal(node.operands.back())),
        y(sweep.primal(id)) {}

  void apply();

private:
  void toFirst(const std::function<Expr()> &gradient) { sweep.add(node.operands.front(), gradient); }
  void toLast(const std::function<Expr()> &gradient) { sweep.add(node.operands.back(), gradient); }
  /// Adds to a part of the first operand's gradient, and leaves the rest where it lies.
  void updateFirst(const std::function<Expr(Expr)> &update);

  bool isExponential(ValueId id) const;
  bool hasExponentialFactor(ValueId id) const;
  void toLogarithmOf(ValueId id, Expr gradient);
  Expr slopeOfUnary() const;
  void binary();
  void view();
  Expr ofReduction() const;
  void scan();
  void scatter();
  void matmul();
  void concat();

  /// An op that takes this node's indices: a gather of `whole`, or a scatter of `values`.
  Expr indexed(Op op, Expr whole, std::optional<Expr> values = {}) const;
  /// Adds each element of the gradient at that place along one axis.
  void scatterAlong(std::int64_t axis, Expr places);

  Sweep &sweep;
  const ValueId result;
  const Node node;
  const Attrs attrs;
  /// The gradient of the result, the first and the last operand, and the result.
  const Expr g, x, last, y;
};

void PrimitiveRule::updateFirst(const std::function<Expr(Expr)> &update) {
  if (sweep.isActive(node.operands[0]))
    sweep.set(node.operands[0], update(sweep.sumOf(node.operands[0])));
}

/// True for an `exp`, and for a sum of one with another or with a positive constant.
bool PrimitiveRule::isExponential(ValueId id) const {
  auto isExp = [&](ValueId term) { return sweep.seesThrough(term, Op::Exp); };
  auto isPositive = [&](ValueId term) {
    const Node &made = sweep.node(term);
    return isExp(term) || (made.op == Op::Constant && Scalar{made.type.dtype, made.attrs.bits}.toDouble() > 0);
  };
  const std::vector<ValueId> &terms = sweep.node(id).operands;
  return isFloat(sweep.node(id).type.dtype) &&
         (isExp(id) || (sweep.seesThrough(id, Op::Add) && std::ranges::all_of(terms, isPositive) &&
                        std::ranges::any_of(terms, isExp)));
}

bool PrimitiveRule::hasExponentialFactor(ValueId id) const {
  return (sweep.seesThrough(id, Op::Div) || sweep.seesThrough(id, Op::Mul)) &&
         std::ranges::any_of(sweep.node(id).operands, [&](ValueId factor) { return isExponential(factor); });
}

/// Takes the gradient of the value's logarithm. Where the value may overflow, it goes to the exponents directly.
void PrimitiveRule::toLogarithmOf(ValueId id, Expr gradient) {
  const std::vector<ValueId> terms = sweep.node(id).operands;
  auto logarithmOf = [&](ValueId term) {
    return sweep.node(term).op == Op::Exp ? sweep.primal(sweep.node(term).operands[0])
                                          : sweep.primal(term).apply(Op::Log);
  };
  if (hasExponentialFactor(id)) {
    toLogarithmOf(terms[0], gradient);
    toLogarithmOf(terms[1], sweep.node(id).op == Op::Div ? -gradient : gradient);
  } else if (!isExponential(id)) {
    sweep.add(id, [&] { return gradient / sweep.primal(id); });
  } else if (terms.size() == 1) {
    sweep.add(terms[0], [&] { return gradient; });
  } else {
    for (int own : {0, 1})
      if (sweep.node(terms[own]).op == Op::Exp)
        sweep.add(sweep.node(terms[own]).operands[0], [&] {
          return gradient / ((logarithmOf(terms[1 - own]) - logarithmOf(terms[own])).apply(Op::Exp) + 1);
        });
  }
}

Expr PrimitiveRule::slopeOfUnary() const {
  switch (node.op) {
  case Op::Neg:
    return -g;
  case Op::Abs:
    if (isComplex(x.dtype()))
      return unless(equal(y, 0), g / y).as(x.dtype()) * conjugate(x);
    return unless(equal(x, 0), select(isNegative(x), -g, g));
  case Op::Real:
    return g.as(x.dtype());
  case Op::Imag:
    return g.like(0).apply(Op::Complex, -g);
  case Op::Cast:
    return (isComplex(g.dtype()) && !isComplex(x.dtype()) ? g.apply(Op::Real) : g).as(x.dtype());
  case Op::Again:
    return g;
  case Op::Floor:
  case Op::Ceil:
  case Op::Trunc:
  case Op::RoundEven:
    return g.like(0);
  default:
    throw TraceError(std::string(infoOf(node.op).mnemonic) + " has no gradient");
  }
}

void PrimitiveRule::binary() {
  switch (node.op) {
  case Op::Add:
  case Op::Sub:
    toFirst([&] { return g; });
    return toLast([&] { return node.op == Op::Add ? g : -g; });
  case Op::Mul:
    toFirst([&] { return g * last; });
    return toLast([&] { return g * x; });
  case Op::Div:
    toFirst([&] { return g / last; });
    if (isExponential(node.operands[1]))
      return toLogarithmOf(node.operands[1], -(g * y));
    return toLast([&] { return -(g / last * y); });
  case Op::FloorDiv:
    toFirst([&] { return g.like(0); });
    return toLast([&] { return g.like(0); });
  case Op::Mod:
  case Op::Rem:
    toFirst([&] { return g; });
    return toLast([&] { return -g * ((x - y) / last).apply(Op::RoundEven); });
  case Op::Pow:
    toFirst([&] { return g * (last * x.apply(Op::Pow, select(equal(last, 0), last, last + -1))); });
    return toLast([&] { return g * y * select(equal(x, 0), x.like(1), x).apply(Op::Log); });
  case Op::CopySign:
    return toFirst([&] { return select(equal(x, y), g, -g); });
  case Op::Max:
  case Op::Min: {
    // The second wins a tie. The first is not read, so a ReLU keeps only its result. A value that is computed again may
    // round otherwise, and so is compared only with a constant.
    const Expr secondWins = equal(sweep.node(node.operands[1]).op == Op::Constant ? sweep.recalled(result) : y, last);
    toFirst([&] { return unless(secondWins, g); });
    return toLast([&] { return where(secondWins, g); });
  }
  default:
    assert(node.op == Op::Complex);
    toFirst([&] { return g.apply(Op::Real); });
    return toLast([&] { return -g.apply(Op::Imag); });
  }
}

void PrimitiveRule::view() {
  const Shape from = x.shape();
  if (node.op == Op::Reshape)
    return toFirst([&] { return g.reshaped(from); });
  if (node.op == Op::Transpose) {
    Axes inverse(from.size());
    for (int axis = 0; axis < std::ssize(from); ++axis)
      inverse[attrs.axes[axis]] = axis;
    return toFirst([&] { return g.apply(Op::Transpose, {.axes = inverse}); });
  }
  if (node.op == Op::Broadcast) {
    const Shape &to = attrs.type.shape;
    const auto added = std::ssize(to) - std::ssize(from);
    Axes grown;
    for (int axis = 0; axis < std::ssize(to); ++axis)
      if (axis < added || from[axis - added] != to[axis])
        grown.push_back(axis);
    return toFirst([&] { return g.with(reduce(*g.trace, "sum", g.id, grown, false)).reshaped(from); });
  }
  bool takesAll = true; // Then it only renames sizes and reverses axes, and is its own inverse.
  for (std::size_t axis = 0; axis < from.size(); ++axis)
    takesAll &=
        g.trace->resolve(from[axis]) == g.trace->resolve(attrs.type.shape[axis]) && std::abs(attrs.axes[axis]) == 1;
  if (takesAll)
    return toFirst([&] { return g.apply(Op::Slice, {x.type(), attrs.axes, attrs.sizes}); });
  const Attrs place{.axes = attrs.axes, .sizes = attrs.sizes};
  if (!sweep.hasGradient(node.operands[0]))
    return toFirst([&] { return x.like(0).apply(Op::UpdateSlice, g, place); });
  updateFirst([&](Expr sum) {
    Attrs window = attrs;
    window.type.dtype = sum.dtype();
    return sum.apply(Op::UpdateSlice, sum.apply(Op::Slice, window) + g.as(sum.dtype()), place);
  });
}

Expr PrimitiveRule::ofReduction() const {
  Shape kept = x.shape();
  for (std::int64_t axis : attrs.axes)
    kept[axis] = 1;
  auto spread = [&](Expr value) {
    return value.reshaped(kept).apply(Op::Broadcast, {.type = {value.dtype(), x.shape()}});
  };
  if (node.op == Op::ReduceSum)
    return spread(g);
  if (node.op != Op::ReduceProd)
    return where(equal(x, spread(y)), spread(g));
  // Dividing the product would be wrong where it is zero or underflows.
  Expr gradient = spread(g), factors = x;
  for (std::int64_t axis : attrs.axes) {
    const Expr others = productsBefore(factors, axis) * reversed(productsBefore(reversed(factors, axis), axis), axis);
    gradient = gradient * others.apply(Op::Broadcast, {.type = x.type()});
    Shape flat = factors.shape();
    flat[axis] = 1;
    factors = factors.apply(Op::ReduceProd, {.axes = {axis}}).reshaped(flat);
  }
  return gradient;
}

void PrimitiveRule::scatterAlong(std::int64_t axis, Expr places) {
  updateFirst([&](Expr sum) {
    std::vector<ValueId> operands{sum.id};
    for (int each = 0; each < g.type().rank(); ++each)
      operands.push_back((each == axis ? places : placesAlong(g, each)).id);
    operands.push_back(g.as(sum.dtype()).id);
    return g.with(g.trace->add(Op::ScatterAdd, operands, {.bits = node.op != Op::Sort}));
  });
}

void PrimitiveRule::scan() {
  const std::int64_t axis = attrs.axes[0];
  if (node.op == Op::CumSum)
    return toFirst([&] { return sumsToEnd(g, axis); });
  if (node.op != Op::CumProd)
    return scatterAlong(axis, where(equal(x, y), placesAlong(x, axis)).apply(Op::CumMax, attrs));
  toFirst([&] {
    const Expr isZero = equal(x, 0), isFirstZero = isZero & equal(isZero.as(DType::I64).apply(Op::CumSum, attrs), 1);
    const Expr without = select(isFirstZero, x.like(1), x).apply(Op::CumProd, attrs);
    return select(isFirstZero, sumsToEnd(g * without, axis), sumsToEnd(g * y, axis) / select(isZero, x.like(1), x));
  });
}

Expr PrimitiveRule::indexed(Op op, Expr whole, std::optional<Expr> values) const {
  std::vector<ValueId> operands = sweep.values.valuesOf(node.operands);
  operands.front() = whole.id;
  if (node.op != Op::Gather)
    operands.pop_back();
  if (values)
    operands.push_back(values->id);
  return g.with(g.trace->add(op, operands, {.bits = op == Op::ScatterAdd && node.op == Op::Gather}));
}

void PrimitiveRule::scatter() {
  auto gathered = [&](Expr whole) { return indexed(Op::Gather, whole); };
  switch (node.op) {
  case Op::Scatter:
    toFirst([&] { return indexed(Op::Scatter, g, last.like(0)); });
    return toLast([&] {
      // Of several writes to one place, only the last counts.
      const Shape places = sweep.primal(node.operands[1]).shape();
      Shape table = x.shape(), column = places;
      table.resize(node.operands.size() - 2);
      column.resize(last.type().rank(), 1);
      const Expr numbers =
          placesAlong(Expr::filled(*g.trace, {DType::I64, {elementCount(places)}}, 0), 0).reshaped(places);
      const Expr wins =
          equal(gathered(indexed(Op::Scatter, Expr::filled(*g.trace, {DType::I64, table}, 0), numbers)), numbers);
      return where(wins.reshaped(column).apply(Op::Broadcast, {.type = {DType::Bool, last.shape()}}), gathered(g));
    });
  case Op::ScatterAdd:
    toFirst([&] { return g; });
    return toLast([&] { return gathered(g); });
  case Op::ScatterMul:
    toFirst([&] { return indexed(Op::ScatterMul, g, last); });
    return toLast([&] {
      const Expr isZero = equal(last, 0), factors = select(isZero, last.like(1), last), ones = isZero.as(DType::I64);
      const Expr zeros = gathered(indexed(Op::ScatterAdd, Expr::filled(*g.trace, {DType::I64, x.shape()}, 0), ones));
      return select(isZero, where(equal(zeros, 1), gathered(indexed(Op::ScatterMul, g * x, factors))),
                    gathered(g * y) / factors);
    });
  default:
    toFirst([&] { return where(equal(x, y), g); });
    return toLast([&] { return where(equal(last, gathered(y)), gathered(g)); });
  }
}

/// The gradient of a transposed operand is computed as that operand lies, since a product is slow to store transposed.
void PrimitiveRule::matmul() {
  auto productFor = [&](ValueId operand, Expr left, Expr right) {
    const Node &made = sweep.node(operand);
    const bool isSwapped = made.op == Op::Transpose && made.attrs.axes.end()[-2] == made.type.rank() - 1;
    return isSwapped ? swapped(swapped(right).apply(Op::Matmul, swapped(left))) : left.apply(Op::Matmul, right);
  };
  toLast([&] { return productFor(node.operands[1], swapped(sweep.recalled(node.operands[0])), g); });
  toFirst([&] { return productFor(node.operands[0], g, swapped(last)); });
}

void PrimitiveRule::concat() {
  const std::int64_t axis = attrs.axes[0];
  Size start = 0;
  for (ValueId part : node.operands) {
    Attrs window = wholeOf(sweep.primal(part).type());
    window.sizes[axis] = std::exchange(start, start + window.type.shape[axis]);
    sweep.add(part, [&] { return g.apply(Op::Slice, window); });
  }
}

void PrimitiveRule::apply() {
  switch (node.op) {
  case Op::Log:
    if (isExponential(node.operands[0]) || hasExponentialFactor(node.operands[0]))
      return toLogarithmOf(node.operands[0], g);
    break;
  case Op::Log1p:
    if (const ValueId power = node.operands[0]; isExponential(power) && sweep.node(power).op == Op::Exp) {
      const ValueId exponent = sweep.node(power).operands[0];
      return sweep.add(exponent, [&] { return g / ((-sweep.primal(exponent)).apply(Op::Exp) + 1); });
    }
    break;
  case Op::Fma:
    toFirst([&] { return g * sweep.primal(node.operands[1]); });
    sweep.add(node.operands[1], [&] { return g * x; });
    return toLast([&] { return g; });
  case Op::Select:
    sweep.add(node.operands[1], [&] { return where(x, g); });
    return toLast([&] { return unless(x, g); });
  case Op::Sort:
    return scatterAlong(x.type().rank() - 1, x.apply(Op::ArgSort, attrs));
  case Op::Gather:
    return updateFirst([&](Expr sum) { return indexed(Op::ScatterAdd, sum, g.as(sum.dtype())); });
  case Op::UpdateSlice:
    toLast([&] { return g.apply(Op::Slice, {last.type(), attrs.axes, attrs.sizes}); });
    return toFirst([&] { return g.apply(Op::UpdateSlice, last.like(0), attrs); });
  case Op::Matmul:
    return matmul();
  case Op::Concat:
    return concat();
  default:
    break;
  }
  if (const std::vector<Expr> gradients = gradientsOfFunction(node.op, x, last, y, g); !gradients.empty()) {
    for (std::size_t i = 0; i < gradients.size(); ++i)
      sweep.add(node.operands[i], [&] { return gradients[i]; });
    return;
  }
  switch (infoOf(node.op).kind) {
  case OpKind::View:
    return view();
  case OpKind::Reduce:
    return toFirst([&] { return ofReduction(); });
  case OpKind::Scan:
    return scan();
  case OpKind::Scatter:
    return scatter();
  default:
    return isPointwise(node.op) && node.operands.size() == 2 ? binary() : toFirst([&] { return slopeOfUnary(); });
  }
}

} // namespace

void differentiatePrimitive(Sweep &sweep, ValueId id) {
  if (!sweep.node(id).operands.empty())
    PrimitiveRule(sweep, id).apply();
}

} // namespace tj::frontend
