#include "passes/cuda/GridEmitter.h"

using namespace mlir;

namespace tj::cuda {

using emit::Val;
using emit::Vals;
using Scope = loops::ValueEmitter::Scope;

GridEmitter::GridEmitter(emit::Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                         const Sharing &sharing, int run, ThreadTeam *team)
    : SweepEmitter(b, shape, values, team), sharing(sharing), sharers(team), run(run), neighbours(sharing.team) {
  for (int index : body.vectorIndices())
    widths[index] = {1, static_cast<int>(llvm::alignTo(sharing.elements, run))};
  for (int index : inLoopOrder(body.grid()))
    digits.push_back({index, lengthOf(index)});
  if (sharing.columns > 1)
    std::ranges::stable_partition(digits, [&](const Digit &digit) { return digit.index != sharing.columnIndex; });
  if (!digits.empty() && widths.contains(digits.back().index))
    layOutMap(digits.back().index);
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

/// An index of the grid that dear work along `along` does not depend on, as in an outer product.
std::optional<int> GridEmitter::indexToWalk(int along) const {
  constexpr int kScatteredLoad = 8;
  for (int index : llvm::reverse(body.grid())) {
    int saved = 0;
    for (Operation &op : body.block())
      if (body.freeIn(&op).contains(along) && !body.freeIn(&op).contains(index) && !isa<plan::IndexOp>(op))
        saved += isa<plan::LoadOp>(op) && body.strideOf(&op, along) != 1 ? kScatteredLoad : costOf(&op);
    if (saved >= kScatteredLoad && !IndexSet::in(body.extents()).contains(index))
      return index;
  }
  return std::nullopt;
}

void GridEmitter::layOutMap(int along) {
  constexpr double kThreadsToKeep = 1 << 16, kLongestWalk = 32;
  auto powerOfTwo = [](double wanted, double most) {
    return static_cast<int>(llvm::bit_ceil(static_cast<unsigned>(std::clamp(wanted, 1.0, most))));
  };
  const std::optional<int> across = crossingIndex(along);
  const int height = across ? powerOfTwo(shape.extent(*across), run > 1 ? 2 * kWarpThreads : kWarpThreads) : 1;
  const double runs = shape.extent(along) / run;
  neighbours = powerOfTwo(runs, across ? kBlockThreads / height : kWarpThreads);
  // Several runs for a thread need a row that keeps their neighbours busy.
  int &parts = widths[along].parts;
  const bool isRagged = std::fmod(shape.extent(along), parts * neighbours) != 0;
  parts = run * std::min(parts / run, powerOfTwo(runs / neighbours / (isRagged ? 2 : 1), kWarpThreads));
  if (parts == run && !across)
    neighbours = 1;

  digits.back() = {along, ceilDiv(lengthOf(along), neighbours * parts), neighbours * parts};
  walked = across ? std::nullopt : indexToWalk(along);
  if (across) {
    std::erase_if(digits, [&](const Digit &digit) { return digit.index == *across; });
    digits.insert(digits.end() - 1, {*across, ceilDiv(lengthOf(*across), height), height});
    digits.push_back({*across, height});
  } else if (walked) {
    walkSteps = powerOfTwo(shape.count(body.grid()) / parts / kThreadsToKeep / 2, kLongestWalk);
    *llvm::find_if(digits, [&](const Digit &digit) { return digit.index == *walked; }) = {
        *walked, ceilDiv(lengthOf(*walked), walkSteps), walkSteps};
  }
  digits.push_back({along, neighbours, run});
}

loops::Lanes GridEmitter::lanesOf(int index) const {
  return {index, widthOf(index), std::nullopt, run, neighbours * run};
}

loops::Lanes GridEmitter::lanesAt(int index, const Val &position, const Val &end) const {
  loops::Lanes lanes = lanesOf(index);
  if (!exactDiv(body.extents()[index], neighbours * lanes.width.parts))
    lanes.count = emit::ceilDiv(end - position, lanes.spacing) * run;
  return lanes;
}

/// Once a short innermost loop is straight code, what it reads can leave the loops around it.
bool GridEmitter::unrolls(int index, std::int64_t steps) const {
  constexpr std::int64_t kMostSteps = 16, kLongestCode = 512;
  const IndexSet inside = values.boundIndices() | IndexSet{index};
  std::int64_t cost = 0;
  for (Operation &op : body.block()) {
    if (!body.freeIn(&op).contains(index))
      continue;
    if (!inside.includes(body.freeIn(&op)))
      return false;
    cost += costOf(&op);
  }
  return steps <= kMostSteps && steps * cost * (values.lanes() ? values.lanes()->width.parts : 1) <= kLongestCode;
}

Vals GridEmitter::forIndex(int index, const Val &begin, const Val &end, Vals state, Body loopBody, Body endBlock,
                           int /*turn*/) {
  const bool isShared = widths.contains(index) && !values.lanes();
  // All of a team take each step, with elements or not, so that a scan can shuffle.
  const int stride = isShared ? widthOf(index).total() * neighbours : 1;
  auto step = [&](const Val &from, ArrayRef<Val> carried) {
    const Val position = isShared ? from + sharers->rank() * run : from;
    Scope scope(values, index, position, isShared ? std::optional(lanesAt(index, position, end)) : std::nullopt);
    return loopBody(Vals(carried));
  };
  if (const std::optional<std::int64_t> known = (end - begin).constantInt();
      !isShared && known && unrolls(index, *known)) {
    for (std::int64_t number = 0; number < *known; ++number)
      state = step(begin + number, state);
    return endBlock ? endBlock(state) : state;
  }
  if (!endBlock)
    return b.forLoop(begin, end, stride, state, step);
  const std::int64_t length = loops::Accumulator::kBlockSteps * stride;
  return b.forLoop(begin, end, length, state, [&](const Val &from, ArrayRef<Val> carried) {
    return endBlock(b.forLoop(from, emit::min(from + length, end), stride, carried, step));
  });
}

void GridEmitter::emitWalk(int index, const Val &first) {
  computeAhead(stored, {index});
  b.forLoop(first, emit::min(first + walkSteps, values.evaluate(body.extents()[index])), 1, [&](const Val &position) {
    Scope scope(values, index, position);
    emitStores();
  });
}

void GridEmitter::emitAt(ArrayRef<int> order, ArrayRef<Val> positions) {
  if (order.empty())
    return emitStores();
  const int index = order.front();
  if (index == walked)
    return emitWalk(index, positions.front());
  const Size &extent = body.extents()[index];
  const Digit &slowest = *llvm::find_if(digits, [&](const Digit &digit) { return digit.index == index; });
  const Val end = values.evaluate(extent);
  const bool isExact = slowest.radix * slowest.scale == extent ||
                       (slowest.scale == run && widths.contains(index) && extent == lengthOf(index));
  b.ifThen(isExact ? b.constant(DType::Bool, 1) : positions.front() < end, [&] {
    std::optional<loops::Lanes> lanes;
    if (widths.contains(index))
      lanes = widthOf(index).parts == run ? lanesOf(index) : lanesAt(index, positions.front(), end);
    Scope scope(values, index, positions.front(), lanes);
    emitAt(order.drop_front(), positions.drop_front());
  });
}

void GridEmitter::emitPoint(const Val &point) {
  // A GPU has no instruction for a 64-bit product or quotient.
  DType dtype = points.isConstant() && points.constant() <= UINT32_MAX ? DType::U32 : DType::U64;
  Val rest = cast(point, dtype);
  SmallVector<int> order = inLoopOrder(body.grid());
  std::ranges::stable_partition(order, [&](int index) { return index != walked; });
  Vals positions(order.size(), b.index(0));
  for (std::size_t i = digits.size(); i-- > 0;) {
    const auto &[index, count, scale] = digits[i];
    Val radix = cast(values.evaluate(count), dtype), outer = i ? rest / radix : b.constant(dtype, 0);
    Val &position = positions[llvm::find(order, index) - order.begin()];
    position = position + cast(rest - outer * radix, DType::I64) * scale;
    rest = outer;
  }
  emitAt(order, positions);
}

Size GridEmitter::emitGrid() {
  const int teams = sharing.blockThreads() / sharing.team;
  const Val thread = threadIndex(b), end = values.evaluate(points);
  const Val team = sharing.isBlockWide() ? thread & (teams - 1) : thread / sharing.team;
  // Teams that share barriers must leave the loop together.
  const bool isInStep = sharing.columns > 1 && !exactDiv(points, teams);
  if (points != 0)
    b.forLoop(blockIndex(b) * teams + (isInStep ? b.index(0) : team), end, blockCount(b) * teams,
              [&](const Val &point) {
                Scope own(values, {}, {});
                if (isInStep)
                  sharers->setMayStore(point + team < end);
                emitPoint(isInStep ? emit::min(point + team, end - 1) : point);
              });
  return ceilDiv(points, teams);
}

} // namespace tj::cuda
