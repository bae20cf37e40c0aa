#include "passes/cuda/Sharing.h"

using namespace mlir;

namespace tj::cuda {

/// With fewer threads or blocks than these, the largest devices wait for memory.
constexpr double kEnoughThreads = 1 << 15, kEnoughBlocks = 200, kThreadsThatFill = 1 << 18;
constexpr int kSectorBytes = 32, kLineBytes = 128;

static int powerOfTwoFor(double wanted, int least, int most) {
  return static_cast<int>(llvm::bit_ceil(static_cast<unsigned>(std::clamp<double>(std::ceil(wanted), least, most))));
}

int widestAlong(const KernelBody &body, int index) {
  int widest = 1;
  for (Operation &op : body.block())
    if (op.getNumResults() && body.freeIn(&op).contains(index))
      widest = std::max(widest, byteWidth(ir::dtypeOf(op.getResult(0))));
  return widest;
}

/// As many as fit in a thread's registers, and leave the code short.
static int mostElements(const KernelBody &body, int index) {
  constexpr int kRegisterBytes = 128, kLongestCode = 2048;
  int cost = 1, loads = 0;
  for (Operation &op : body.block()) {
    if (body.freeIn(&op).contains(index) && !isa<plan::StageOp, plan::RecallOp>(op))
      cost += costOf(&op);
    loads += body.freeIn(&op).contains(index) && isa<plan::LoadOp>(op);
  }
  const int bytes = std::max(widestAlong(body, index), 4) * llvm::divideCeilSigned(std::max(loads, 1), 4);
  return static_cast<int>(
      llvm::bit_floor(std::max<unsigned>(std::min(kLongestCode / cost, kRegisterBytes / bytes), 2)));
}

/// The load that reads most.
static plan::LoadOp largestLoad(const loops::KernelShape &shape) {
  plan::LoadOp largest;
  auto sizeOf = [&](plan::LoadOp load) { return shape.count(shape.body().freeIn(load.getOperation())); };
  for (auto load : shape.body().block().getOps<plan::LoadOp>())
    if (!largest || sizeOf(load) > sizeOf(largest))
      largest = load;
  return largest;
}

/// Interleaved teams share barriers, so none may be inside a loop or a branch that differs by point.
static bool canInterleave(const KernelBody &body, int index) {
  return llvm::all_of(body.grid(), [&](int each) { return IndexSet::in(body.extents()[each]).empty(); }) &&
         llvm::all_of(body.block().getOps<plan::ReduceOp>(), [&](Operation *op) {
           return !KernelBody::boundBy(op).contains(index) || body.grid().includes(body.freeIn(op));
         });
}

static void interleave(Sharing &sharing, const loops::KernelShape &shape, int index) {
  constexpr double kShortestColumn = 32;
  const KernelBody &body = shape.body();
  const double points = shape.count(body.grid());
  plan::LoadOp load = largestLoad(shape);
  if (!load || body.strideOf(load, index) == 1 || shape.extent(index) < kShortestColumn || points >= kThreadsThatFill ||
      !canInterleave(body, index))
    return;
  const int *across = llvm::find_if(body.grid(), [&](int each) { return body.strideOf(load, each) == 1; });
  if (across == body.grid().end())
    return;
  const int bytes = std::clamp(byteWidth(ir::dtypeOf(load)), 2, 8);
  sharing.columnIndex = *across;
  sharing.columns = powerOfTwoFor(shape.extent(*across), 2, kLineBytes / bytes);
  while (sharing.columns * bytes > kSectorBytes && points < kEnoughBlocks * sharing.columns)
    sharing.columns /= 2;
}

Sharing::Sharing(const loops::KernelShape &shape, int index) {
  constexpr int kLargestBlock = 512, kFewestElements = 4, kUsualElements = 16;
  const KernelBody &body = shape.body();
  const double points = shape.count(body.grid()), length = shape.extent(index);
  const int most = mostElements(body, index);
  if (body.grid().contains(index)) {
    const int run = std::max(kFewestElements, kAccessBytes / widestAlong(body, index));
    const bool hasLoops = body.grid().size() < std::ssize(body.extents());
    elements = hasLoops ? powerOfTwoFor(points / kEnoughThreads / 2, 1, kFewestElements) : run;
    return;
  }

  if (!body.block().getOps<plan::ScanOp>().empty()) {
    team = powerOfTwoFor(length, 2, kWarpThreads);
    elements = powerOfTwoFor(length / team, 1, std::min(most, kUsualElements));
    return;
  }
  interleave(*this, shape, index);
  const int usual =
      std::min(most, powerOfTwoFor(points * length / kEnoughThreads / 2, kFewestElements, kUsualElements));
  // A team takes at least a line of memory, or a block a few warps.
  const int smallest =
      columns > 1 ? kBlockThreads / 2 / columns : powerOfTwoFor(length / kFewestElements, 2, kLineBytes / kAccessBytes);
  team = powerOfTwoFor(length / usual, smallest, kLargestBlock / columns);
  const Size &extent = body.extents()[index];
  // A warp needs no barriers.
  if (columns == 1 && points >= kEnoughBlocks && length <= kWarpThreads * most &&
      length >= kWarpThreads * kFewestElements)
    team = kWarpThreads;
  isOneStep = extent.isConstant() && extent != 0 && extent.constant() <= std::int64_t{team} * most;
  elements = isOneStep ? static_cast<int>(llvm::divideCeilSigned(extent.constant(), team))
                       : powerOfTwoFor(length / team, 1, std::min(most, kUsualElements));
}

} // namespace tj::cuda
