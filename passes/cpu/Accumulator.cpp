#include "passes/cpu/Accumulator.h"

#include "passes/emit/Elementwise.h"

using namespace mlir;

namespace tj::cpu {

using emit::Val;

Accumulator::Accumulator(emit::Builder &b, plan::ReduceOp op, emit::Width width, bool acrossLanes, bool isLong)
    : b(b), reduce(op), combiner(parseOp(op.getCombiner()).value_or(Op::Add)), width(width), acrossLanes(acrossLanes),
      blocked(isLong && combiner == Op::Add && isFloat(ir::dtypeOf(op))) {}

SmallVector<Value, 2> Accumulator::inputs() const {
  Operation *product = ir::definedBy(reduce.getValue(), Op::Mul);
  if (product && reduce.getFused() && isFloat(ir::dtypeOf(reduce)))
    return SmallVector<Value, 2>(product->getOperands());
  return {reduce.getValue()};
}

static Scalar identityOf(Op combiner, DType dtype) {
  if (combiner == Op::Add || combiner == Op::Mul)
    return Scalar::fromInt(dtype, combiner == Op::Mul);
  if (dtype == DType::Bool)
    return {dtype, combiner == Op::Min};
  return Scalar::fromDouble(dtype, combiner == Op::Min ? INFINITY : -INFINITY); // Integers saturate.
}

Val Accumulator::combine(const Val &a, const Val &c) const {
  return emit::emitPointwise(b, combiner, {a, c}, a.dtype());
}

void Accumulator::start(emit::Vals &state) {
  slot = state.size();
  Scalar identity = identityOf(combiner, ir::dtypeOf(reduce));
  state.push_back(b.constant(identity, width));
  if (blocked) // The sum of the blocks, and what its rounding has lost.
    state.append(2, b.constant(identity, acrossLanes ? emit::Width{width.lanes, 1} : width));
}

void Accumulator::step(emit::Vals &state, const ValueEmitter &values) const {
  // The end of a row may need fewer parts, and only some lanes of them.
  const std::optional<Lanes> &lanes = values.lanes();
  emit::Width active = acrossLanes && lanes ? lanes->width : width;
  emit::Vals parts;
  for (int part = 0; part < width.parts; ++part)
    parts.push_back(state[slot].part(part));
  Val old = emit::join(ArrayRef(parts).take_front(active.parts));

  SmallVector<Value, 2> operands = inputs();
  Val next = operands.size() == 2 ? fma(values.get(operands[0]), values.get(operands[1]), old)
                                  : combine(old, values.get(operands[0]));
  if (acrossLanes && lanes && lanes->count)
    next = select(b.firstLanes(*lanes->count, active, old.dtype()), next, old);
  for (int part = 0; part < active.parts; ++part)
    parts[part] = next.part(part);
  state[slot] = emit::join(parts);
}

void Accumulator::endBlock(emit::Vals &state) const {
  if (!blocked)
    return;
  Val block = acrossLanes ? reduceParts(state[slot], [&](const Val &x, const Val &y) { return x + y; }) : state[slot];
  // Knuth's two-sum: the exact error of `total + block`.
  Val total = state[slot + 1], sum = total + block, taken = sum - total;
  state[slot + 2] = state[slot + 2] + ((total - (sum - taken)) + (block - taken));
  state[slot + 1] = sum;
  state[slot] = b.constant(sum.dtype(), 0, width);
}

Val Accumulator::result(emit::Vals state) const {
  auto combineTwo = [&](const Val &x, const Val &y) { return combine(x, y); };
  Val value = acrossLanes ? reduceParts(state[slot], combineTwo) : state[slot];
  if (blocked) // The error is NaN once the sum is infinite.
    value = state[slot + 1] + (value + select(isNan(state[slot + 2]), 0, state[slot + 2]));
  return acrossLanes ? emit::reduce(value, combineTwo) : value;
}

} // namespace tj::cpu
