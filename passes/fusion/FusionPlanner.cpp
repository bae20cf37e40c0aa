// One walk from the last op to the first. When it reaches an op, it knows each kernel that needs the result, and at
// which index. The op is then computed inside those kernels, or stored: by the first of them if that meets every
// element anyway, or else by a new kernel. These choices affect only speed; a kernel in index notation is right
// whichever ops it holds.
#include "passes/fusion/FusionPlanner.h"

#include "dialects/plan/Plan.h"
#include "passes/fusion/Indexing.h"
#include "passes/fusion/ValueFacts.h"

#include <deque>

using namespace mlir;

namespace tj {
namespace {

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

struct Kernel {
  Operation *anchor;
  int position;
  Shape shape;
  /// The indices over `shape`, and those among them that tasks can share out. A reduction that is broadcast back over
  /// its row takes the row's indices off the grid, and fixes it.
  IndexSet domain = {}, grid = {};
  bool gridIsFixed = false;
  bool hasContraction = false;
  /// Of an attention that may yet take in the product of queries and keys: its last two indices.
  Index scoresAt = {};
  DType scoresType = DType::F32;
  /// Its one result is that of a solitary op.
  bool isSolitary = false;
  int numReductions = 0, cost = 0;
  /// The kernel must run before these positions.
  int firstReader = INT_MAX, expires = INT_MAX;
  llvm::SetVector<Operation *> ops = {};
  std::vector<Value> results = {};
  StringRef whyStored = "";
  Kernel *mergedInto = nullptr;
};

/// A kernel's need for one element of a value.
struct Access {
  Kernel *kernel;
  Index index;
  /// The loops around the need. The value would be computed again for each step of those that `index` lacks.
  IndexSet scope;
  int enclosingReductions = 0;
  bool inChunkedReduction = false;
  /// That reduction walks down columns, which suits loads far better than stores.
  bool walksColumns = false;
  /// The consumer addresses memory itself, so only views can come between.
  bool needsMemory = false;
  /// It is for a part of a concatenation, so the index is often out of range.
  bool isInPart = false;
  /// It is for the logits of an attention, which are computed row by row and never stored.
  bool isInLogits = false;

  Access at(Index other) const {
    Access moved = *this;
    moved.index = std::move(other);
    return moved;
  }
};

bool isLinear(const Size &size) {
  return llvm::all_of(IndexSet::in(size), [&](int index) { return size.coefficientOf(plan::loopSymbol(index)); });
}

/// Each reshape between transposes multiplies the length of an index.
bool isTangled(const Access &access) {
  constexpr int kMostTerms = 256;
  int terms = 0;
  for (const Size &place : access.index)
    place.forEachSymbol([&](Symbol symbol) { terms += symbol.kind == Symbol::Kind::Loop; });
  return terms > kMostTerms;
}

/// Null for yes, else the reason for no.
using Refusal = const char *;

class FusionPlanner {
public:
  FusionPlanner(ir::GraphOp graph, bool fusesOps, bool isForGpu) : facts(graph, isForGpu), fusesOps(fusesOps) {}
  std::vector<PlannedKernel> run();

private:
  void visit(Operation *op);
  std::vector<Access> takeAccesses(Value value);
  bool mergeSiblings(Kernel &earlier, Kernel &later);

  Refusal refuseInlining(Operation *op, ArrayRef<Access> accesses) const;
  Refusal refuseAt(Operation *op, const Access &access) const;
  Refusal refuseRowValue(Operation *reduction, const Access &access) const;
  Refusal refuseContraction(Operation *op, const Access &access) const;
  Refusal refuseInLogits(Operation *op, const Access &access) const;
  bool readsSeparateParts(ArrayRef<Access> accesses) const;
  bool isLargeMask(Operation *op, const Access &access) const;
  bool wouldKeepOperandsAlive(Operation *op, const Kernel &kernel) const;
  bool canStoreInPassing(Operation *op, ArrayRef<Access> accesses) const;
  void store(Operation *op, ArrayRef<Access> accesses, StringRef reason);

