// Chooses which indices of a kernel become vector lanes, and which values are kept in scratch memory: a row that a
// later pass needs again; a small operand that every row needs but that is strided or dear; and a block that lies
// across the lanes in memory, which is cheaper to transpose whole than to move element by element.
#include "passes/Passes.h"
#include "passes/emit/Transpose.h"
#include "passes/loops/KernelShape.h"
#include "passes/loops/Scheduling.h"

using namespace mlir;

namespace tj::cpu {
namespace {

using namespace loops;

/// The rows of a transposed block: a cache line of floats.
constexpr std::int64_t kTransposedRows = 16;

class Scheduler {
public:
  Scheduler(plan::KernelOp kernel, const Target &target) : kernel(kernel), target(target), shape(kernel, target) {}
  void joinNarrowRows();
  void joinNarrowAxis();
  void run();

private:
  const KernelBody &body() const { return shape.body(); }
  IndexSet loopsOf(Operation *op) const { return body().freeIn(op) | KernelBody::boundBy(op); }
  std::optional<int> runsAlong(Operation *op, const IndexSet &vectors) const;
  bool needsTiles(int index) const;
  double stepCost(Operation *op, const IndexSet &vectors) const;
  double totalCost(const IndexSet &vectors) const;
  IndexSet chooseVectors() const;
  IndexSet outerIndicesOf(Operation *op, const IndexSet &vectors) const;
  bool isSameForAllRows(Operation *op, const IndexSet &vectors) const;
  void stageSharedOperands(const IndexSet &vectors);
  void tileForTransposing(const IndexSet &vectors);
  void stageTransposed(const IndexSet &vectors);

