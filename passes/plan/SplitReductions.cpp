// A long reduction with few results becomes two kernels: one reduces chunks in parallel, and the original combines
// them. The chunks follow from the shape alone, so results do not depend on the number of threads.
#include "passes/Passes.h"
#include "passes/fusion/Indexing.h"
#include "passes/fusion/ReductionShape.h"
#include "passes/plan/KernelBody.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace tj {
namespace {

/// Reductions over the same indices that can run in one pass.
struct Sweep {
  SmallVector<plan::ReduceOp> reductions;
  IndexSet indices;
};

class Splitter {
public:
  Splitter(plan::ComputeOp compute, const ir::SizeEstimates &estimates)
      : compute(compute), body(*compute.getBody()), estimates(estimates) {}
  bool splitOneSweep();

private:
  SmallVector<Sweep> outermostSweeps() const;
  ReductionShape shapeOf(const Sweep &sweep) const;
  void split(const Sweep &sweep, int index, std::int64_t chunk);
  double extent(int index) const { return estimates.of(body.extents()[index]); }

  plan::ComputeOp compute;
  KernelBody body;
  const ir::SizeEstimates &estimates;
};

SmallVector<Sweep> Splitter::outermostSweeps() const {
  SmallVector<Sweep> sweeps;
  for (auto reduce : body.block().getOps<plan::ReduceOp>()) {
    if (body.freeIn(reduce.getOperation()) != body.grid())
      continue;
    IndexSet indices = KernelBody::boundBy(reduce);
    auto *sweep = llvm::find_if(sweeps, [&](Sweep &other) {
      return other.indices == indices && body.depthOf(other.reductions.front()) == body.depthOf(reduce);
    });
    (sweep == sweeps.end() ? sweeps.emplace_back(Sweep{{}, indices}) : *sweep).reductions.push_back(reduce);
  }
  return sweeps;
}

/// Goes by the layout of the load that spans most indices.
ReductionShape Splitter::shapeOf(const Sweep &sweep) const {
  ReductionShape shape;
  Operation *widest = nullptr;
  for (Operation *load : body.block().getOps<plan::LoadOp>())
    if (body.freeIn(load).intersects(sweep.indices) &&
        (!widest || body.freeIn(load).size() > body.freeIn(widest).size()))
      widest = load;
  auto strideOf = [&](int index) {
    std::optional<Size> stride = widest ? body.strideOf(widest, index) : std::nullopt;
    return stride && *stride != 0 ? std::abs(estimates.of(*stride)) : INFINITY;
  };
  double finest = INFINITY;
  for (int index : sweep.indices) {
    shape.reduced *= extent(index);
    finest = std::min(finest, strideOf(index));
  }
  for (int index : body.grid())
    (strideOf(index) < finest ? shape.inner : shape.outer) *= extent(index);
  return shape;
}

void Splitter::split(const Sweep &sweep, int index, std::int64_t chunk) {
  // In both kernels the chunk's number is the new first index.
  Size chunkIndex = plan::loopIndex(0);
  std::vector<Size> extents = body.extents(), shifted;
  for (std::size_t old = 0; old < extents.size(); ++old)
    shifted.push_back(plan::loopIndex(static_cast<int>(old) + 1));
  extents.insert(extents.begin(), ceilDiv(extents[index], chunk));
  Index place{chunkIndex};
  Shape partialShape{extents.front()};
  for (int kept : body.grid()) {
    place.push_back(shifted[kept]);
    partialShape.push_back(body.extents()[kept]);
  }
  Size address = addressOf(place, denseStrides(partialShape));

  OpBuilder builder(compute);
  SmallVector<Value> partials;
  for (plan::ReduceOp reduce : sweep.reductions) {
    TensorType type{ir::dtypeOf(reduce), partialShape};
    partials.push_back(plan::AllocOp::create(builder, reduce.getLoc(),
                                             plan::BufferType::get(builder.getContext(), type), ir::SizeAttr()));
  }
  std::int64_t firstPartial = compute.getNumOperands();
  compute.getBuffersMutable().append(partials);
  IRMapping copies;
  auto first = cast<plan::ComputeOp>(builder.clone(*compute, copies));
  reindex(*compute.getBody(), extents, shifted);

  Size &length = extents[index + 1];
  length = exactDiv(length, chunk) ? Size(chunk) : min(length - chunkIndex * chunk, chunk);
  shifted[index] = shifted[index] + chunkIndex * chunk;
  reindex(*first.getBody(), extents, shifted);
  for (auto store : llvm::make_early_inc_range(first.getOps<plan::StoreOp>()))
    store.erase();
  for (auto reduce : first.getOps<plan::ReduceOp>())
    reduce.setIndices((KernelBody::boundBy(reduce) - IndexSet{0}).symbols());

  for (auto [number, original] : llvm::enumerate(sweep.reductions)) {
    plan::ReduceOp reduce = original;
    std::int64_t buffer = firstPartial + static_cast<std::int64_t>(number);
    builder.setInsertionPointToEnd(first.getBody());
    plan::StoreOp::create(builder, reduce.getLoc(), copies.lookup(reduce.getResult()), buffer, address, place);
    builder.setInsertionPoint(reduce);
    reduce.getValueMutable().assign(
        plan::LoadOp::create(builder, reduce.getLoc(), reduce.getType(), buffer, address, ValueRange()));
    reduce.setIndices({chunkIndex});
    reduce.setFused(false);
  }
  removeUnused(first);
  removeUnused(compute);
}

bool Splitter::splitOneSweep() {
  // Enough rows that a chunk's partial results are a small part of what it reads.
  constexpr double kFewestRows = 32;
  // A store over more than the grid would run on the few tasks that are left.
  if (llvm::any_of(body.effects(), [&](Operation *store) { return body.freeIn(store) != body.grid(); }))
    return false;
  for (Sweep &sweep : outermostSweeps()) {
    ReductionShape shape = shapeOf(sweep);
    // Another reduction over the same index would be cut into chunks too.
    bool isAlone = llvm::all_of(body.block().getOps<plan::ReduceOp>(), [&](plan::ReduceOp other) {
      return body.depthOf(other) >= body.depthOf(sweep.reductions.front()) ||
             !KernelBody::boundBy(other).intersects(sweep.indices);
    });
    if (!shape.wantsChunks() || !isAlone)
      continue;
    const int *outermost = llvm::find_if(sweep.indices, [&](int i) { return extent(i) >= 2 * kEnoughTasks; });
    int index = outermost != sweep.indices.end() ? *outermost : *sweep.indices.begin();
    double rest = shape.reduced / extent(index);
    double chunk = std::max(kSmallKernel / 2 / (rest * shape.inner), shape.inner > 1 ? kFewestRows / rest : 1);
    auto length = static_cast<std::int64_t>(
        llvm::bit_floor(static_cast<std::uint64_t>(std::max(1.0, std::min(chunk, extent(index) / 2)))));
    if (length == 1 && rest == 1)
      continue;
    split(sweep, index, length);
    return true;
  }
  return false;
}

} // namespace

void splitReductions(ModuleOp module, const PassOptions &) {
  ir::SizeEstimates estimates(module);
  SmallVector<plan::ComputeOp> computes;
  module.walk([&](plan::ComputeOp compute) { computes.push_back(compute); });
  for (plan::ComputeOp compute : computes)
    while (!compute.getOps<plan::ReduceOp>().empty() && Splitter(compute, estimates).splitOneSweep()) {
    }
}

} // namespace tj
