#include "passes/loops/SweepEmitter.h"

#include "ops/Error.h"

using namespace mlir;

namespace tj::loops {

using emit::Val;
using emit::Vals;

SweepEmitter::SweepEmitter(emit::Builder &b, const KernelShape &shape, ValueEmitter &values, const Team *team)
    : b(b), shape(shape), body(shape.body()), values(values), team(team) {
  for (Operation *effect : body.effects())
    if (isa<plan::StoreOp>(effect))
      llvm::append_range(stored, effect->getOperands());
}

SmallVector<int> SweepEmitter::inLoopOrder(const IndexSet &indices) const {
  SmallVector<int> order(indices.begin(), indices.end());
  std::ranges::stable_partition(order, [&](int index) { return !widths.contains(index); });
  return order;
}

/// Emits all that `needed` and `stores` depend on and that does not vary with `unbound`, then `stores`.
void SweepEmitter::computeAhead(ArrayRef<Value> needed, const IndexSet &unbound, ArrayRef<Operation *> stores) {
  llvm::SetVector<Operation *> ready(stores.begin(), stores.end());
  IndexSet bound = values.boundIndices();
  // A reduction may loop over an index that has a value out here, and hides that value from its operand.
  SmallVector<std::pair<Value, IndexSet>> pending;
  DenseMap<Value, SmallVector<IndexSet, 1>> seen;
  for (Value value : needed)
    pending.emplace_back(value, bound - unbound);
  while (!pending.empty()) {
    auto [value, usable] = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    bool isReady = usable.includes(body.freeIn(op));
    if ((isReady && values.find(value)) || llvm::is_contained(seen[value], usable))
      continue;
    seen[value].push_back(usable);
    if (isReady)
      ready.insert(op);
    for (Value operand : op->getOperands())
      pending.emplace_back(operand, usable - KernelBody::boundBy(op));
  }

  auto loopsOf = [&](Operation *op) {
    return isa<plan::StoreOp>(op) ? body.freeIn(op) - bound : KernelBody::boundBy(op);
  };
  auto rankOf = [&](Operation *op) {
    return std::pair(body.depthOf(op), !isa<plan::ReduceOp, plan::StageOp, plan::StoreOp>(op));
  };
  SmallVector<Operation *> ordered(ready.begin(), ready.end());
  llvm::sort(ordered, [&](Operation *x, Operation *y) {
    return rankOf(x) != rankOf(y) ? rankOf(x) < rankOf(y) : x->isBeforeInBlock(y);
  });
  for (auto *next = ordered.begin(); next != ordered.end();) {
    Operation *op = *next;
    if (rankOf(op).second) {
      values.emit(*next++);
      continue;
    }
    auto *end = std::stable_partition(
        next, std::find_if(next, ordered.end(), [&](Operation *other) { return rankOf(other) != rankOf(op); }),
        [&](Operation *other) { return loopsOf(other) == loopsOf(op); });
    emitSweep(loopsOf(op), ArrayRef(next, end));
    next = end;
  }
}

/// The scans that the values follow from within one step of a loop.
static SmallVector<plan::ScanOp> scansBehind(ArrayRef<Value> values) {
  SmallVector<plan::ScanOp> scans;
  llvm::SetVector<Value> reached(values.begin(), values.end());
  for (std::size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (auto scan = dyn_cast<plan::ScanOp>(op))
      scans.push_back(scan);
    if (!isa<plan::ReduceOp, plan::StageOp>(op))
      reached.insert_range(op->getOperands());
  }
  llvm::sort(scans, [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return scans;
}

/// True if `finder` gives the place of the value that `op` gives, and so can give that value too.
static bool findsPlaceOf(Operation *finder, Operation *op) {
  auto place = dyn_cast<plan::ReduceOp>(finder), value = dyn_cast<plan::ReduceOp>(op);
  return place && value && place.getPlaceAttr() && !value.getPlaceAttr() && place.getValue() == value.getValue() &&
         place.getCombiner() == value.getCombiner();
}

/// For a long loop with little work in it, as down a few columns, which would wait for its running values.
int SweepEmitter::chainsFor(const Sweep &sweep) const {
  constexpr int kRegistersInFlight = 4, kLittleWork = 12;
  int parts = 1, cost = 0;
  for (Operation *op : sweep.ops) {
    auto reduce = dyn_cast<plan::ReduceOp>(op);
    // Regrouped, a product could overflow where the plain one does not.
    if (!reduce || reduce.getPlaceAttr() || reduce.getCombiner() == "mul" || !isFloat(ir::dtypeOf(reduce)))
      return 1;
    parts = std::max(parts, values.widthOf(reduce).parts);
  }
  for (Operation &op : body.block())
    cost += body.freeIn(&op).contains(sweep.indices.back()) ? costOf(&op) : 0;
  return b.target().isGpu || cost > kLittleWork ? 1 : std::max(1, kRegistersInFlight / parts);
}

void SweepEmitter::emitSweep(const IndexSet &indices, ArrayRef<Operation *> ops) {
  Sweep sweep{inLoopOrder(indices), SmallVector<Operation *>(ops)};
  bool acrossLanes = !indices.empty() && widths.contains(sweep.indices.back()) && !values.lanes();
  emit::Width across = acrossLanes ? widthOf(sweep.indices.back()) : emit::Width{};
  const Team *sharers = acrossLanes ? team : nullptr;
  const int atOnce = across.total() * (sharers ? sharers->size() : 1);
  Size steps = 1;
  for (int index : sweep.indices)
    steps = steps * ceilDiv(upperBoundOf(body.extents()[index]), index == sweep.indices.back() ? atOnce : 1);
  bool isLong = !steps.isConstant() || steps.constant() > Accumulator::kBlockSteps;

  Vals state;
  llvm::erase_if(sweep.ops, [&](Operation *op) {
    return values.isTransposition(op) || llvm::any_of(ops, [&](Operation *other) { return findsPlaceOf(other, op); });
  });
  if (isLong && !acrossLanes)
    sweep.chains = chainsFor(sweep);
  for (Operation *op : sweep.ops) {
    if (auto reduce = dyn_cast<plan::ReduceOp>(op)) {
      Accumulator &accumulator = sweep.accumulators.emplace_back(
          b, reduce, acrossLanes ? across : values.widthOf(reduce), acrossLanes, isLong, sharers, sweep.chains);
      accumulator.start(state);
      llvm::append_range(sweep.inputs, accumulator.inputs());
    } else {
      llvm::append_range(sweep.inputs, op->getOperands());
    }
  }
  for (plan::ScanOp scan : scansBehind(sweep.inputs)) {
    if (KernelBody::orderedBy(scan) != indices)
      throw Error(ErrorKind::Value, "what uses a plan.scan must run over its indices, and no others");
    sweep.scanners.emplace_back(b, scan, acrossLanes ? across : values.widthOf(scan), acrossLanes, isLong, sharers)
        .start(state);
  }
  // A store may be in place, so what is read for this sweep comes first and what is written last.
  auto transposeAll = [&](bool stores) {
    for (Operation *op : ops)
      if (isa<plan::StoreOp>(op) == stores && values.isTransposition(op))
        values.transpose(op);
  };
  transposeAll(/*stores=*/false);
  if (!sweep.ops.empty())
    state = emitNest(sweep, 0, std::move(state));
  transposeAll(/*stores=*/true);
  for (const Accumulator &accumulator : sweep.accumulators) {
    plan::ReduceOp reduce = accumulator.op();
    Val combined = accumulator.result(state);
    values.define(reduce, reduce.getPlaceAttr()
                              ? accumulator.placeOf(combined, state,
                                                    lanesOf(sweep.indices.empty() ? 0 : sweep.indices.back()), values)
                              : combined);
    for (Operation *op : ops)
      if (findsPlaceOf(reduce, op))
        values.define(op->getResult(0), combined);
  }
  for (Operation *op : ops)
    if (isa<plan::StageOp>(op))
      values.define(op->getResult(0), Val());
}

Vals SweepEmitter::emitNest(const Sweep &sweep, std::size_t level, Vals state) {
  IndexSet unbound;
  for (int index : ArrayRef(sweep.indices).drop_front(level))
    unbound.insert(index);
  for (const Scanner &scanner : unbound.empty() ? ArrayRef(sweep.scanners) : ArrayRef<Scanner>()) {
    computeAhead(scanner.op().getValue(), {});
    values.define(scanner.op(), scanner.step(state, values));
  }
  computeAhead(sweep.inputs, unbound);
  if (unbound.empty()) {
    for (const Accumulator &accumulator : sweep.accumulators)
      accumulator.step(state, values);
    for (Operation *op : sweep.ops) {
      if (auto stage = dyn_cast<plan::StageOp>(op))
        values.keep(stage);
      else if (isa<plan::StoreOp>(op) && team) // Without lanes, the whole team has the same value.
        b.ifThen(values.lanes() ? team->mayStore() : team->mayStore() & (team->rank() == 0), [&] { values.emit(op); });
      else if (isa<plan::StoreOp>(op))
        values.emit(op);
    }
    return state;
  }
  auto inner = [&](Vals carried) { return emitNest(sweep, level + 1, std::move(carried)); };
  auto endBlock = [&](Vals carried) {
    for (const Accumulator &accumulator : sweep.accumulators)
      accumulator.endBlock(carried);
    return carried;
  };
  bool isBlocked = unbound.size() == 1 && llvm::any_of(sweep.accumulators, std::mem_fn(&Accumulator::isBlocked));
  int index = sweep.indices[level];
  return forIndex(index, b.index(0), values.evaluate(body.extents()[index]), std::move(state), inner,
                  isBlocked ? Body(endBlock) : Body(), unbound.size() == 1 ? sweep.chains : 1);
}

Val SweepEmitter::compute(Value value) {
  computeAhead(value, {});
  return values.get(value);
}

void SweepEmitter::emitStores() {
  if (auto call = dyn_cast<plan::CallOp>(body.effects().front()))
    values.call(call);
  else
    computeAhead(stored, {}, body.effects());
}

} // namespace tj::loops