  plan::KernelOp kernel;
  const Target &target;
  KernelShape shape;
};

/// For a map over many narrow rows, such as pixels less a mean for each channel: makes one row of each group of them.
/// Vectors then run straight through memory, past a staged copy of the small operands, and nothing is transposed.
void Scheduler::joinNarrowRows() {
  constexpr std::int64_t kShortestRow = 96, kLongestRow = 4096, kFewestGroups = 64;
  ArrayRef<Size> extents = body().extents();
  if (extents.size() != 2 || body().grid().size() != 2 || !extents[0].isConstant() || !extents[1].isConstant())
    return;
  std::int64_t rows = extents[0].constant(), width = extents[1].constant();
  bool runsStraight = llvm::all_of(body().block(), [&](Operation &op) {
    if (!KernelBody::addressIn(&op) || !body().freeIn(&op).contains(0))
      return KernelBody::boundBy(&op).empty();
    return body().strideOf(&op, 0) == width && body().strideOf(&op, 1) == 1;
  });
  if (!runsStraight || !body().vectorIndices().empty() || width == 0 || width >= 2 * target.lanes(DType::F32) ||
      width % target.lanes(DType::F32) == 0)
    return;
  for (std::int64_t group = kShortestRow / width; group * width <= kLongestRow; ++group)
    if (rows % group == 0 && rows / group >= kFewestGroups) {
      Size place = plan::loopIndex(1);
      return reindex(body().block(), {rows / group, group * width},
                     {plan::loopIndex(0) * group + floorDiv(place, width), mod(place, width)});
    }
}

/// Makes one index of a narrow axis and the one around it, such as the groups of a norm and their channels, if only
/// small operands tell the two apart. Those are then staged. If even both together are narrow, the lanes will run
/// across rows, so that any load may tell them apart.
void Scheduler::joinNarrowAxis() {
  constexpr double kLeastReuse = 16;
  const IndexSet &grid = body().grid();
  if (grid.size() < 2 || body().contraction() || !body().vectorIndices().empty())
    return;
  const int outer = grid.end()[-2], inner = grid.end()[-1];
  std::vector<Size> extents = body().extents();
  const Size width = extents[inner];
  if (!width.isConstant() || width.constant() < 2 || width.constant() >= target.lanes(DType::F32) ||
      !extents[outer].isConstant() || IndexSet::in(extents).intersects({outer, inner}))
    return;
  double most = 0;
  for (Operation &op : body().block())
    most = std::max(most, shape.count(loopsOf(&op)));
  const bool staysNarrow = grid.size() > 2 && shape.count({outer, inner}) < target.lanes(DType::F32);
  auto allows = [&](Operation &op) {
    if (!KernelBody::addressIn(&op) || !body().freeIn(&op).intersects({outer, inner}))
      return !isa<plan::ReduceOp, plan::ScanOp>(op) || body().freeIn(&op).includes({outer, inner});
    const bool runsStraight = body().strideOf(&op, inner) == 1 && body().strideOf(&op, outer) == width;
    const bool isSmall = shape.count(body().freeIn(&op) | IndexSet{outer, inner}) * kLeastReuse <= most;
    return KernelBody::isPlainAccess(&op) && (runsStraight || (isa<plan::LoadOp>(op) && (isSmall || staysNarrow)));
  };
  if (!llvm::all_of(body().block(), allows))
    return;
  extents[outer] = extents[outer] * width;
  extents.erase(extents.begin() + inner);
  std::vector<Size> replacements = identityMap(extents.size());
  replacements.insert(replacements.begin() + inner, mod(replacements[outer], width));
  replacements[outer] = floorDiv(replacements[outer], width);
  reindex(body().block(), extents, replacements);
}

bool Scheduler::needsTiles(int index) const {
  Size longest = upperBoundOf(body().extents()[index]);
  return body().grid().contains(index) && (!longest.isConstant() || longest.constant() > 2 * kTransposedRows);
}

/// For a load or a store that is strided across the lanes: the index along which it is dense, if a block of that index
/// can be staged within the lanes' loop.
std::optional<int> Scheduler::runsAlong(Operation *op, const IndexSet &vectors) const {
  constexpr double kLongestStagedRow = 2048;
  IndexSet lanes = body().freeIn(op) & vectors;
  if (!KernelBody::isPlainAccess(op) || handlesComplex(op) || lanes.empty() || !body().grid().includes(lanes) ||
      isSameForAllRows(op, vectors))
    return std::nullopt;
  // A stage that is filled outside a scan's loop would take its index in there.
  if (llvm::any_of(body().block().getOps<plan::ScanOp>(),
                   [&](plan::ScanOp scan) { return !body().freeIn(op).includes(KernelBody::orderedBy(scan)); }))
    return std::nullopt;
  std::optional<Size> stride = body().strideOf(op, *lanes.begin());
  if (!stride || *stride == 1 || *stride == 0 || *stride == -1)
    return std::nullopt;
  for (int index : body().freeIn(op) - lanes) {
    bool fits = body().grid().contains(index) ? !IndexSet::in(body().extents()).contains(index)
                                              : shape.extent(index) <= kLongestStagedRow;
    fits &= emit::transposesAsVectors(ir::dtypeOf(isa<plan::StoreOp>(op) ? op->getOperand(0) : op->getResult(0)),
                                      body().extents()[index], *stride);
    if (fits && body().strideOf(op, index) == 1 && body().grid().includes(body().freeIn(op) - IndexSet{index}))
      return index;
  }
  return std::nullopt;
}

/// Of one execution of the op, in vector instructions.
double Scheduler::stepCost(Operation *op, const IndexSet &vectors) const {
  IndexSet lanes = loopsOf(op) & vectors;
  if (isa<plan::ReduceOp>(op) && lanes.empty())
    return 4; // One chain of dependent instructions.
  if (isa<plan::ScanOp>(op) && KernelBody::orderedBy(op).intersects(lanes))
    return 2 * costOf(op);
  if (lanes.empty() || !isa<plan::LoadOp, plan::StoreOp>(op))
    return costOf(op);
  int index = *lanes.begin();
  std::optional<Size> stride = body().strideOf(op, index);
  if (std::optional<int> along = runsAlong(op, vectors))
    return (shape.extent(*along) == 2 ? 3 : 5) + isa<plan::StoreOp>(op); // Pairs take one round of shuffles.
  double perLane = isa<plan::StoreOp>(op) ? 2 : 1.5;
  if (!stride)
    return 2 * perLane * shape.lanesOf(index);
  if (isa<plan::LoadOp>(op) && stride->isConstant() && stride->constant() > 1 &&
      emit::loadsByShuffles(stride->constant(), shape.lanesOf(index)))
    return 2.0 * static_cast<double>(stride->constant());
  return *stride == 1 || *stride == 0 ? 1 : *stride == -1 ? 2 : perLane * shape.lanesOf(index);
}

/// The slowest indices of the grid, as far as the op has them all.
IndexSet Scheduler::outerIndicesOf(Operation *op, const IndexSet &vectors) const {
  IndexSet outer;
  for (int index : body().grid() - vectors) {
    if (!body().freeIn(op).contains(index))
      break;
    outer.insert(index);
  }
  return outer;
}

/// True if neighbouring tasks differ only in indices that the op lacks, so that it can be computed ahead for them all.
bool Scheduler::isSameForAllRows(Operation *op, const IndexSet &vectors) const {
  if (isa<plan::IndexOp>(op) || !op->getNumResults() || body().depthOf(op) != 0)
    return false;
  const IndexSet &indices = body().freeIn(op);
  const IndexSet outer = outerIndicesOf(op, vectors);
  return indices.intersects(vectors) && vectors.includes((indices - outer) & body().grid()) &&
         shape.isWorthSharing(indices - outer, outer) &&
         llvm::all_of(indices, [&](int index) { return IndexSet::in(body().extents()[index]).empty(); });
}

double Scheduler::totalCost(const IndexSet &vectors) const {
  constexpr double kAcrossLanes = 10, kMaskedStore = 6;
  auto steps = [&](const IndexSet &indices) {
    double product = 1;
    for (int index : indices)
      product *= std::ceil(shape.extent(index) / (vectors.contains(index) ? shape.lanesOf(index) : 1));
    return product;
  };
  double total = 0;
  for (Operation &op : body().block()) {
    if (isa<plan::IndexOp>(op))
      continue;
    IndexSet loops = loopsOf(&op);
    // An op that lacks an outer index still runs inside its loop.
    IndexSet around = (loops - body().grid()).empty() && !loops.intersects(vectors) ? loops : loops | body().grid();
    total += steps(around) * (isSameForAllRows(&op, vectors) ? 1 : stepCost(&op, vectors));
    if (KernelBody::boundBy(&op).intersects(vectors))
      total += steps(body().freeIn(&op)) * kAcrossLanes;
    for (int index : loops &vectors)
      if (isa<plan::StoreOp>(op) && std::fmod(shape.extent(index), shape.lanesOf(index)) != 0)
        total += steps(loops - IndexSet{index}) * kMaskedStore;
  }
  return total;
}

/// Greedily, as long as no loop nest gets two.
IndexSet Scheduler::chooseVectors() const {
  IndexSet chosen;
  for (bool improved = true; improved;) {
    IndexSet best = chosen;
    double lowest = totalCost(chosen);
    for (int index = static_cast<int>(body().extents().size()) - 1; index >= 0; --index) {
      IndexSet candidate = chosen | IndexSet{index};
      bool isNested = llvm::any_of(body().block(), [&](Operation &op) {
        return !isa<plan::IndexOp>(op) && ((loopsOf(&op) | body().grid()) & candidate).size() > 1;
      });
      if (isNested || IndexSet::in(body().extents()).contains(index) ||
          llvm::any_of(body().block(), [&](Operation &op) { return upsetsOrder(&op, index); }))
        continue;
      // A guess at a symbolic size is only a guess: a scalar loop is not worth the risk.
      bool mustVectorize = best.empty() && !body().extents()[index].isConstant();
      if (double cost = totalCost(candidate); cost < lowest || mustVectorize) {
        lowest = cost;
        best = candidate;
      }
    }
    improved = best != chosen;
    chosen = best;
  }
  return chosen;
}

/// Cuts a long index of the grid into tiles, whose rows become a new last index.
void Scheduler::tileForTransposing(const IndexSet &vectors) {
  for (Operation &op : body().block()) {
    std::optional<int> index = isa<plan::IndexOp>(op) ? std::nullopt : runsAlong(&op, vectors);
    if (!index || !needsTiles(*index))
      continue;
    std::vector<Size> extents = body().extents(), replacements = identityMap(extents.size());
    Size whole = extents[*index], first = replacements[*index] * kTransposedRows;
    replacements[*index] = first + plan::loopIndex(static_cast<int>(extents.size()));
    extents[*index] = ceilDiv(whole, kTransposedRows);
    extents.push_back(exactDiv(whole, kTransposedRows) ? Size(kTransposedRows) : min(whole - first, kTransposedRows));
    return reindex(body().block(), extents, replacements);
  }
}

void Scheduler::stageTransposed(const IndexSet &vectors) {
  std::optional<int> leavesGrid;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(body().block()))) {
    std::optional<int> index = isa<plan::IndexOp>(op) ? std::nullopt : runsAlong(op, vectors);
    // With two indices taken into the lanes' loop, one's stage would be filled again for each step of the other.
    if (!index || needsTiles(*index) || (body().grid().contains(*index) && leavesGrid.value_or(*index) != *index))
      continue;
    if (body().grid().contains(*index))
      leavesGrid = index;
    if (auto store = dyn_cast<plan::StoreOp>(op)) {
      OpBuilder builder(store);
      Value kept = plan::StageOp::create(builder, op->getLoc(), store.getValue().getType(), store.getValue(),
                                         IndexSet{*index}.symbols());
      store.getValueMutable().assign(plan::RecallOp::create(builder, op->getLoc(), kept.getType(), kept));
    } else {
      op->getResult(0).replaceUsesWithIf(stage(op, {*index}),
                                         [&](OpOperand &use) { return use.getOwner() != op->getNextNode(); });
    }
  }
}

