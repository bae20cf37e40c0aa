// Chooses the index that neighbouring threads step along, and keeps in shared memory the rows that a later pass needs.
#include "passes/Passes.h"
#include "passes/cuda/Teams.h"
#include "passes/loops/Scheduling.h"

using namespace mlir;

namespace tj::cuda {

/// In waits for memory: those that the whole device needs for the traffic, and those of one thread.
static double costOfStepping(const loops::KernelShape &shape, int index) {
  constexpr double kElementsInFlight = 1 << 18, kElementsPerSector = 8;
  const KernelBody &body = shape.body();
  const int team = teamSizeFor(shape, index);
  double cost = 0;
  for (Operation &op : body.block()) {
    if (!isa<plan::LoadOp, plan::StoreOp>(op))
      continue;
    const IndexSet &loops = body.freeIn(&op);
    std::optional<Size> stride = body.strideOf(&op, index);
    double waste = stride ? std::clamp(std::abs(shape.estimate(*stride)), 1.0, kElementsPerSector) : kElementsPerSector;
    // Along a short index, most neighbours of a thread are in other rows.
    if (!loops.empty() && (!loops.contains(index) || shape.extent(index) < kElementsPerSector))
      waste = std::max(waste, 1.25);
    // A sector that is written in part must be merged in the cache.
    cost += shape.count(loops) * waste * (isa<plan::StoreOp>(op) ? 1.5 : 1) / kElementsInFlight;
    cost +=
        std::ceil(shape.count(loops - body.grid()) / (loops.contains(index) ? team : 1)) * waste / kElementsPerSector;
  }
  return cost;
}

static bool canStepAlong(const KernelBody &body, int index) {
  return !IndexSet::in(body.extents()).contains(index) && llvm::none_of(body.block(), [&](Operation &op) {
    // Writes that may meet are one thread's.
    return loops::upsetsOrder(&op, index) || (isa<plan::StoreOp>(op) && KernelBody::orderedBy(&op).contains(index));
  });
}

/// Each thread recalls only what it has kept itself, so no barrier is needed.
static void keepRows(plan::KernelOp kernel, const loops::KernelShape &shape, int index) {
  // Six such blocks fit on one multiprocessor of any supported device.
  constexpr std::int64_t kSharedBytes = 16 << 10;
  const KernelBody &body = shape.body();
  const Size &length = body.extents()[index];
  if (body.grid().contains(index) || body.grid().size() + 1 != std::ssize(body.extents()) || !length.isConstant() ||
      length == 0)
    return;
  int widest = 1;
  for (Operation &op : body.block())
    for (Value result : op.getResults())
      widest = std::max(widest, byteWidth(ir::dtypeOf(result)));
  const std::int64_t bytes = kBlockThreads / teamSizeFor(shape, index) * length.constant() * widest;
  auto stepCost = [](Operation *op) { return isa<plan::LoadOp>(op) ? loops::kWorthStaging : costOf(op); };
  // One row of a block may take twice as much: reading it from memory again would cost more than the lost blocks.
  loops::stageRows(KernelBody(*kernel.getBody()), stepCost,
                   static_cast<int>(std::max<std::int64_t>(kSharedBytes / bytes, bytes <= 2 * kSharedBytes)));
}

static void schedule(plan::KernelOp kernel, const Target &target) {
  const loops::KernelShape shape(kernel, target);
  const KernelBody &body = shape.body();
  if (body.contraction() || !kernel.getOps<plan::CallOp>().empty() || !body.vectorIndices().empty())
    return;
  std::optional<int> best;
  for (int index = static_cast<int>(body.extents().size()) - 1; index >= 0; --index)
    if (canStepAlong(body, index) && (!best || costOfStepping(shape, index) < costOfStepping(shape, *best)))
      best = index;
  if (!best)
    return;
  loops::markVectors(kernel, {*best});
  keepRows(kernel, shape, *best);
}

} // namespace tj::cuda

void tj::scheduleForCuda(ModuleOp module, const PassOptions &options) {
  for (auto kernel : module.getOps<plan::KernelOp>())
    cuda::schedule(kernel, Target::lookUp(options.target, /*isGpu=*/true));
}
