#include "passes/cuda/GridEmitter.h"

using namespace mlir;

namespace tj::cuda {

using emit::Val;
using emit::Vals;
using Scope = loops::ValueEmitter::Scope;

GridEmitter::GridEmitter(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values, int runLength,
                         const ThreadTeam *team)
    : SweepEmitter(b, shape, values, team), sharers(team) {
  for (int index : body.vectorIndices())
    widths[index] = {1, runLength};
  for (int index : inLoopOrder(body.grid()))
    digits.push_back({index, stepsOf(index)});
  if (!digits.empty() && widths.contains(digits.back().index))
    if (std::optional<int> across = crossingIndex(digits.back().index))
      tile(digits.back().index, *across);
  for (const Digit &digit : digits)
    points = points * digit.radix;
}

/// The index of the grid that an access runs along, if its elements are far apart along `along`.
std::optional<int> GridEmitter::crossingIndex(int along) const {
  for (Operation &op : body.block())
    if (isa<plan::LoadOp, plan::StoreOp>(op) && body.freeIn(&op).contains(along) && body.strideOf(&op, along) != 1)
      for (int index : body.grid())
        if (body.strideOf(&op, index) == 1 && !IndexSet::in(body.extents()).contains(index))
          return index;
  return std::nullopt;
}

void GridEmitter::tile(int along, int across) {
  constexpr double kMaxHeight = 64;
  auto threadsFor = [](double steps) { return static_cast<int>(llvm::bit_ceil(static_cast<unsigned>(steps))); };
  const int height = threadsFor(std::clamp(shape.extent(across), 1.0, kMaxHeight));
  const int width = std::min(kBlockThreads / height,
                             threadsFor(std::clamp<double>(shape.estimate(stepsOf(along)), 1, kBlockThreads)));
  std::erase_if(digits, [&](const Digit &digit) { return digit.index == along || digit.index == across; });
  digits.insert(digits.end(), {{across, ceilDiv(stepsOf(across), height), height},
                               {along, ceilDiv(stepsOf(along), width), width},
                               {across, height},
                               {along, width}});
}

Size GridEmitter::stepsOf(int index) const {
  return ceilDiv(upperBoundOf(body.extents()[index]), widthOf(index).total());
}

loops::Lanes GridEmitter::lanesOf(int index) const {
  return {index, widthOf(index), std::nullopt, /*isAligned=*/widthOf(index).total() > 1};
}

Vals GridEmitter::forIndex(int index, const Val &begin, const Val &end, Vals state, Body loopBody, Body endBlock) {
  const bool isShared = widths.contains(index) && !values.lanes();
  // A scan shuffles in each step, so all of its team must take each, with an element or not.
  const bool staysInStep = isShared && !body.block().getOps<plan::ScanOp>().empty();
  const int run = isShared ? widthOf(index).total() : 1, stride = isShared ? run * sharers->size() : 1;
  Val offset = isShared ? sharers->rank() * run : b.index(0);
  auto steps = [&](const Val &from, const Val &to, ArrayRef<Val> initial) {
    return b.forLoop(from, to, stride, initial, [&](const Val &step, ArrayRef<Val> carried) {
      Val position = staysInStep ? step + offset : step;
      std::optional<loops::Lanes> lanes = isShared ? std::optional(lanesOf(index)) : std::nullopt;
      if (staysInStep)
        lanes->count = end - position;
      Scope scope(values, index, position, lanes);
      return loopBody(Vals(carried));
    });
  };
  Val first = staysInStep ? begin : begin + offset;
  if (!endBlock)
    return steps(first, end, state);
  const std::int64_t length = loops::Accumulator::kBlockSteps * stride;
  return b.forLoop(first, end, length, state, [&](const Val &from, ArrayRef<Val> carried) {
    return endBlock(steps(from, emit::min(from + length, end), carried));
  });
}

void GridEmitter::emitAt(ArrayRef<int> order, ArrayRef<Val> positions) {
  if (order.empty())
    return emitStores();
  const int index = order.front();
  const Size &extent = body.extents()[index];
  Size covered = 1;
  for (const Digit &digit : digits)
    covered = covered * (digit.index == index ? digit.radix : 1);
  const bool isExact = IndexSet::in(extent).empty() && covered == stepsOf(index);
  Val exists = isExact ? b.constant(DType::Bool, 1) : positions.front() < values.evaluate(extent);
  b.ifThen(exists, [&] {
    Scope scope(values, index, positions.front(),
                widths.contains(index) ? std::optional(lanesOf(index)) : std::nullopt);
    emitAt(order.drop_front(), positions.drop_front());
  });
}

void GridEmitter::emitPoint(const Val &point) {
  // A GPU has no instruction for a 64-bit product or quotient.
  DType dtype = points.isConstant() && points.constant() <= UINT32_MAX ? DType::U32 : DType::U64;
  Val rest = cast(point, dtype);
  const SmallVector<int> order = inLoopOrder(body.grid());
  Vals positions(order.size(), b.index(0));
  for (std::size_t i = digits.size(); i-- > 0;) {
    const auto &[index, count, scale] = digits[i];
    Val radix = cast(values.evaluate(count), dtype), outer = i ? rest / radix : b.constant(dtype, 0);
    Val &position = positions[llvm::find(order, index) - order.begin()];
    position = position + cast(rest - outer * radix, DType::I64) * (scale * widthOf(index).total());
    rest = outer;
  }
  emitAt(order, positions);
}

Size GridEmitter::emitGrid() {
  const int teamSize = sharers ? sharers->size() : 1, teams = kBlockThreads / teamSize;
  Val first = teams == 1 ? blockIndex(b) : blockIndex(b) * teams + threadIndex(b) / teamSize;
  if (points != 0)
    b.forLoop(first, values.evaluate(points), blockCount(b) * teams, [&](const Val &point) {
      Scope own(values, {}, {});
      emitPoint(point);
    });
  return ceilDiv(points, teams);
}

} // namespace tj::cuda