void Scheduler::stageSharedOperands(const IndexSet &vectors) {
  DenseMap<Operation *, double> costs;
  DenseSet<Value> scanned; // A stage's loops are not those of a scan.
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(body().block()))) {
    if (isa<plan::ScanOp>(op) || llvm::any_of(op->getOperands(), [&](Value each) { return scanned.contains(each); })) {
      scanned.insert_range(op->getResults());
    } else if (isSameForAllRows(op, vectors)) {
      double cost = stepCost(op, vectors);
      for (Value operand : op->getOperands())
        cost += costs.lookup(operand.getDefiningOp());
      costs[op] = cost;
    }
  }
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(body().block()))) {
    auto isOutside = [&](OpOperand &use) {
      return !costs.contains(use.getOwner()) && !isa<plan::StageOp>(use.getOwner());
    };
    if (costs.lookup(op) >= kWorthStaging && !isa<plan::CheckIndexOp>(op) && !handlesComplex(op) &&
        llvm::any_of(op->getUses(), isOutside))
      op->getResult(0).replaceUsesWithIf(stage(op, body().freeIn(op) - outerIndicesOf(op, vectors)), isOutside);
  }
}

void Scheduler::run() {
  if (body().contraction() || !kernel.getOps<plan::CallOp>().empty() || !body().vectorIndices().empty())
    return;
  IndexSet vectors = chooseVectors();
  // Each step changes the kernel, so the next looks at it afresh.
  tileForTransposing(vectors);
  markVectors(kernel, vectors);
  Scheduler(kernel, target).stageTransposed(vectors);
  Scheduler staging(kernel, target);
  stageRows(staging.body(), [&](Operation *op) { return staging.stepCost(op, vectors); });
  Scheduler(kernel, target).stageSharedOperands(vectors);
}

} // namespace
} // namespace tj::cpu

void tj::scheduleForCpu(ModuleOp module, const PassOptions &options) {
  for (auto kernel : module.getOps<plan::KernelOp>()) {
    const Target &target = Target::lookUp(options.target, /*isGpu=*/false);
    cpu::Scheduler(kernel, target).joinNarrowRows();
    cpu::Scheduler(kernel, target).joinNarrowAxis();
    cpu::Scheduler(kernel, target).run();
  }
}
