#include "passes/loops/Accumulator.h"

#include "ops/Error.h"
#include "passes/emit/Elementwise.h"

using namespace mlir;

namespace tj::loops {

using emit::Val;

Accumulator::Accumulator(emit::Builder &b, plan::ReduceOp op, emit::Width width, bool acrossLanes, bool isLong,
                         const Team *team, int chains)
    : b(b), reduce(op), combiner(parseOp(op.getCombiner()).value_or(Op::Add)), width(width), acrossLanes(acrossLanes),
      blocked(isLong && combiner == Op::Add && isFloat(ir::dtypeOf(op))), team(team), chains(chains) {}

SmallVector<Value, 2> Accumulator::inputs() const {
  Operation *product = ir::definedBy(reduce.getValue(), Op::Mul);
  if (product && reduce.getFused() && isFloat(ir::dtypeOf(reduce)))
    return SmallVector<Value, 2>(product->getOperands());
  return {reduce.getValue()};
}

Val roundingErrorOfSum(const Val &a, const Val &c) {
  Val sum = a + c, taken = sum - a;
  return (a - (sum - taken)) + (c - taken);
}

Val Accumulator::beats(const Val &challenger, const Val &best) const {
  Val wins = ~(combiner == Op::Max ? challenger <= best : challenger >= best);
  return isFloat(best.dtype()) ? wins & ~isNan(best) : wins;
}

Val Accumulator::combine(const Val &a, const Val &c) const {
  return emit::emitPointwise(b, combiner, {a, c}, a.dtype());
}

Val Accumulator::combineChains(const emit::Vals &state) const {
  Val all = state[slot];
  for (int chain = 1; chain < chains; ++chain)
    all = combine(all, state[slot - chain]);
  return acrossLanes ? reduceParts(all, [&](const Val &x, const Val &y) { return combine(x, y); }) : all;
}

Val Accumulator::combineLanes(const Val &value, emit::Combiner combineTwo) const {
  Val own = emit::reduce(value, combineTwo);
  return team ? team->combine(own, combineTwo) : own;
}

void Accumulator::start(emit::Vals &state) {
  Scalar identity = identityOf(combiner, ir::dtypeOf(reduce.getValue()));
  state.append(chains, b.constant(identity, width));
  slot = state.size() - 1;
  if (reduce.getPlaceAttr()) // For each lane, the place that the first lane had when it last found a better value.
    state.push_back(b.constant(ir::dtypeOf(reduce), 0, width));
  if (blocked) // The sum of the blocks, and what its rounding has lost.
    state.append(2, b.constant(identity, acrossLanes ? emit::Width{width.lanes, 1} : width));
}

void Accumulator::step(emit::Vals &state, ValueEmitter &values) const {
  // The end of a row may need fewer parts, and only some lanes of them.
  const std::optional<Lanes> &lanes = values.lanes();
  emit::Width active = acrossLanes && lanes ? lanes->width : width;
  auto update = [&](Val &whole, function_ref<Val(const Val &)> advance) {
    Val old(b, whole.dtype(), whole.parts().take_front(active.parts)), next = advance(old);
    if (acrossLanes && lanes && lanes->count)
      next = select(b.firstLanes(*lanes->count, active, old.dtype()), next, old);
    SmallVector<Value> parts(whole.parts());
    llvm::copy(next.parts(), parts.begin());
    whole = Val(b, whole.dtype(), parts);
  };

  SmallVector<Value, 2> operands = inputs();
  const Val &fresh = values.get(operands[0]);
  if (std::optional<Size> place = reduce.getPlace()) {
    Val isBetter;
    update(state[slot], [&](const Val &best) { return select(isBetter = beats(fresh, best), fresh, best); });
    update(state[slot + 1],
           [&](const Val &old) { return select(isBetter, cast(values.evaluate(*place), old.dtype()), old); });
    return;
  }
  update(state[slot], [&](const Val &old) {
    return operands.size() == 2 ? fma(fresh, values.get(operands[1]), old) : combine(old, fresh);
  });
  std::rotate(&state[slot] - (chains - 1), &state[slot], &state[slot] + 1);
}

void Accumulator::endBlock(emit::Vals &state) const {
  if (!blocked)
    return;
  Val block = combineChains(state);
  state[slot + 2] = state[slot + 2] + roundingErrorOfSum(state[slot + 1], block);
  state[slot + 1] = state[slot + 1] + block;
  std::fill_n(&state[slot] - (chains - 1), chains, b.constant(block.dtype(), 0, width));
}

Val Accumulator::result(emit::Vals state) const {
  auto combineTwo = [&](const Val &x, const Val &y) { return combine(x, y); };
  Val value = combineChains(state);
  if (blocked) // The error is NaN once the sum is infinite.
    value = state[slot + 1] + (value + select(isNan(state[slot + 2]), 0, state[slot + 2]));
  return acrossLanes ? combineLanes(value, combineTwo) : value;
}

Val Accumulator::placeOf(const Val &extreme, const emit::Vals &state, const Lanes &lanes, ValueEmitter &values) const {
  const Val &best = state[slot], &places = state[slot + 1];
  if (!acrossLanes)
    return places;
  DType dtype = places.dtype();
  std::optional<Size> stride = reduce.getPlace()->coefficientOf(*reduce.getIndices().back().asSymbol());
  if (!stride)
    throw Error(ErrorKind::Value, "the place that a reduction finds must be linear in its last index");
  Val isExtreme = isFloat(best.dtype()) ? (best == extreme) | isNan(best) : best == extreme;
  Val found = select(isExtreme, places + lanes.offsets(b, dtype) * cast(values.evaluate(*stride), dtype),
                     b.constant(identityOf(Op::Min, dtype)));
  return combineLanes(found, [](const Val &x, const Val &y) { return emit::min(x, y); });
}

} // namespace tj::loops
