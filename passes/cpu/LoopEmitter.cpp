#include "passes/cpu/LoopEmitter.h"

using namespace mlir;

namespace tj::cpu {

using emit::Val;
using emit::Vals;

LoopEmitter::LoopEmitter(emit::Builder &b, const KernelShape &shape, ValueEmitter &values)
    : SweepEmitter(b, shape, values) {
  for (int index : body.vectorIndices())
    widths[index] = chooseWidth(index);
}

/// Several registers at a time hide the latency of math functions and of accumulators.
emit::Width LoopEmitter::chooseWidth(int index) const {
  int cost = 0, accumulators = 0;
  bool movesSingleElements = false, isTransposed = false;
  for (Operation &op : body.block()) {
    if (isa<plan::IndexOp>(op) || !body.freeIn(&op).contains(index))
      continue;
    cost += costOf(&op);
    accumulators += isa<plan::ReduceOp>(op);
    bool isStaged = isa<plan::StoreOp>(op) ? isa<plan::RecallOp>(op.getOperand(0).getDefiningOp())
                                           : llvm::all_of(op.getUsers(), llvm::IsaPred<plan::StageOp>);
    if (isa<plan::LoadOp, plan::StoreOp>(op)) {
      std::optional<Size> stride = body.strideOf(&op, index);
      (isStaged ? isTransposed : movesSingleElements) |= !stride || (*stride != 1 && *stride != -1);
    }
  }
  // A long body has enough independent work as it is, and each copy of it costs compile time.
  int parts = cost > 240 ? 1 : cost > 120 || movesSingleElements ? 2 : 4;
  if (parts == 4 && accumulators == 1 && cost <= 12)
    parts = 8; // Two adds or multiply-adds a cycle, of four cycles each.
  int lanes = shape.lanesOf(index);
  // The rows of a last, partial step may be transposed one element at a time.
  constexpr int kMostTransposedRows = 64;
  if (isTransposed && lanes > emit::kShuffledBytes)
    parts = std::min(parts, kMostTransposedRows / lanes);
  Size longest = upperBoundOf(body.extents()[index]);
  while (parts > 1 && longest.isConstant() && longest.constant() <= std::int64_t{lanes} * parts / 2)
    parts /= 2;
  return {lanes, parts};
}

bool LoopEmitter::hasFewScalarSteps(int index) const {
  constexpr std::int64_t kMostSteps = 8;
  const Size &extent = body.extents()[index];
  return !widths.contains(index) && extent.isConstant() && extent.constant() <= kMostSteps;
}

/// A few short steps take no longer than their loop, and with the index known much of them folds away.
bool LoopEmitter::isWrittenOut(int index) const {
  constexpr std::int64_t kMostCost = 128;
  if (!hasFewScalarSteps(index))
    return false;
  const IndexSet outer = values.boundIndices() | IndexSet{index};
  std::int64_t cost = 0;
  for (Operation &op : body.block())
    if (body.freeIn(&op).contains(index))
      cost += outer.includes(body.freeIn(&op)) ? costOf(&op) : kMostCost;
  return cost * body.extents()[index].constant() <= kMostCost;
}

/// `begin` must be a multiple of the index's width, and `end` too unless it is the extent.
Vals LoopEmitter::forIndex(int index, const Val &begin, const Val &end, Vals state, Body loopBody, Body endBlock,
                           int turn) {
  bool isVector = widths.contains(index) && !values.lanes();
  emit::Width full = isVector ? widthOf(index) : emit::Width{};
  auto step = [&](const Val &position, ArrayRef<Val> carried, emit::Width width, const emit::Count &count) {
    ValueEmitter::Scope scope(values, index, position,
                              isVector ? std::optional(Lanes{index, width, count}) : std::nullopt);
    return loopBody(Vals(carried));
  };
  if (!endBlock && begin.constantInt() == 0 && end.constantInt() && isWrittenOut(index)) {
    for (std::int64_t position = 0; position < *end.constantInt(); ++position)
      state = step(b.index(position), state, full, {});
    return state;
  }
  auto fullSteps = [&](const Val &from, const Val &to, ArrayRef<Val> carried) {
    Val rest = from;
    Vals turned(carried);
    if (turn > 1) {
      rest = from + ((to - from) & -(turn * full.total()));
      turned = b.forLoop(from, rest, turn * full.total(), carried, [&](const Val &position, ArrayRef<Val> inner) {
        Vals next(inner);
        for (int i = 0; i < turn; ++i)
          next = step(position + i * full.total(), next, full, {});
        return next;
      });
    }
    return b.forLoop(rest, to, full.total(), turned,
                     [&](const Val &position, ArrayRef<Val> inner) { return step(position, inner, full, {}); });
  };

  // The steps that are not full: known exactly for a constant extent, and absent if the width divides it.
  const Size &extent = body.extents()[index];
  Size rest = mod(extent, full.total());
  Val fullEnd = rest == 0 ? end : end & -full.total();
  if (extent.isConstant() && extent.constant() < full.total()) {
    fullEnd = b.index(0);
  } else if (endBlock) {
    std::int64_t length = Accumulator::kBlockSteps * turn * full.total();
    state = b.forLoop(begin, fullEnd, length, state, [&](const Val &from, ArrayRef<Val> carried) {
      return endBlock(fullSteps(from, emit::min(from + length, fullEnd), carried));
    });
  } else {
    state = fullSteps(begin, fullEnd, state);
  }
  if (rest == 0)
    return state;

  if (rest.isConstant()) {
    auto left = static_cast<int>(rest.constant());
    emit::Width width{full.lanes, (left + full.lanes - 1) / full.lanes};
    emit::Count count = left % full.lanes ? emit::Count(b.index(left)) : std::nullopt;
    state = b.ifElse(
        fullEnd != end, [&] { return step(values.evaluate(extent - rest), state, width, count); },
        [&] { return state; });
  } else {
    state = b.forLoop(fullEnd, end, full.lanes, state, [&](const Val &position, ArrayRef<Val> carried) {
      return step(position, carried, {full.lanes, 1}, end - position);
    });
  }
  // The next round of an outer loop must not lengthen this block's chain.
  return endBlock && (fullEnd.constantInt() == 0 || !extent.isConstant()) ? endBlock(state) : state;
}

void LoopEmitter::emitGrid(ArrayRef<int> indices) {
  if (indices.empty())
    return emitStores();
  computeAhead(stored, {});
  forIndex(
      indices.front(), b.index(0), values.evaluate(body.extents()[indices.front()]), {},
      [&](Vals none) {
        emitGrid(indices.drop_front());
        return none;
      },
      {}, 1);
}

/// A task is one value of each of `outer`, with `unit` values of `last` and all of `inner`. Tasks that differ only in
/// `last` run as one loop, and `outer` then advances like an odometer, so that only the first task takes divisions.
void LoopEmitter::emitRuns(ArrayRef<int> outer, int last, std::int64_t unit, ArrayRef<int> inner) {
  auto extentOf = [&](int index) { return values.evaluate(body.extents()[index]); };
  auto emitRun = [&](const Val &from, const Val &to) {
    forIndex(
        last, from * unit, unit == 1 ? to : emit::min(to * unit, extentOf(last)), {},
        [&](Vals none) {
          emitGrid(inner);
          return none;
        },
        {}, 1);
  };
  computeAhead(stored, {});
  if (outer.empty())
    return emitRun(b.begin(), b.end());

  Val perRun = values.evaluate(ceilDiv(body.extents()[last], unit)), place = b.begin() / perRun;
  Vals start{b.end() - b.begin(), b.begin() % perRun};
  start.resize(2 + outer.size());
  for (std::size_t i = outer.size(); i-- > 0;) {
    start[2 + i] = i ? place % extentOf(outer[i]) : place;
    place = i ? place / extentOf(outer[i]) : place;
  }
  b.whileLoop(
      start, [](ArrayRef<Val> state) { return state[0] > 0; },
      [&](ArrayRef<Val> state) {
        const Val &left = state[0], &from = state[1];
        Val to = emit::min(from + left, perRun);
        {
          ValueEmitter::Scope scope(values, outer, state.drop_front(2));
          computeAhead(stored, {});
          emitRun(from, to);
        }
        Vals next(state);
        next[0] = left - (to - from);
        next[1] = b.index(0);
        Val carry = b.index(1);
        for (std::size_t i = outer.size(); i-- > 0;) {
          Val advanced = state[2 + i] + carry, wraps = advanced == extentOf(outer[i]);
          next[2 + i] = i ? select(wraps, 0, advanced) : advanced;
          carry = cast(wraps, DType::I64);
        }
        return next;
      });
}

Size LoopEmitter::placeStages() {
  constexpr std::int64_t kLineBytes = 64;
  Size end = 0;
  for (auto stage : body.block().getOps<plan::StageOp>()) {
    // Within the lanes of an outer index, each element of the stage is a whole set of registers.
    Size elements = 1, address = 0;
    for (int index : body.freeIn(stage.getOperation()) & body.vectorIndices())
      elements = widthOf(index).total();
    SmallVector<int> order = inLoopOrder(KernelBody::boundBy(stage));
    for (int index : llvm::reverse(order)) {
      address = address + plan::loopIndex(index) * elements;
      int lanes = widthOf(index).lanes;
      elements = elements * ceilDiv(upperBoundOf(body.extents()[index]), lanes) * lanes;
    }
    values.placeStage(stage, end, address);
    end = end + ceilDiv(elements * byteWidth(ir::dtypeOf(stage)), kLineBytes) * kLineBytes;
  }
  return end;
}

/// In cycles. Only the order of magnitude matters.
Size LoopEmitter::estimateWork(bool onlyAtEntry) const {
  constexpr std::int64_t kFraction = 64, kMemoryCost = 4, kInstructionsPerCycle = 2;
  Size work = 0;
  auto isShared = [&](Operation *stage) { return !body.freeIn(stage).includes(body.grid() - body.vectorIndices()); };
  for (Operation &op : body.block()) {
    if (isa<plan::IndexOp>(op) || (onlyAtEntry && (!isa<plan::StageOp>(op) || !isShared(&op))))
      continue;
    std::int64_t cost = isa<plan::LoadOp, plan::StoreOp, plan::StageOp>(op) ? kMemoryCost : costOf(&op);
    Size steps = 1;
    int lanes = 1;
    for (int index : KernelBody::boundBy(&op) | (onlyAtEntry ? IndexSet() : body.freeIn(&op))) {
      steps = steps * upperBoundOf(body.extents()[index]);
      if (!onlyAtEntry && (!isa<plan::LoadOp, plan::StoreOp>(op) || body.strideOf(&op, index) == 1))
        lanes = std::max(lanes, widthOf(index).lanes);
    }
    work = work + steps * std::max<std::int64_t>(1, cost * kFraction / lanes / kInstructionsPerCycle);
  }
  return floorDiv(work, kFraction);
}

Geometry LoopEmitter::emitTasks() {
  Geometry geometry{.tasks = 1, .work = estimateWork(false), .scratch = placeStages()};
  if (auto call = dyn_cast<plan::CallOp>(body.effects().front())) {
    geometry.work = call.getWork() * elementCount(body.extents());
    geometry.scratch = call.getScratch();
  }
  SmallVector<int> order = inLoopOrder(body.grid());
  if (order.empty()) {
    emitStores();
    return geometry;
  }
  // Indices whose extents vary with others cannot be counted into tasks.
  auto *inner = llvm::find_if(order, [&](int index) { return !IndexSet::in(body.extents()[index]).empty(); });
  if (inner == order.end() && widths.contains(order.back()) && shape.isWorthSharing({order.back()})) {
    bool isStaged =
        llvm::any_of(body.block(), [&](Operation &op) { return KernelBody::boundBy(&op).contains(order.back()); });
    inner -= isStaged || body.extents()[order.back()].isConstant();
  }
  if (inner == order.end() && hasFewScalarSteps(order.back()) && shape.isWorthSharing({order.back()}))
    --inner;
  ArrayRef<int> shared(order.begin(), inner);
  std::int64_t unit = widthOf(shared.back()).total();
  for (int index : shared)
    geometry.tasks = geometry.tasks * ceilDiv(body.extents()[index], index == shared.back() ? unit : 1);
  if (geometry.tasks == 1)
    emitGrid(order);
  else
    emitRuns(shared.drop_back(), shared.back(), unit, ArrayRef(inner, order.end()));

  // What a call stages before its first task should be a small part of its time.
  constexpr double kSetUpShare = 1.0 / 32;
  double perTask = shape.estimate(geometry.work) / std::max(1.0, shape.estimate(geometry.tasks));
  geometry.grain =
      static_cast<std::int64_t>(1 + shape.estimate(estimateWork(true)) / kSetUpShare / std::max(1.0, perTask));
  return geometry;
}

} // namespace tj::cpu
