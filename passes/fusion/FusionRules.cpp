#include "passes/fusion/FusionRules.h"

#include "dialects/plan/Plan.h"
#include "passes/fusion/LibraryProducts.h"
#include "passes/fusion/OpClasses.h"

using namespace mlir;

namespace tj::fusion {

/// Recomputing this much, such as two loads and an add, is no dearer than storing a value and loading it again.
constexpr int kCheap = 3;
/// Under a broadcast the alternative is a kernel of its own for a small tensor, so a little more is worth repeating.
constexpr int kCheapUnderBroadcast = 8;
/// A GPU's thread does this much, from its cache, in the time that a value takes to reach memory and come back.
constexpr int kCheapFromGpuCache = 64;
/// LLVM's time grows faster than a block's length, and a longer body gains nothing: it is bound by arithmetic.
constexpr int kMaxKernelCost = 600;
/// Dividing the indices of this many elements takes less time than a launch.
constexpr double kFewElements = 64;
/// A scatter often runs on one core, where it should not do much more than find its places.
constexpr int kCheapInScatter = 32;
/// The two products of an attention take about ten times this for each logit.
constexpr int kCheapInLogits = 24;
constexpr std::int64_t kSmallMask = 1 << 16;
constexpr int kMaxReductions = 8;
/// Each result is a stream of writes, and a core keeps up with only so many.
constexpr std::size_t kMaxResults = 8;

/// Each reshape between transposes multiplies the length of an index.
static bool isTangled(const Access &access) {
  constexpr int kMostTerms = 256;
  int terms = 0;
  for (const Size &place : access.index)
    place.forEachSymbol([&](Symbol symbol) { terms += symbol.kind == Symbol::Kind::Loop; });
  return terms > kMostTerms;
}

double FusionRules::count(const IndexSet &indices) const {
  double product = 1;
  for (int index : indices)
    product *= facts.estimate(space.extents()[index]);
  return product;
}

/// For a value that follows from `reduction`: it must be computed once for each element.
Refusal FusionRules::refuseRowValue(Operation *reduction, const Access &access) const {
  const Kernel &kernel = *access.kernel;
  IndexSet used = IndexSet::in(access.index);
  if (kernel.hasContraction)
    return "a reduction cannot be part of a matmul's epilogue";
  if (kernel.numReductions >= kMaxReductions)
    return "its consumer already holds many reductions";
  bool isOncePerElement = used == access.scope && used.includes(kernel.grid);
  if (facts.shapeOfReduction(reduction).wantsChunks()) {
    bool isOutermost = isOncePerElement && used == kernel.domain && kernel.grid == kernel.domain && !kernel.isSolitary;
    return isOutermost ? nullptr : "its reduction is shared out in chunks, which must all finish first";
  }
  if (!isOncePerElement && used != kernel.grid && (kernel.gridIsFixed || !kernel.grid.includes(used)))
    return "its reduction would be repeated along an axis that it is broadcast over";
  if (!isOncePerElement && access.inChunkedReduction)
    return "its reduction would be repeated for each chunk of another";
  double work = std::max(count(access.scope), count(used) * facts.shapeOfReduction(reduction).reduced);
  bool keepsTasks = count(kernel.grid & used) >= std::min(kEnoughTasks, count(used)) &&
                    (isOncePerElement || count(used) >= kEnoughTasks);
  if (!keepsTasks && !access.inChunkedReduction && work >= 2 * kSmallKernel)
    return "fusing its reduction would leave too few tasks for the cores";
  return nullptr;
}

Refusal FusionRules::refuseContraction(Operation *op, const Access &access) const {
  const Kernel &kernel = *access.kernel;
  if (kernel.hasContraction || kernel.numReductions || access.enclosingReductions)
    return "its consumer already holds a matmul or a reduction";
  if (ir::kindOf(kernel.anchor) == OpKind::Scan)
    return "a scan cannot be part of a matmul's epilogue";
  const Shape &shape = ir::shapeOf(op->getResult(0));
  auto digits = space.digitsOf(access.index, shape);
  if (!digits || IndexSet::in(access.index) != kernel.domain)
    return "its consumer does not read each element of the product exactly once";
  // The epilogue works on runs of columns, which should be runs in the consumer too.
  auto innermost = llvm::find_if(llvm::reverse(kernel.shape), [](const Size &size) { return size != 1; });
  Index own = IndexSpace(space).spanning(kernel.shape);
  if (!digits->empty() && own[kernel.shape.rend() - innermost - 1] != plan::loopIndex(digits->front().first))
    return "its consumer reads the product transposed";
  return nullptr;
}

/// For an op that is no view and not pointwise.
Refusal FusionRules::refuseInLogits(Operation *op, const Access &access) const {
  const Index &corner = access.kernel->scoresAt;
  const bool isScores = isa<ir::MatmulOp>(op) && isContraction(op) && !hasPackedOperand(op) && !corner.empty() &&
                        ArrayRef(access.index).take_back(2) == ArrayRef(corner) &&
                        !IndexSet::in(ArrayRef(access.index).drop_back(2)).intersects(IndexSet::in(corner)) &&
                        ir::dtypeOf(op->getResult(0)) == access.kernel->scoresType;
  return isScores ? nullptr : "the logits of an attention hold only one product, of its queries and keys";
}

/// Storing it would make the memory of an attention grow with the square of the length.
bool FusionRules::isLargeMask(Operation *op, const Access &access) const {
  const Size size = elementCount(ir::shapeOf(op->getResult(0)));
  return access.isInLogits && facts.of(op->getResult(0)).cost <= kCheapInLogits &&
         IndexSet::in(access.index).size() > 1 && (!size.isConstant() || size.constant() > kSmallMask);
}

/// As the gradient of a weight would, if it waited for the optimizer.
bool FusionRules::wouldKeepOperandsAlive(Operation *op, const Kernel &kernel) const {
  constexpr double kShrinkage = 4, kLarge = 1 << 17;
  if (!isContraction(op) && ir::kindOf(op) != OpKind::Reduce)
    return false;
  auto sizeOf = [&](Value value) { return facts.estimate(elementCount(ir::shapeOf(value))); };
  double operands = 0;
  for (Value operand : op->getOperands()) {
    operand = belowViews(operand);
    operands += isa_and_nonnull<ir::InputOp, ir::WeightOp>(operand.getDefiningOp()) ? 0 : sizeOf(operand);
  }
  return operands > kLarge && operands > kShrinkage * sizeOf(op->getResult(0)) && kernel.position > nextProduct;
}

Refusal FusionRules::refuseAt(Operation *op, const Access &access) const {
  const Kernel &kernel = *access.kernel;
  ValueFacts value = facts.of(op->getResult(0));
  if (access.needsMemory)
    return "a matmul or a gather reads it from memory";
  if (!access.isInLogits && endsLibraryProduct(op, facts))
    return "a library may compute it, and has no such epilogue";
  if (access.isInPart && !isa<ir::ConcatOp>(op) && (value.cost > kCheap || value.reduction))
    return "it would be computed for the other parts of a concatenation too";
  if (op->getBlock() != kernel.anchor->getBlock())
    return "its consumer is inside a loop or a branch";
  if (kernel.position > value.expires)
    return "what it reads is updated in place before its consumer runs";
  if (kernel.cost + infoOf(cast<ir::Primitive>(op).getPrimitive()).cost > kMaxKernelCost)
    return "its consumer's kernel is full";
  if (ir::kindOf(kernel.anchor) == OpKind::Scatter && value.cost > kCheapInScatter)
    return "its consumer scatters, which may leave it to one core";
  auto staysDivided = [&](const Size &size) { return !isLinear(size) && !findIndexToSplit(size, space.extents()); };
  if ((value.needsAxes || value.reduction) && llvm::any_of(access.index, staysDivided) &&
      count(access.scope) > kFewElements)
    return "its consumer reshapes it in a way that would cost a division for each element";
  if (!access.isInLogits && wouldKeepOperandsAlive(op, kernel)) // Stored scores grow with the square of the length.
    return "its operands are large, and would be kept until its consumer runs";
  if (value.reduction) {
    if (!isLinear(addressOf(access.index, denseStrides(ir::shapeOf(op->getResult(0))))))
      return "its reduction would be repeated along a part of a reshaped axis";
    if (Refusal refusal = refuseRowValue(value.reduction, access))
      return refusal;
  }
  if (access.isInLogits && !ir::isPointwise(op) && !isa<ir::ConcatOp>(op))
    return refuseInLogits(op, access);
  if (isContraction(op))
    return refuseContraction(op, access);

  IndexSet used = IndexSet::in(access.index);
  if (hasOwnLoops(op) && (kernel.hasContraction || used != access.scope || used != kernel.domain))
    return "its consumer does not read each element of the product exactly once";
  if (isa<ir::GatherOp>(op) && !space.covers(access.index, ir::shapeOf(op->getResult(0))))
    return "its consumer would not check every index";
  bool isRepeated = used != access.scope && !used.empty() && used != kernel.grid && !value.reduction;
  if (isRepeated && value.cost > kCheapUnderBroadcast && count(access.scope) * value.cost > kSmallKernel &&
      !isLargeMask(op, access))
    return "it would be computed again for each element that it is broadcast to";
  return nullptr;
}

/// As the slices of one kernel do that take a point apart, or a row into its gates. Nothing is then computed twice.
bool FusionRules::readsSeparateParts(ArrayRef<Access> accesses) const {
  constexpr std::size_t kMostParts = 4;
  if (accesses.size() > kMostParts || accesses.front().kernel != accesses.back().kernel)
    return false;
  for (auto [number, one] : llvm::enumerate(accesses))
    for (const Access &other : accesses.take_front(number))
      if (!space.liesBefore(one.index, other.index) && !space.liesBefore(other.index, one.index))
        return false;
  return true;
}

Refusal FusionRules::refuseInlining(Operation *op, ArrayRef<Access> accesses) const {
  ValueFacts value = facts.of(op->getResult(0));
  if (ir::kindOf(op) == OpKind::View) {
    if (isa<ir::TransposeOp, ir::SliceOp>(op) && llvm::any_of(accesses, isTangled))
      return "its consumer reaches it through many reshapes";
    // A gather puts the indices' axes first. Its consumer's order is the better one to store it in.
    if (isa<ir::TransposeOp>(op) && op->getOperand(0).hasOneUse() && ir::definedBy(op->getOperand(0), Op::Gather) &&
        llvm::any_of(accesses, std::mem_fn(&Access::needsMemory)))
      return "a matmul or a gather reads it from memory";
    auto isGatheredForEachQuery = [&](const Access &access) {
      return access.isInLogits && IndexSet::in(access.index) != access.scope &&
             !llvm::all_of(space.operandOfView(op, access.index), isLinear);
    };
    if (isa<ir::ReshapeOp>(op) && llvm::any_of(accesses, isGatheredForEachQuery))
      return "its consumer reshapes it in a way that would cost a division for each element";
    bool outlives = llvm::any_of(accesses, [&](const Access &a) { return a.kernel->position > value.expires; });
    // Only a part is worth copying to save an update from copying the whole.
    return outlives && isa<ir::SliceOp>(op) ? "what it reads is updated in place before its consumer runs" : nullptr;
  }
  if (ir::kindOf(op) == OpKind::Source)
    return "a matmul or a gather reads it from memory";
  if (isSolitary(op))
    return "it is written piece by piece";
  if (!fusesOps)
    return "this level does not fuse";
  for (const Access &access : accesses)
    if (Refusal refusal = refuseAt(op, access))
      return refusal;
  const bool hitsCache = facts.isForGpu() && accesses.size() > 1 && accesses.front().kernel == accesses.back().kernel &&
                         value.cost * std::ssize(accesses) <= kCheapFromGpuCache;
  const bool isMask = llvm::all_of(accesses, [&](const Access &access) { return isLargeMask(op, access); });
  if (accesses.size() > 1 && value.cost > kCheap && !hitsCache && !isMask && !readsSeparateParts(accesses))
    return accesses.front().kernel == accesses.back().kernel ? "it is read at several indices, and is dear to recompute"
                                                             : "several kernels read it, and it is dear to recompute";
  return nullptr;
}

bool FusionRules::canStoreInPassing(Operation *op, ArrayRef<Access> accesses, int storedFor) const {
  if (!fusesOps || accesses.empty() || (accesses.size() > 1 && accesses[1].kernel == accesses[0].kernel) ||
      ir::kindOf(op) == OpKind::Source || isSolitary(op))
    return false;
  const Access &access = accesses.front();
  const Kernel &kernel = *access.kernel;
  Value value = op->getResult(0);
  IndexSet used = IndexSet::in(access.index);
  bool isOncePerElement = used == access.scope && used.includes(kernel.grid) && access.enclosingReductions <= 1;
  return !kernel.isSolitary && !access.walksColumns && !access.isInPart && !access.isInLogits &&
         kernel.results.size() < kMaxResults && storedFor > kernel.position &&
         (isOncePerElement || (facts.of(value).reduction && !access.inChunkedReduction)) &&
         (used == kernel.domain || !kernel.hasContraction) && space.covers(access.index, ir::shapeOf(value)) &&
         !refuseAt(op, access);
}

bool FusionRules::canMerge(const Kernel &earlier, const Kernel &later) const {
  auto isPlain = [](const Kernel &kernel) { return !kernel.isSolitary && !kernel.hasContraction; };
  return fusesOps && isPlain(earlier) && isPlain(later) && earlier.shape == later.shape &&
         earlier.anchor->getBlock() == later.anchor->getBlock() &&
         std::min(earlier.firstReader, earlier.expires) > later.position &&
         (!earlier.gridIsFixed || !later.gridIsFixed || earlier.grid == later.grid) &&
         earlier.cost + later.cost <= kMaxKernelCost && earlier.numReductions + later.numReductions <= kMaxReductions &&
         earlier.results.size() + later.results.size() <= kMaxResults;
}

} // namespace tj::fusion
