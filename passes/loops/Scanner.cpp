#include "passes/loops/Scanner.h"

#include "passes/emit/Elementwise.h"
#include "passes/loops/Accumulator.h"

using namespace mlir;

namespace tj::loops {

using emit::Val;

Scanner::Scanner(emit::Builder &b, plan::ScanOp op, emit::Width width, bool acrossLanes, bool isLong, const Team *team)
    : b(b), scan(op), combiner(parseOp(op.getCombiner()).value_or(Op::Add)),
      width(acrossLanes ? emit::Width{width.lanes, 1} : width), acrossLanes(acrossLanes),
      compensates(isLong && combiner == Op::Add && isFloat(ir::dtypeOf(op))), team(team) {}

Val Scanner::combine(const Val &earlier, const Val &later) const {
  return emit::emitPointwise(b, combiner, {earlier, later}, later.dtype());
}

Val Scanner::identity() const {
  DType dtype = ir::dtypeOf(scan);
  // Only this zero keeps the sign of a leading -0.0.
  return b.constant(combiner == Op::Add ? Scalar::fromDouble(dtype, -0.0) : identityOf(combiner, dtype), width);
}

void Scanner::start(emit::Vals &state) {
  slot = state.size();
  state.append(1 + compensates, identity());
}

/// In every lane, if the lanes are scanned.
Val Scanner::lastOf(const Val &elements) const {
  if (!acrossLanes)
    return elements;
  Val part = elements.part(elements.numParts() - 1);
  if (team)
    return team->valueOf(part, b.index(team->size() - 1));
  return pickLanes(part, part, SmallVector<std::int64_t>(part.lanes(), part.lanes() - 1));
}

/// Sklansky's order, in which the upper half of each block takes the total of the lower. The usual shifts would sum
/// neighbours in different orders, so that rounding could make the later one smaller.
Val Scanner::scanLanes(const Val &elements) const {
  Val scanned = elements;
  for (int half = 1; team && half < team->size(); half *= 2) {
    Val lower = team->valueOf(scanned, emit::max((team->rank() & -half) - 1, 0));
    scanned = combine(select((team->rank() & half) != 0, lower, identity()), scanned);
  }
  for (int half = 1; half < width.lanes; half *= 2) {
    SmallVector<std::int64_t> picks;
    for (int lane = 0; lane < width.lanes; ++lane)
      picks.push_back(lane & half ? (lane & -half) - 1 : width.lanes + lane);
    scanned = combine(pickLanes(scanned, identity(), picks), scanned);
  }
  emit::Vals parts{scanned.part(0)};
  for (int part = 1; part < scanned.numParts(); ++part)
    parts.push_back(combine(lastOf(parts.back()), scanned.part(part)));
  return emit::join(parts);
}

Val Scanner::step(emit::Vals &state, const ValueEmitter &values) const {
  Val fresh = values.get(scan.getValue());
  if (acrossLanes) {
    const Lanes &lanes = *values.lanes();
    fresh = broadcast(fresh, lanes.width);
    if (lanes.count)
      fresh = select(b.firstLanes(*lanes.count, lanes.width, fresh.dtype()), fresh, identity());
    fresh = scanLanes(fresh);
  }
  Val total = state[slot];
  if (compensates) {
    fresh = state[slot + 1] + fresh;
    Val lost = roundingErrorOfSum(total, lastOf(fresh));
    state[slot + 1] = select(isNan(lost), 0, lost); // The sum is infinite.
  }
  state[slot] = combine(total, lastOf(fresh));
  return acrossLanes ? combine(total, fresh) : state[slot];
}

} // namespace tj::loops
