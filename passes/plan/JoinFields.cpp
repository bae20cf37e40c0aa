// Each part of a narrow last axis has a kernel of its own, be it from `stack([x, y, z], -1)` or from `out[:, 0] = x`.
// All of them pass over the whole result, and none can store vectors. So neighbouring kernels that together fill
// records of a few fields become one, which computes every field and then selects by the place in the record.
#include "passes/Passes.h"
#include "passes/plan/KernelBody.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace tj {
namespace {

constexpr std::int64_t kMostFields = 8;
/// As for a fusion.
constexpr std::int64_t kMostCost = 600;

/// A map that writes `width` neighbouring fields of records with `fields` in all, and does not read those records.
struct Part {
  plan::ComputeOp kernel;
  plan::StoreOp store;
  /// The kernel's indices, less one over the fields.
  std::vector<Size> extents;
  std::int64_t width = 1, fields = 0, cost = 0;
  /// Of the first field that it writes.
  Size address = 0;

  Value bufferOf(Operation *access) const {
    return plan::ComputeOp(kernel).getBuffers()[access->getAttrOfType<IntegerAttr>("buffer").getInt()];
  }
  Value target() const { return bufferOf(store); }
  Size atField(const Size &size, std::int64_t field) const {
    const Symbol overFields = plan::loopSymbol(static_cast<int>(extents.size()));
    return size.substitute([&](Symbol symbol) { return symbol == overFields ? Size(field) : Size(symbol); });
  }
};

std::optional<Part> partOf(plan::ComputeOp kernel) {
  const KernelBody body(*kernel.getBody());
  Part part{kernel, dyn_cast<plan::StoreOp>(body.effects().front()), body.extents()};
  if (!part.store || !KernelBody::isPlainAccess(part.store) || part.extents.empty() ||
      isComplex(ir::dtypeOf(part.store.getValue())))
    return std::nullopt;
  for (Operation &op : body.block()) {
    const bool readsOthers = isa<plan::LoadOp>(op) && part.bufferOf(&op) != part.target();
    if (&op != part.store && !readsOthers && !ir::primitiveOf(&op) &&
        !isa<plan::IndexOp, plan::IndexValueOp, plan::NonNegativeOp>(op))
      return std::nullopt;
    part.cost += costOf(&op);
  }
  auto lastStride = [&] { return body.strideOf(part.store, static_cast<int>(part.extents.size()) - 1).value_or(0); };
  if (lastStride() == 1 && part.extents.size() > 1 && part.extents.back().isConstant()) {
    part.width = part.extents.back().constant();
    part.extents.pop_back();
  }
  part.fields = lastStride().isConstant() ? lastStride().constant() : 0;
  part.address = part.atField(part.store.getAddress(), 0);
  const bool isNarrow = 0 < part.width && part.width < part.fields && part.fields <= kMostFields;
  return isNarrow && body.grid().size() == std::ssize(body.extents()) ? std::optional(part) : std::nullopt;
}

/// The place of each part's first field, if together they fill the records.
std::optional<SmallVector<std::int64_t>> placesOf(ArrayRef<Part> parts) {
  const Part &first = parts.front();
  SmallVector<std::int64_t> places;
  std::int64_t cost = 0;
  for (const Part &part : parts) {
    const Size apart = part.address - first.address;
    if (part.target() != first.target() || part.extents != first.extents || !apart.isConstant())
      return std::nullopt;
    places.push_back(apart.constant());
    cost += part.cost * part.width;
  }
  const std::int64_t lowest = *llvm::min_element(places);
  std::uint64_t filled = 0;
  for (auto [place, part] : llvm::zip_equal(places, parts)) {
    place -= lowest;
    filled |= place < first.fields ? llvm::maskTrailingOnes<std::uint64_t>(part.width) << place : 0;
  }
  const bool isFull = filled == llvm::maskTrailingOnes<std::uint64_t>(first.fields);
  return isFull && cost <= kMostCost ? std::optional(places) : std::nullopt;
}

class FieldJoiner {
public:
  explicit FieldJoiner(MLIRContext *context) : builder(context) { builder.setInsertionPointToEnd(body.get()); }
  void join(ArrayRef<Part> parts, ArrayRef<std::int64_t> places);

private:
  Value addField(const Part &part, std::int64_t field);
  std::int64_t numberOf(Value buffer);

