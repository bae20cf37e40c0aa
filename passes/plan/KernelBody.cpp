#include "passes/plan/KernelBody.h"

#include "passes/fusion/Indexing.h"

using namespace mlir;

namespace tj {

IndexSet KernelBody::boundBy(Operation *op) {
  return llvm::TypeSwitch<Operation *, IndexSet>(op)
      .Case<plan::ReduceOp, plan::StageOp>([](auto loop) { return IndexSet::in(loop.getIndices()); })
      .Default([](Operation *) { return IndexSet(); });
}

IndexSet KernelBody::orderedBy(Operation *op) {
  return llvm::TypeSwitch<Operation *, IndexSet>(op)
      .Case([](plan::ScanOp scan) { return IndexSet::in(scan.getIndices()); })
      .Case([](plan::ReduceOp reduce) { return reduce.getPlaceAttr() ? boundBy(reduce) : IndexSet(); })
      .Case([](plan::StoreOp store) { return IndexSet::in(store.getOrdered().value_or(Index())); })
      .Default([](Operation *) { return IndexSet(); });
}

ValueRange KernelBody::gatheredBy(Operation *op) {
  return llvm::TypeSwitch<Operation *, ValueRange>(op)
      .Case([](plan::LoadOp load) { return load.getCondition() ? ValueRange() : load.getWith(); })
      .Case([](plan::StoreOp store) { return store.getGathered(); })
      .Default([](Operation *) { return ValueRange(); });
}

bool KernelBody::isPlainAccess(Operation *op) {
  auto store = dyn_cast<plan::StoreOp>(op);
  return (store ? !store.getCombiner() && orderedBy(op).empty() : isa<plan::LoadOp>(op) && op->getNumOperands() == 0) &&
         gatheredBy(op).empty();
}

std::optional<Size> KernelBody::addressIn(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Size>>(op)
      .Case<plan::LoadOp, plan::StoreOp, plan::AddressOp>([](auto access) { return access.getAddress(); })
      .Case([](plan::ReduceOp reduce) { return reduce.getPlace(); })
      .Case<plan::IndexValueOp, plan::NonNegativeOp>([](auto value) { return value.getValue(); })
      .Default([](Operation *) { return std::nullopt; });
}

void KernelBody::analyze(Operation *op) {
  IndexSet indices;
  int depth = 0;
  for (Value operand : op->getOperands()) {
    indices |= freeIn(operand);
    depth = std::max(depth, depthOf(operand.getDefiningOp()));
  }
  if (std::optional<Size> address = addressIn(op))
    indices |= IndexSet::in(*address);
  if (auto store = dyn_cast<plan::StoreOp>(op))
    indices |= IndexSet::in(store.getIndices());
  if (isa<plan::ScanOp>(op))
    indices |= orderedBy(op);
  if (auto recall = dyn_cast<plan::RecallOp>(op))
    indices |= boundBy(recall.getStage().getDefiningOp());

  IndexSet bound = boundBy(op);
  if (isa<plan::ContractOp>(op)) {
    const int m = rowIndex(), count = static_cast<int>(extentOf.size());
    const int column = op == contract.getOperation() ? m + 1 : m + 2;
    for (int index = 0; index < count; ++index)
      (index <= m || index == column ? indices : bound).insert(index);
  }
  for (int index : indices | bound)
    indices |= IndexSet::in(extentOf[index]);
  free[op] = indices - bound;
  depths[op] = depth + isa<plan::ReduceOp, plan::StageOp, plan::StoreOp>(op);
}

int KernelBody::rowIndex() const {
  plan::ContractOp product = contract;
  if (product.getOverPixels())
    return 1;
  return static_cast<int>(extentOf.size()) - (product.getWindows() || product.getSoftmax() ? 4 : 3);
}

KernelBody::KernelBody(Block &block) : ops(&block) {
  for (auto product : block.getOps<plan::ContractOp>())
    contract = product;
  for (Operation &op : block) {
    if (auto index = dyn_cast<plan::IndexOp>(op)) {
      if (index.getVector())
        vectorized.insert(static_cast<int>(extentOf.size()));
      gridIndices.insert(static_cast<int>(extentOf.size()));
      extentOf.push_back(index.getExtent());
      free[&op] = {};
      continue;
    }
    analyze(&op);
    if (isa<plan::StoreOp, plan::CallOp>(op))
      effectOps.push_back(&op);
  }
  // A scan's loop may have no other index, even if a reduction must then be repeated.
  const bool scans = !block.getOps<plan::ScanOp>().empty();
  for (Operation &op : block) {
    if (isa<plan::StoreOp>(op) || (isa<plan::ReduceOp>(op) && !scans))
      gridIndices = gridIndices & freeIn(&op);
    if (isa<plan::StageOp>(op) && !freeIn(&op).empty())
      gridIndices = gridIndices - boundBy(&op);
    gridIndices = gridIndices - orderedBy(&op);
  }
  // Stores over the same indices share a loop. A store in place then cannot overtake a load for another.
  for (Operation *store : effectOps)
    for (Operation *other : effectOps)
      if (freeIn(store) == freeIn(other))
        depths[store] = std::max(depthOf(store), depthOf(other));
}

std::optional<Size> KernelBody::strideOf(Operation *op, int index) const {
  for (Value gathered : gatheredBy(op))
    if (freeIn(gathered).contains(index))
      return std::nullopt;
  return addressIn(op).value_or(0).coefficientOf(plan::loopSymbol(index));
}

int costOf(Operation *op) {
  if (std::optional<Op> primitive = ir::primitiveOf(op))
    return infoOf(*primitive).cost;
  if (isa<plan::ReduceOp>(op) && KernelBody::addressIn(op))
    return 4;
  return isa<plan::CheckIndexOp, plan::ScanOp>(op) ? 6 : !isa<plan::IndexOp>(op);
}

Size upperBoundOf(const Size &extent) {
  if (IndexSet::in(extent).empty())
    return extent;
  // The extent of a chunk is the minimum of the chunk's length and of what is left.
  const Factor &factor = extent.terms().front().factors.front();
  if (factor.kind == Factor::Kind::Min && factor.rhs.isConstant() && extent == min(factor.lhs, factor.rhs))
    return factor.rhs;
  return atFirstStep(extent);
}

void mapSizes(Block &block, function_ref<Size(Operation *, const Size &)> map) {
  for (Operation &op : block)
    for (NamedAttribute attribute : op.getAttrs())
      if (auto size = dyn_cast<ir::SizeAttr>(attribute.getValue()); size && attribute.getName() != "symbol")
        if (Size mapped = map(&op, size.getValue()); mapped != size.getValue())
          op.setAttr(attribute.getName(), ir::SizeAttr::get(op.getContext(), mapped));
}

std::vector<Size> identityMap(std::size_t count) {
  std::vector<Size> indices;
  indices.reserve(count);
  for (std::size_t index = 0; index < count; ++index)
    indices.push_back(plan::loopIndex(static_cast<int>(index)));
  return indices;
}

void reindex(Block &block, ArrayRef<Size> extents, ArrayRef<Size> replacements) {
  for (auto index : llvm::make_early_inc_range(block.getOps<plan::IndexOp>()))
    index.erase();
  mapSizes(block, [&](Operation *, const Size &size) {
    return simplifyWithin(size.substitute([&](Symbol symbol) {
      return symbol.kind == Symbol::Kind::Loop ? replacements[symbol.index] : Size(symbol);
    }),
                          extents);
  });
  for (Operation &op : block)
    for (NamedAttribute attribute : op.getAttrs())
      if (auto indices = dyn_cast<ir::SizesAttr>(attribute.getValue())) {
        IndexSet replaced;
        for (int index : IndexSet::in(indices.getValue()))
          replaced |= IndexSet::in(replacements[index]);
        op.setAttr(attribute.getName(), ir::SizesAttr::get(op.getContext(), replaced.symbols()));
      }
  OpBuilder builder(&block.front());
  for (auto [index, extent] : llvm::enumerate(extents))
    plan::IndexOp::create(builder, UnknownLoc::get(builder.getContext()), plan::loopIndex(static_cast<int>(index)),
                          extent, /*vector=*/false);
}

void removeUnused(plan::ComputeOp compute) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*compute.getBody())))
    if (op.getNumResults() && op.use_empty())
      op.erase();
  llvm::SetVector<Value> buffers;
  for (Operation &op : *compute.getBody())
    if (auto number = op.getAttrOfType<IntegerAttr>("buffer")) {
      Value buffer = compute.getBuffers()[number.getInt()];
      buffers.insert(buffer);
      op.setAttr("buffer", IntegerAttr::get(number.getType(), llvm::find(buffers, buffer) - buffers.begin()));
    }
  compute.getBuffersMutable().assign(buffers.getArrayRef());
}

} // namespace tj
