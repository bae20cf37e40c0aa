// One walk from the last op to the first. When it reaches an op, it knows each kernel that needs the result, and at
// which index. The op is then computed inside those kernels, or stored: by the first of them if that meets every
// element anyway, or else by a new kernel. `FusionRules` makes these choices. They affect only speed; a kernel in index
// notation is right whichever ops it holds.
#include "passes/fusion/FusionPlanner.h"

#include "dialects/plan/Plan.h"
#include "passes/fusion/FusionRules.h"
#include "passes/fusion/OpClasses.h"

#include <deque>

using namespace mlir;

namespace tj {
namespace {

using fusion::Access;
using fusion::FusionRules;
using fusion::Kernel;
using fusion::Refusal;

class FusionPlanner {
public:
  FusionPlanner(ir::GraphOp graph, bool fusesOps, bool isForGpu)
      : facts(graph, isForGpu), rules(facts, space, fusesOps) {}
  std::vector<PlannedKernel> run();

private:
  void visit(Operation *op);
  std::vector<Access> takeAccesses(Value value);
  void mergeSiblings(Kernel &earlier, Kernel &later);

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

  bool isStridedMatrix(Value value, bool inAnyBatch);
  void needLogits(Value logits, Kernel &kernel);
  bool readsOnlyWhatItWrites(Operation *update) const;

  GraphFacts facts;
  IndexSpace space;
  FusionRules rules;
  std::deque<Kernel> kernels;
  DenseMap<Value, std::vector<Access>> accessesOf;
  /// For values that must be in memory: the first position that reads them there.
  DenseMap<Value, int> storedFor;
};

void FusionPlanner::needStored(Value value, int position) {
  int &first = storedFor.try_emplace(value, position).first->second;
  first = std::min(first, position);
}

void FusionPlanner::needStored(Value value, Kernel &kernel) {
  needStored(value, kernel.position);
  kernel.loaded.insert(value);
}

void FusionPlanner::need(Value value, Access access) {
  Operation *op = value.getDefiningOp();
  bool isSource = ir::kindOf(op) == OpKind::Source && !isa<ir::EmptyOp>(op);
  if (access.needsMemory)
    access.kernel->loaded.insert(value);
  if (isSource && !access.needsMemory)
    access.kernel->ops.insert(op);
  else
    accessesOf[value].push_back(std::move(access));
}

void FusionPlanner::mergeSiblings(Kernel &earlier, Kernel &later) {
  if (!rules.canMerge(earlier, later))
    return;
  later.grid = later.grid & earlier.grid;
  later.gridIsFixed |= earlier.gridIsFixed;
  later.numReductions += earlier.numReductions;
  later.cost += earlier.cost;
  later.firstReader = std::min(later.firstReader, earlier.firstReader);
  later.expires = std::min(later.expires, earlier.expires);
  later.ops.insert_range(earlier.ops);
  later.loaded.insert_range(earlier.loaded);
  llvm::append_range(later.results, earlier.results);
  earlier.mergedInto = &later;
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
  for (std::size_t i = 1; i < all.size(); ++i) {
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

void FusionPlanner::store(Operation *op, ArrayRef<Access> accesses, StringRef reason) {
  Value value = op->getResult(0);
  std::optional<Access> own;
  bool isInPassing = rules.canStoreInPassing(op, accesses, storedFor.lookup_or(value, INT_MAX));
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
  if (Refusal refusal = rules.refuseInlining(op, accesses))
    return store(op, accesses, refusal);
  for (const Access &access : accesses)
    addToKernel(op, access);
}

std::vector<PlannedKernel> FusionPlanner::run() {
  for (Operation *op : llvm::reverse(facts.ops())) {
    visit(op);
    if (isContraction(op))
      rules.nextProduct = facts.positionOf(op);
  }
  std::vector<PlannedKernel> planned;
  for (Kernel &kernel : llvm::reverse(kernels)) {
    if (kernel.mergedInto)
      continue;
    // A copy of a constant would stand for all its uses, and one of those needs it in memory.
    kernel.ops.remove_if(
        [&](Operation *op) { return ir::kindOf(op) == OpKind::Source && kernel.loaded.contains(op->getResult(0)); });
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