  void addToKernel(Operation *op, Access access);
  void addReduction(Operation *op, Access access);
  void addOwnLoops(Operation *op, const Access &access);
  void addConcat(Operation *op, Access access);
  void addUpdate(Operation *op, const Access &access);
  void addScatter(Operation *op, const Access &access);
  void need(Value value, Access access);
  void needStored(Value value, int position);
  void needStored(Value value, Kernel &kernel);

  double count(const IndexSet &indices) const;
  bool isStridedMatrix(Value value, bool inAnyBatch);
  void needLogits(Value logits, Kernel &kernel);
  bool readsOnlyWhatItWrites(Operation *update) const;

  GraphFacts facts;
  bool fusesOps;
  IndexSpace space;
  std::deque<Kernel> kernels;
  DenseMap<Value, std::vector<Access>> accessesOf;
  /// Sources that a kernel reads from memory. It must not also hold a copy, which would stand for all its uses.
  std::vector<std::pair<Kernel *, Operation *>> storedSources;
  /// For values that must be in memory: the first position that reads them there.
  DenseMap<Value, int> storedFor;
  /// Of the first contraction after the op that is being visited.
  int nextProduct = INT_MAX;
};

double FusionPlanner::count(const IndexSet &indices) const {
  double product = 1;
  for (int index : indices)
    product *= facts.estimate(space.extents()[index]);
  return product;
}

void FusionPlanner::needStored(Value value, int position) {
  int &first = storedFor.try_emplace(value, position).first->second;
  first = std::min(first, position);
}

void FusionPlanner::needStored(Value value, Kernel &kernel) {
  needStored(value, kernel.position);
  if (Operation *op = value.getDefiningOp(); ir::kindOf(op) == OpKind::Source)
    storedSources.emplace_back(&kernel, op);
}

void FusionPlanner::need(Value value, Access access) {
  Operation *op = value.getDefiningOp();
  bool isSource = ir::kindOf(op) == OpKind::Source && !isa<ir::EmptyOp>(op);
  if (isSource && access.needsMemory)
    storedSources.emplace_back(access.kernel, op);
  if (isSource && !access.needsMemory)
    access.kernel->ops.insert(op);
  else
    accessesOf[value].push_back(std::move(access));
}

bool FusionPlanner::mergeSiblings(Kernel &earlier, Kernel &later) {
  auto isPlain = [](const Kernel &kernel) { return !kernel.isSolitary && !kernel.hasContraction; };
  if (!isPlain(earlier) || !isPlain(later) || earlier.shape != later.shape ||
      earlier.anchor->getBlock() != later.anchor->getBlock() ||
      std::min(earlier.firstReader, earlier.expires) <= later.position ||
      (earlier.gridIsFixed && later.gridIsFixed && earlier.grid != later.grid) ||
      earlier.cost + later.cost > kMaxKernelCost || earlier.numReductions + later.numReductions > kMaxReductions ||
      earlier.results.size() + later.results.size() > kMaxResults)
    return false;
  later.grid = later.grid & earlier.grid;
  later.gridIsFixed |= earlier.gridIsFixed;
  later.numReductions += earlier.numReductions;
  later.cost += earlier.cost;
  later.firstReader = std::min(later.firstReader, earlier.firstReader);
  later.expires = std::min(later.expires, earlier.expires);
  later.ops.insert_range(earlier.ops);
  llvm::append_range(later.results, earlier.results);
  earlier.mergedInto = &later;
  return true;
}

/// The distinct accesses, the earliest kernel's first. Kernels that read the value alike are merged on the way.
std::vector<Access> FusionPlanner::takeAccesses(Value value) {
  std::vector<Access> all = std::move(accessesOf[value]);
  accessesOf.erase(value);
  auto resolve = [](Access &access) {
    while (access.kernel->mergedInto)
      access.kernel = access.kernel->mergedInto;
  };
  auto sortByKernel = [&] {
    llvm::for_each(all, resolve);
    llvm::stable_sort(all, [](const Access &a, const Access &b) { return a.kernel->position < b.kernel->position; });
  };
  sortByKernel();
  for (std::size_t i = 1; fusesOps && i < all.size(); ++i) {
    Access &earlier = all[i - 1], &later = all[i];
    resolve(earlier);
    resolve(later);
    // Sharing a broadcast value saves nothing.
    if (earlier.kernel != later.kernel && IndexSet::in(later.index) == later.scope && earlier.scope == later.scope)
      mergeSiblings(*earlier.kernel, *later.kernel);
  }
  sortByKernel();

  std::vector<Access> distinct;
  for (Access &access : all) {
    auto same = distinct.rbegin();
    while (same != distinct.rend() && same->kernel == access.kernel && same->index != access.index)
      ++same;
    if (same == distinct.rend() || same->kernel != access.kernel) {
      distinct.push_back(std::move(access));
      continue;
    }
    same->scope |= access.scope;
    same->enclosingReductions = std::max(same->enclosingReductions, access.enclosingReductions);
    same->inChunkedReduction |= access.inChunkedReduction;
    same->walksColumns |= access.walksColumns;
    same->needsMemory |= access.needsMemory;
    same->isInPart |= access.isInPart;
    same->isInLogits |= access.isInLogits;
  }
  return distinct;
}

/// For a value that follows from `reduction`: it must be computed once for each element.
Refusal FusionPlanner::refuseRowValue(Operation *reduction, const Access &access) const {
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

Refusal FusionPlanner::refuseContraction(Operation *op, const Access &access) const {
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
Refusal FusionPlanner::refuseInLogits(Operation *op, const Access &access) const {
  const Index &corner = access.kernel->scoresAt;
  const bool isScores = isa<ir::MatmulOp>(op) && isContraction(op) && !hasPackedOperand(op) && !corner.empty() &&
                        ArrayRef(access.index).take_back(2) == ArrayRef(corner) &&
                        !IndexSet::in(ArrayRef(access.index).drop_back(2)).intersects(IndexSet::in(corner)) &&
                        ir::dtypeOf(op->getResult(0)) == access.kernel->scoresType;
  return isScores ? nullptr : "the logits of an attention hold only one product, of its queries and keys";
}

/// Storing it would make the memory of an attention grow with the square of the length.
bool FusionPlanner::isLargeMask(Operation *op, const Access &access) const {
  const Size size = elementCount(ir::shapeOf(op->getResult(0)));
  return access.isInLogits && facts.of(op->getResult(0)).cost <= kCheapInLogits &&
         IndexSet::in(access.index).size() > 1 && (!size.isConstant() || size.constant() > kSmallMask);
}

/// As the gradient of a weight would, if it waited for the optimizer.
bool FusionPlanner::wouldKeepOperandsAlive(Operation *op, const Kernel &kernel) const {
  constexpr double kShrinkage = 4, kLarge = 1 << 17;
  if (!isContraction(op) && ir::kindOf(op) != OpKind::Reduce)
    return false;
  auto sizeOf = [&](Value value) { return facts.estimate(elementCount(ir::shapeOf(value))); };
  double operands = 0;
  for (Value operand : op->getOperands()) {
    while (ir::kindOf(operand.getDefiningOp()) == OpKind::View)
      operand = operand.getDefiningOp()->getOperand(0);
    operands += isa_and_nonnull<ir::InputOp, ir::WeightOp>(operand.getDefiningOp()) ? 0 : sizeOf(operand);
  }
  return operands > kLarge && operands > kShrinkage * sizeOf(op->getResult(0)) && kernel.position > nextProduct;
}

Refusal FusionPlanner::refuseAt(Operation *op, const Access &access) const {
  const Kernel &kernel = *access.kernel;
  ValueFacts value = facts.of(op->getResult(0));
  if (access.needsMemory)
    return "a matmul or a gather reads it from memory";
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
bool FusionPlanner::readsSeparateParts(ArrayRef<Access> accesses) const {
  constexpr std::size_t kMostParts = 4;
  if (accesses.size() > kMostParts || accesses.front().kernel != accesses.back().kernel)
    return false;
  for (auto [number, one] : llvm::enumerate(accesses))
    for (const Access &other : accesses.take_front(number))
      if (!space.liesBefore(one.index, other.index) && !space.liesBefore(other.index, one.index))
        return false;
  return true;
}

Refusal FusionPlanner::refuseInlining(Operation *op, ArrayRef<Access> accesses) const {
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

/// True if the first kernel that needs the value can compute it and store it for the others.
bool FusionPlanner::canStoreInPassing(Operation *op, ArrayRef<Access> accesses) const {
  if (!fusesOps || accesses.empty() || (accesses.size() > 1 && accesses[1].kernel == accesses[0].kernel) ||
      ir::kindOf(op) == OpKind::Source || isSolitary(op))
    return false;
  const Access &access = accesses.front();
  const Kernel &kernel = *access.kernel;
  Value value = op->getResult(0);
  IndexSet used = IndexSet::in(access.index);
  bool isOncePerElement = used == access.scope && used.includes(kernel.grid) && access.enclosingReductions <= 1;
  return !kernel.isSolitary && !access.walksColumns && !access.isInPart && !access.isInLogits &&
         kernel.results.size() < kMaxResults && storedFor.lookup_or(value, INT_MAX) > kernel.position &&
         (isOncePerElement || (facts.of(value).reduction && !access.inChunkedReduction)) &&
         (used == kernel.domain || !kernel.hasContraction) && space.covers(access.index, ir::shapeOf(value)) &&
         !refuseAt(op, access);
}

void FusionPlanner::store(Operation *op, ArrayRef<Access> accesses, StringRef reason) {
  Value value = op->getResult(0);
  std::optional<Access> own;
  bool isInPassing = canStoreInPassing(op, accesses);
  if (isInPassing) {
    own = accesses.consume_front();
  } else {
    const Shape &shape = ir::shapeOf(isUpdate(op) ? op->getOperands().back() : belowReshapes(value));
    Index index = space.spanning(shape);
    IndexSet domain = IndexSet::in(index);
    own = Access{&kernels.emplace_back(Kernel{.anchor = op,
                                              .position = facts.positionOf(op),
                                              .shape = shape,
                                              .domain = domain,
                                              .grid = domain,
                                              .isSolitary = isSolitary(op),
                                              .whyStored = accesses.empty() ? "" : reason}),
                 index, domain};
  }
  Kernel &kernel = *own->kernel;
  kernel.results.push_back(value);
  kernel.firstReader = std::min({kernel.firstReader, storedFor.lookup_or(value, INT_MAX),
                                 accesses.empty() ? INT_MAX : accesses.front().kernel->position});
  if (isInPassing || !isa<ir::ReshapeOp>(op))
    return addToKernel(op, *own);
  for (; value != belowReshapes(value); value = value.getDefiningOp()->getOperand(0))
    kernel.ops.insert(value.getDefiningOp());
  need(value, *own);
}

void FusionPlanner::addReduction(Operation *op, Access access) {
  Kernel &kernel = *access.kernel;
  bool isChunked = facts.shapeOfReduction(op).wantsChunks();
  ++kernel.numReductions;
  kernel.gridIsFixed |= isChunked;
  access.index = space.operandOfReduce(op, access.index);
  access.scope |= IndexSet::in(access.index);
  ++access.enclosingReductions;
  access.inChunkedReduction |= isChunked;
  access.walksColumns |= isChunked && facts.shapeOfReduction(op).inner > 1;
  need(op->getOperand(0), std::move(access));
}

bool FusionPlanner::isStridedMatrix(Value value, bool inAnyBatch) {
  Index index = space.spanning(ir::shapeOf(value));
  auto [root, place] = space.belowViews(value, index);
  const Size address = addressOf(place, stridesOf(root));
  if (!inAnyBatch)
    return isLinear(address);
  return llvm::all_of(IndexSet::in(ArrayRef(index).take_back(2)), [&](int inMatrix) {
    std::optional<Size> stride = address.coefficientOf(plan::loopSymbol(inMatrix));
    return stride && IndexSet::in(*stride).empty();
  });
}

void FusionPlanner::needLogits(Value logits, Kernel &kernel) {
  const Shape &shape = ir::shapeOf(logits);
  // The keys get an index of their own, so that no need of the epilogue is taken for one of these.
  Index index = space.spanning(ArrayRef(shape).drop_back());
  index.push_back(plan::loopIndex(space.addIndex(shape.back())));
  kernel.scoresAt = ArrayRef(index).take_back(2);
  kernel.scoresType = ir::dtypeOf(logits);
  need(logits, {.kernel = &kernel, .index = index, .scope = IndexSet::in(index), .isInLogits = true});
}

void FusionPlanner::addOwnLoops(Operation *op, const Access &access) {
  Kernel &kernel = *access.kernel;
  kernel.scoresAt.clear();
  kernel.hasContraction |= isContraction(op);
  kernel.numReductions += !isContraction(op);
  kernel.gridIsFixed = true;
  for (OpOperand &operand : op->getOpOperands()) {
    const bool isFirst = operand.getOperandNumber() == 0;
    if (isFirst && isa<ir::AttendOp>(op)) {
      needLogits(operand.get(), kernel);
      continue;
    }
    // Each element of an image is read many times, so its channels had better lie side by side.
    const bool isImage = (isFirst && isa<ir::ConvOp, ir::WinogradConvOp>(op)) || isa<ir::ConvGradientOp>(op);
    if (isImage || (isContraction(op) && (isFirst || !hasPackedOperand(op)) &&
                    !isStridedMatrix(operand.get(), access.isInLogits || isa<ir::AttendOp>(op)))) {
      needStored(operand.get(), kernel);
      continue;
    }
    Index index = space.spanning(ir::shapeOf(operand.get()));
    need(operand.get(), {.kernel = &kernel, .index = index, .scope = {}, .needsMemory = true});
  }
}

void FusionPlanner::addConcat(Operation *op, Access access) {
  const std::int64_t axis = ir::attrsOf(op).axes[0];
  Size place = access.index[axis];
  access.isInPart = true;
  for (Value part : op->getOperands()) {
    const Size &extent = ir::shapeOf(part)[axis];
    access.index[axis] = extent == 1 ? 0 : place;
    need(part, access);
    place = place - extent;
  }
}

/// True unless the update's new values come from other elements of the tensor that it changes, as in x[1:] = x[:-1].
bool FusionPlanner::readsOnlyWhatItWrites(Operation *update) const {
  llvm::SetVector<Value> reached;
  reached.insert(update->getOperand(1));
  for (std::size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (facts.of(reached[i]).expires != facts.positionOf(update))
      continue;
    if (ir::isPointwise(op))
      reached.insert_range(op->getOperands());
    else if (!isa<ir::SliceOp>(op) || op->getOperand(0) != update->getOperand(0) ||
             ir::attrsOf(op) != ir::attrsOf(update))
      return false;
  }
  return true;
}

void FusionPlanner::addUpdate(Operation *op, const Access &access) {
  needStored(op->getOperand(0), *access.kernel);
  if (ir::kindOf(op) == OpKind::Scatter)
    return addScatter(op, access);
  // A temporary of the slice's size is cheaper than a copy of the whole.
  if (readsOnlyWhatItWrites(op))
    need(op->getOperand(1), access);
  else
    needStored(op->getOperand(1), access.kernel->position);
}

void FusionPlanner::addScatter(Operation *op, const Access &access) {
  for (Value operand : op->getOperands().drop_front()) {
    // What is read from the tensor that changes must be read before any of it does.
    if (facts.of(operand).expires == facts.positionOf(op))
      needStored(operand, access.kernel->position);
    else
      need(operand, access.at(ArrayRef(access.index).take_front(ir::shapeOf(operand).size())));
  }
}

void FusionPlanner::addToKernel(Operation *op, Access access) {
  Kernel &kernel = *access.kernel;
  ValueFacts value = facts.of(op->getResult(0));
  kernel.ops.insert(op);
  kernel.cost += infoOf(cast<ir::Primitive>(op).getPrimitive()).cost;
  if (value.expires >= kernel.position)
    kernel.expires = std::min(kernel.expires, value.expires);
  if (ir::kindOf(op) == OpKind::View)
    return need(op->getOperand(0), access.at(space.operandOfView(op, access.index)));

  IndexSet used = IndexSet::in(access.index);
  if (used != access.scope || !used.includes(kernel.grid)) {
    if (value.reduction) {
      kernel.grid = kernel.grid & used;
      kernel.gridIsFixed = true;
    }
    if (used.empty() || used == kernel.grid) {
      access.scope = used;
      access.enclosingReductions = 0;
    }
  }
  if (ir::kindOf(op) == OpKind::Reduce)
    return addReduction(op, std::move(access));
  if (hasOwnLoops(op))
    return addOwnLoops(op, access);
  if (isUpdate(op))
    return addUpdate(op, access);
  if (isa<ir::ConcatOp>(op))
    return addConcat(op, std::move(access));

  OperandRange operands = op->getOperands();
  if (ir::kindOf(op) == OpKind::Routine) {
    for (Value operand : operands)
      needStored(operand, kernel.position);
    return;
  }
  if (ir::kindOf(op) == OpKind::Scan) {
    kernel.grid = kernel.grid - IndexSet::in(access.index[ir::attrsOf(op).axes[0]]);
    kernel.gridIsFixed = true;
  }
  if (isa<ir::GatherOp>(op)) {
    Value source = operands.front();
    need(source, {.kernel = &kernel, .index = space.spanning(ir::shapeOf(source)), .scope = {}, .needsMemory = true});
    operands = operands.drop_front();
    access.index.resize(ir::shapeOf(operands.front()).size());
  }
  for (Value operand : operands)
    need(operand, access);
}

void FusionPlanner::visit(Operation *op) {
  if (ir::kindOf(op) >= OpKind::Effect || isa<ir::EmptyOp>(op)) {
    for (Value result : op->getResults())
      takeAccesses(result); // Siblings can share an input too.
    for (Value operand : isa<ir::FusionOp>(op) ? ir::valuesReadBy(op) : SmallVector<Value>(op->getOperands()))
      needStored(operand, facts.positionOf(op));
    return;
  }
  Value value = op->getResult(0);
  std::vector<Access> accesses = takeAccesses(value);
  if (storedFor.contains(value))
    return store(op, accesses, "it is needed in memory");
  if (accesses.empty())
    return;
  if (Refusal refusal = refuseInlining(op, accesses))
    return store(op, accesses, refusal);
  for (const Access &access : accesses)
    addToKernel(op, access);
}

std::vector<PlannedKernel> FusionPlanner::run() {
  for (Operation *op : llvm::reverse(facts.ops())) {
    visit(op);
    if (isContraction(op))
      nextProduct = facts.positionOf(op);
  }
  for (auto [kernel, op] : storedSources) {
    while (kernel->mergedInto)
      kernel = kernel->mergedInto;
    kernel->ops.remove(op);
  }
  std::vector<PlannedKernel> planned;
  for (Kernel &kernel : llvm::reverse(kernels)) {
    if (kernel.mergedInto)
      continue;
    PlannedKernel &plan = planned.emplace_back(
        PlannedKernel{{kernel.ops.begin(), kernel.ops.end()}, std::move(kernel.results), kernel.whyStored});
    auto precedes = [&](Operation *a, Operation *b) { return facts.positionOf(a) < facts.positionOf(b); };
    llvm::sort(plan.ops, precedes);
    llvm::sort(plan.results, [&](Value a, Value b) { return precedes(b.getDefiningOp(), a.getDefiningOp()); });
  }
  return planned;
}

} // namespace

std::vector<PlannedKernel> planFusion(ir::GraphOp graph, bool fusesOps, bool isForGpu) {
  return FusionPlanner(graph, fusesOps, isForGpu).run();
}

} // namespace tj