  std::unique_ptr<Block> body = std::make_unique<Block>();
  OpBuilder builder;
  llvm::SetVector<Value> buffers;
  /// By buffer and address.
  DenseMap<std::pair<Value, Attribute>, Value> loads;
};

std::int64_t FieldJoiner::numberOf(Value buffer) {
  buffers.insert(buffer);
  return llvm::find(buffers, buffer) - buffers.begin();
}

Value FieldJoiner::addField(const Part &part, std::int64_t field) {
  IRMapping copies;
  for (Operation &op : *part.store->getBlock()) {
    if (isa<plan::IndexOp>(op) || &op == part.store)
      continue;
    Operation *copy = builder.clone(op, copies);
    for (NamedAttribute attribute : op.getAttrs())
      if (auto size = dyn_cast<ir::SizeAttr>(attribute.getValue()))
        copy->setAttr(attribute.getName(), ir::SizeAttr::get(op.getContext(), part.atField(size.getValue(), field)));
    if (auto load = dyn_cast<plan::LoadOp>(copy)) {
      const Value buffer = part.bufferOf(&op);
      load.setBuffer(numberOf(buffer));
      if (!load.getCondition())
        copies.map(op.getResult(0), loads.try_emplace({buffer, load.getAddressAttr()}, load).first->second);
    }
  }
  return copies.lookup(part.store->getOperand(0));
}

void FieldJoiner::join(ArrayRef<Part> parts, ArrayRef<std::int64_t> places) {
  const Part &first = parts.front();
  const Location location = first.store->getLoc();
  SmallVector<Value> fields(first.fields);
  llvm::SetVector<StringRef> names;
  for (auto [part, place] : llvm::zip_equal(parts, places)) {
    for (std::int64_t field = 0; field < part.width; ++field)
      fields[place + field] = addField(part, field);
    names.insert_range(llvm::split(plan::ComputeOp(part.kernel).getLabel(), ", "));
  }

  std::vector<Size> extents = first.extents;
  extents.emplace_back(first.fields);
  const Index all = identityMap(extents.size());
  const Type boolean = ir::ValueType::get(builder.getContext(), TensorType{DType::Bool, {}});
  Value record = fields.front();
  for (std::int64_t field = 1; field < first.fields; ++field) {
    Value isReached = plan::NonNegativeOp::create(builder, location, boolean, all.back() - field);
    record = ir::createPrimitive(builder, location, Op::Select, {isReached, fields[field], record});
  }
  plan::StoreOp::create(builder, location, record, numberOf(first.target()),
                        first.address - places.front() + all.back(), all);
  reindex(*body, extents, all);

  OpBuilder at(parts.back().kernel);
  auto joined = plan::ComputeOp::create(at, first.kernel->getLoc(), buffers.getArrayRef(), llvm::join(names, ", "));
  joined.getBodyRegion().push_back(body.release());
  removeUnused(joined);
  for (const Part &part : parts)
    part.kernel->erase();
}

void joinIn(Block &block) {
  SmallVector<Part> run;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (isa<plan::AllocOp>(op))
      continue;
    const std::optional<Part> part = isa<plan::ComputeOp>(op) ? partOf(cast<plan::ComputeOp>(op)) : std::nullopt;
    if (!part) {
      run.clear();
      continue;
    }
    run.push_back(*part);
    std::size_t count = 0;
    std::int64_t width = 0;
    while (count < run.size() && width < part->fields)
      width += run.end()[-static_cast<std::ptrdiff_t>(++count)].width;
    const ArrayRef<Part> last = ArrayRef(run).take_back(count);
    if (const auto places = width == part->fields ? placesOf(last) : std::nullopt; places) {
      FieldJoiner(op.getContext()).join(last, *places);
      run.clear();
    }
  }
}

} // namespace

void joinFields(ModuleOp module, const PassOptions &) {
  llvm::SetVector<Block *> blocks;
  module.walk<WalkOrder::PreOrder>([&](plan::ComputeOp kernel) {
    blocks.insert(kernel->getBlock());
    return WalkResult::skip();
  });
  for (Block *block : blocks)
    joinIn(*block);
}

} // namespace tj
