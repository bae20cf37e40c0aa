// Chooses the index that neighbouring threads step along, and keeps in registers the rows that a later pass needs.
#include "passes/Passes.h"
#include "passes/cuda/Sharing.h"
#include "passes/loops/Scheduling.h"

using namespace mlir;

namespace tj::cuda {

/// In waits for memory: those that the whole device needs for the traffic, and those of one thread.
static double costOfStepping(const loops::KernelShape &shape, int index) {
  constexpr double kElementsInFlight = 1 << 18, kElementsPerSector = 8;
  // Against an element that comes from memory.
  constexpr double kCachedElement = 0.1, kShuffles = 0.25;
  const KernelBody &body = shape.body();
  const Sharing sharing(shape, index);
  const int fastest = sharing.columns > 1 ? sharing.columnIndex : index;
  double traffic = 0, waits = 0;
  for (Operation &op : body.block()) {
    const IndexSet &loops = body.freeIn(&op);
    if (isa<plan::ReduceOp>(op) && KernelBody::boundBy(&op).contains(index))
      traffic += shape.count(loops | body.grid()) * sharing.team * kShuffles;
    if (!isa<plan::LoadOp, plan::StoreOp>(op))
      continue;
    std::optional<Size> stride = body.strideOf(&op, fastest);
    double waste = stride ? std::clamp(std::abs(shape.estimate(*stride)), 1.0, kElementsPerSector) : kElementsPerSector;
    // Along a short index, most neighbours of a thread are in other rows.
    if (!loops.empty() && (!loops.contains(fastest) || shape.extent(fastest) < kElementsPerSector))
      waste = std::max(waste, 1.25);
    // A sector that is written in part must be merged in the cache.
    traffic += shape.count(loops) * waste * (isa<plan::StoreOp>(op) ? 1.5 : 1);
    traffic += (shape.count(loops | body.grid()) - shape.count(loops)) * kCachedElement *
               (loops.contains(index) ? waste : 1.0 / sharing.elements);
    waits += std::ceil(shape.count(loops - body.grid()) / (loops.contains(index) ? sharing.team : 1)) * waste;
  }
  return traffic / kElementsInFlight + waits / kElementsPerSector;
}

static bool canStepAlong(const KernelBody &body, int index) {
  return !IndexSet::in(body.extents()).contains(index) && llvm::none_of(body.block(), [&](Operation &op) {
    // Writes that may meet are one thread's.
    return loops::upsetsOrder(&op, index) || (isa<plan::StoreOp>(op) && KernelBody::orderedBy(&op).contains(index));
  });
}

static void keepRows(plan::KernelOp kernel, const loops::KernelShape &shape, int index) {
  constexpr int kRegisterBytes = 192;
  const KernelBody &body = shape.body();
  const Sharing sharing(shape, index);
  if (!sharing.isOneStep || body.grid().size() + 1 != std::ssize(body.extents()))
    return;
  auto stepCost = [](Operation *op) { return isa<plan::LoadOp>(op) ? loops::kWorthStaging : costOf(op); };
  loops::stageRows(KernelBody(*kernel.getBody()), stepCost,
                   kRegisterBytes / (sharing.elements * std::max(widestAlong(body, index), 4)));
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
