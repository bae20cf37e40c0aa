// A long reduction with few results becomes two kernels: one reduces chunks in parallel, and the original combines
// them. The chunks follow from the shape alone, so results do not depend on the number of threads.
#include "passes/Passes.h"
#include "passes/Target.h"
#include "passes/fusion/Indexing.h"
#include "passes/fusion/ReductionShape.h"
#include "passes/plan/KernelBody.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace tj {
namespace {

/// Reductions over the same indices that can run in one pass.
struct Sweep {
  SmallVector<Operation *> reductions;
  IndexSet indices;
};

class Splitter {
public:
  Splitter(plan::ComputeOp compute, const ir::SizeEstimates &estimates, bool isForGpu)
      : compute(compute), body(*compute.getBody()), estimates(estimates), isForGpu(isForGpu) {}
  bool splitOneSweep();

private:
  SmallVector<Sweep> outermostSweeps() const;
  IndexSet innerIndices(const Sweep &sweep) const;
  double count(const IndexSet &indices) const;
  bool runsWith(const Sweep &sweep, Operation *store) const;
  void split(const Sweep &sweep, int index, std::int64_t chunk);
  double extent(int index) const { return estimates.of(body.extents()[index]); }

  plan::ComputeOp compute;
  KernelBody body;
  const ir::SizeEstimates &estimates;
  bool isForGpu;
};

SmallVector<Sweep> Splitter::outermostSweeps() const {
  SmallVector<Sweep> sweeps;
  for (auto reduce : body.block().getOps<plan::ReduceOp>()) {
    if (body.freeIn(reduce.getOperation()) != body.grid())
      continue;
    IndexSet indices = KernelBody::boundBy(reduce);
    auto *sweep = llvm::find_if(sweeps, [&](const Sweep &other) {
      return other.indices == indices && body.depthOf(other.reductions.front()) == body.depthOf(reduce);
    });
    (sweep == sweeps.end() ? sweeps.emplace_back(Sweep{{}, indices}) : *sweep).reductions.push_back(reduce);
  }
  return sweeps;
}

/// The indices of the grid that step through memory more finely than the sweep's, in the load that spans most.
IndexSet Splitter::innerIndices(const Sweep &sweep) const {
  Operation *widest = nullptr;
  for (Operation *load : body.block().getOps<plan::LoadOp>())
    if (body.freeIn(load).intersects(sweep.indices) &&
        (!widest || body.freeIn(load).size() > body.freeIn(widest).size()))
      widest = load;
  auto strideOf = [&](int index) {
    std::optional<Size> stride = widest ? body.strideOf(widest, index) : std::nullopt;
    return stride && *stride != 0 ? std::abs(estimates.of(*stride)) : INFINITY;
  };
  IndexSet inner;
  for (int index : body.grid())
    if (llvm::all_of(sweep.indices, [&](int reduced) { return strideOf(index) < strideOf(reduced); }))
      inner.insert(index);
  return inner;
}

double Splitter::count(const IndexSet &indices) const {
  double product = 1;
  for (int index : indices)
    product *= extent(index);
  return product;
}

/// True for a store of the values that the sweep reduces, or of others like them.
bool Splitter::runsWith(const Sweep &sweep, Operation *store) const {
  return body.freeIn(store) == (body.grid() | sweep.indices) &&
         body.depthOf(store) <= body.depthOf(sweep.reductions.front());
}

/// The maximum or minimum whose place `reduce` finds.
Value valueAtPlace(plan::ReduceOp reduce) {
  OpBuilder builder(reduce);
  return plan::ReduceOp::create(builder, reduce.getLoc(), reduce.getValue().getType(), reduce.getCombiner(),
                                reduce.getValue(), reduce.getIndices(), /*fused=*/false);
}

/// Makes `reduce` find the best chunk, and its users read that chunk's entry of `places`.
void readPlaceFromBestChunk(plan::ReduceOp reduce, plan::LoadOp places, int chunkNumber, const Size &numChunks) {
  Symbol best{Symbol::Kind::Gathered, 0};
  for (auto check : reduce->getBlock()->getOps<plan::CheckIndexOp>())
    best.index = std::max(best.index, check.getSymbol().asSymbol()->index + 1);
  reduce.getResult().replaceAllUsesWith(places);
  reduce.setPlace(plan::loopIndex(chunkNumber));
  OpBuilder builder(places);
  Type type = ir::ValueType::get(builder.getContext(), TensorType{DType::I64, {}});
  places.getWithMutable().assign(
      plan::CheckIndexOp::create(builder, reduce.getLoc(), type, reduce, Size(best), numChunks));
  places.setAddress(places.getAddress().substitute(
      [&](Symbol symbol) { return Size(symbol == plan::loopSymbol(chunkNumber) ? best : symbol); }));
}

void Splitter::split(const Sweep &sweep, int index, std::int64_t chunk) {
  // The chunk's number is a new index of both kernels. It goes where the reduced axes lie in memory, so that each core
  // gets the part of the data that it gets in the kernels before and after.
  IndexSet outer = body.grid() - innerIndices(sweep);
  int chunkNumber = outer.size();
  Size chunkIndex = plan::loopIndex(chunkNumber);
  std::vector<Size> extents, shifted(body.extents().size());
  auto renumber = [&](int old) {
    shifted[old] = plan::loopIndex(static_cast<int>(extents.size()));
    extents.push_back(body.extents()[old]);
  };
  llvm::for_each(outer, renumber);
  extents.push_back(ceilDiv(body.extents()[index], chunk));
  for (int old = 0; old < static_cast<int>(shifted.size()); ++old)
    if (!outer.contains(old))
      renumber(old);

  IndexSet kept{chunkNumber};
  for (int old : body.grid())
    kept |= IndexSet::in(shifted[old]);
  Index place = kept.symbols();
  Shape partialShape;
  for (int number : kept)
    partialShape.push_back(extents[number]);
  Size address = addressOf(place, denseStrides(partialShape));

  OpBuilder builder(compute);
  IRMapping copies;
  auto first = cast<plan::ComputeOp>(builder.clone(*compute, copies));
  reindex(*compute.getBody(), extents, shifted);

  Size &length = extents[*IndexSet::in(shifted[index]).begin()];
  length = exactDiv(length, chunk) ? Size(chunk) : min(length - chunkIndex * chunk, chunk);
  shifted[index] = shifted[index] + chunkIndex * chunk;
  reindex(*first.getBody(), extents, shifted);
  for (Operation *store : body.effects())
    (runsWith(sweep, store) ? store : copies.lookup(store))->erase();
  for (auto reduce : first.getOps<plan::ReduceOp>())
    reduce.setIndices((KernelBody::boundBy(reduce) - IndexSet{chunkNumber}).symbols());

  // Gives a load of what the first kernel has made of each chunk.
  auto handOver = [&](Value partial) {
    auto type = plan::BufferType::get(builder.getContext(), TensorType{ir::dtypeOf(partial), partialShape});
    OpBuilder outside(first);
    Value buffer = plan::AllocOp::create(outside, partial.getLoc(), type, ir::SizeAttr());
    std::int64_t number = compute.getNumOperands();
    first.getBuffersMutable().append(buffer);
    compute.getBuffersMutable().append(buffer);
    OpBuilder atEnd = OpBuilder::atBlockEnd(first.getBody());
    plan::StoreOp::create(atEnd, partial.getLoc(), partial, number, address, place);
    return plan::LoadOp::create(builder, partial.getLoc(), partial.getType(), number, address, ValueRange());
  };
  for (Operation *original : sweep.reductions) {
    auto reduce = cast<plan::ReduceOp>(original), partial = cast<plan::ReduceOp>(copies.lookup(original));
    builder.setInsertionPoint(reduce);
    reduce.getValueMutable().assign(handOver(reduce.getPlaceAttr() ? valueAtPlace(partial) : partial));
    reduce.setIndices({chunkIndex});
    reduce.setFused(false);
    if (reduce.getPlaceAttr()) {
      builder.setInsertionPointAfter(reduce);
      readPlaceFromBestChunk(reduce, handOver(partial), chunkNumber, extents[chunkNumber]);
    }
  }
  removeUnused(first);
  removeUnused(compute);
}

bool Splitter::splitOneSweep() {
  for (const Sweep &sweep : outermostSweeps()) {
    // Any other store over more than the grid would run on the few tasks that are left.
    if (llvm::any_of(body.effects(),
                     [&](Operation *store) { return body.freeIn(store) != body.grid() && !runsWith(sweep, store); }))
      continue;
    IndexSet inner = innerIndices(sweep);
    ReductionShape shape{isForGpu, count(body.grid() - inner), count(sweep.indices), count(inner)};
    // Another reduction over the same index would be cut into chunks too.
    bool isAlone = llvm::all_of(body.block().getOps<plan::ReduceOp>(), [&](plan::ReduceOp other) {
      return body.depthOf(other) >= body.depthOf(sweep.reductions.front()) ||
             !KernelBody::boundBy(other).intersects(sweep.indices);
    });
    if (!shape.wantsChunks() || !isAlone)
      continue;
    const int *outermost = llvm::find_if(sweep.indices, [&](int i) { return extent(i) >= shape.enoughChunks(); });
    // The first of equal values must lie in the first of their chunks.
    bool isOrdered = llvm::any_of(sweep.reductions, [](Operation *op) { return !KernelBody::orderedBy(op).empty(); });
    int index = outermost != sweep.indices.end() && !isOrdered ? *outermost : *sweep.indices.begin();
    double rest = shape.reduced / extent(index);
    double chunk = shape.chunkLength() / rest;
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

void splitReductions(ModuleOp module, const PassOptions &options) {
  const bool isForGpu = Target::lookUp(options.target).isGpu;
  ir::SizeEstimates estimates(module);
  SmallVector<plan::ComputeOp> computes;
  module.walk([&](plan::ComputeOp compute) { computes.push_back(compute); });
  for (plan::ComputeOp compute : computes)
    while (!compute.getOps<plan::ReduceOp>().empty() && Splitter(compute, estimates, isForGpu).splitOneSweep()) {
    }
}

} // namespace tj
