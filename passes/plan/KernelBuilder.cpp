#include "passes/plan/KernelBuilder.h"

#include "ops/Error.h"
#include "passes/plan/KernelBody.h"

using namespace mlir;

namespace tj {

bool KernelBuilder::IndexOrder::operator()(const Index &a, const Index &b) const {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(), Size::order) < 0;
}

KernelBuilder::KernelBuilder(ValueRange values, Block *fused, PlacementOf placementOf)
    : fused(fused), placementOf(placementOf), location(values.front().getLoc()), builder(location.getContext()) {
  builder.setInsertionPointToEnd(body.get());
  Operation *first = values.front().getParentBlock() == fused ? values.front().getDefiningOp() : nullptr;
  Value anchor = isUpdate(first) ? first->getOperands().back() : belowFusedReshapes(values.front());
  Index domain = space.spanning(ir::shapeOf(anchor));
  domainIndices = IndexSet::in(domain);

  Result &result = results.emplace_back(Result{element(anchor, domain), domain, domainIndices});
  if (isa_and_nonnull<ir::UpdateSliceOp>(first))
    result.index = indexInWindow(first, domain);
  if (isa_and_nonnull<ir::ReshapeOp>(first))
    result.index = space.operandOfReshape(ir::shapeOf(values.front()), ir::shapeOf(anchor), domain);
  if (ir::kindOf(first) == OpKind::Scatter) {
    result.scatter = first;
    result.index = checkedPlace(first, domain, result.checks);
  }
  for (Value other : values.drop_front())
    addResult(other, ir::shapeOf(anchor), domain);
}

void KernelBuilder::addResult(Value result, const Shape &shape, const Index &domain) {
  for (const auto &[index, value] : elements[{result, Value()}])
    if (space.covers(index, ir::shapeOf(result))) {
      results.push_back({value, index, IndexSet::in(index)});
      return;
    }
  Value source = belowFusedReshapes(result);
  if (ir::shapeOf(source) != shape)
    throw Error(ErrorKind::Value, "a fusion's result " + ir::typeOf(result).str() + " does not fit its loops");
  Value value = element(source, domain);
  results.push_back({value, space.operandOfReshape(ir::shapeOf(result), shape, domain), domainIndices});
}

Value KernelBuilder::belowFusedReshapes(Value value) const {
  return value.getParentBlock() == fused ? belowReshapes(value) : value;
}

Type KernelBuilder::elementType(DType dtype) { return ir::ValueType::get(builder.getContext(), TensorType{dtype, {}}); }

Value KernelBuilder::cast(mlir::Location where, Value value, DType dtype) {
  return ir::dtypeOf(value) == dtype ? value
                                     : ir::createPrimitive(builder, where, Op::Cast, value, {.type = {dtype, {}}});
}

std::int64_t KernelBuilder::numberOf(Value buffer) {
  if (!llvm::is_contained(buffers, buffer))
    buffers.push_back(buffer);
  return llvm::find(buffers, buffer) - buffers.begin();
}

Value KernelBuilder::element(Value value, const Index &index) {
  bool isFused = value.getParentBlock() == fused;
  // A constant is the same everywhere.
  const bool isConstant = isFused && ir::constantOf(value);
  const Index key = isConstant ? Index() : index;
  const std::pair owner(value, isConstant ? Value() : inRange);
  if (auto known = elements[owner].find(key); known != elements[owner].end())
    return known->second;
  Value result = isFused ? compute(value.getDefiningOp(), index) : load(value, index);
  elements[owner].emplace(key, result);
  return result;
}

Value KernelBuilder::load(Value value, const Index &index) {
  Placement placement = placementOf(value);
  Size address = addressOf(index, placement.strides);
  return plan::LoadOp::create(builder, location, elementType(ir::dtypeOf(value)), numberOf(placement.buffer), address,
                              inRange ? ValueRange(inRange) : ValueRange());
}

Value KernelBuilder::nonNegative(const Size &size) {
  Value &test = tests[{size}];
  if (!test)
    test = plan::NonNegativeOp::create(builder, location, elementType(DType::Bool), size);
  return test;
}

void KernelBuilder::requireNonNegative(const Size &size) {
  if (size.isKnownNonNegative())
    return;
  Value test = nonNegative(size);
  inRange = inRange ? ir::createPrimitive(builder, location, Op::And, {inRange, test}) : test;
}

Value KernelBuilder::concat(Operation *op, const Index &index) {
  const std::int64_t axis = ir::attrsOf(op).axes[0];
  const Value outer = inRange;
  Index inPart = index;
  Size place = index[axis];
  auto holds = [&](const Size &size) { return isNeverNegative(size, space.extents()); };
  Value result;
  for (auto [number, part] : llvm::enumerate(op->getOperands())) {
    const Size &extent = ir::shapeOf(part)[axis];
    if (result && holds(-1 - place))
      break;
    inPart[axis] = extent == 1 ? 0 : place;
    if (extent != 1 && number > 0 && !holds(place))
      requireNonNegative(place);
    if (extent != 1 && number + 1 < op->getNumOperands() && !holds(extent - 1 - place))
      requireNonNegative(extent - 1 - place);
    Value value = element(part, inPart);
    inRange = outer;
    result = result && !holds(place)
                 ? ir::createPrimitive(builder, op->getLoc(), Op::Select, {nonNegative(place), value, result})
                 : value;
    place = place - extent;
  }
  return result;
}

Value KernelBuilder::reduce(Operation *op, Op combiner, Value value, const IndexSet &indices, bool fusesProduct) {
  DType dtype = ir::dtypeOf(op->getResult(0));
  if (!indices.empty())
    value = plan::ReduceOp::create(builder, op->getLoc(), value.getType(), infoOf(combiner).mnemonic, value,
                                   indices.symbols(), fusesProduct);
  return cast(op->getLoc(), value, dtype);
}

/// Null for a scatter that overwrites.
static StringAttr combinerNameOf(Operation *op) {
  std::optional<Op> combiner = combinerOf(mlir::cast<ir::Primitive>(op).getPrimitive());
  return combiner ? StringAttr::get(op->getContext(), infoOf(*combiner).mnemonic) : StringAttr();
}

bool KernelBuilder::beginContraction(Operation *op, const Index &index) {
  auto digits = space.digitsOf(index, ir::shapeOf(op->getResult(0)));
  if (!isContraction(op) || !digits || IndexSet::in(index) != domainIndices || !contractionIndices.empty())
    return false;
  productDigits = std::move(*digits);
  return true;
}

Size KernelBuilder::addProductIndex(const Size &extent) {
  return plan::loopIndex(contractionIndices.emplace_back(space.addIndex(extent)));
}

bool KernelBuilder::isMatrix(Value value, bool isPacked) const {
  auto matrix = value.getDefiningOp<plan::LoadOp>();
  return matrix && matrix.getWith().empty() && (isPacked || llvm::all_of(contractionIndices, [&](int index) {
                                                  return matrix.getAddress().coefficientOf(plan::loopSymbol(index));
                                                }));
}

plan::ContractOp KernelBuilder::contract(Operation *op, Value lhs, Value rhs) {
  auto product = plan::ContractOp::create(
      builder, op->getLoc(), elementType(workingTypeOf(ir::dtypeOf(op->getResult(0)))), lhs, rhs, hasPackedOperand(op));
  product.setSmall(hasPackedOperand(op) && (ir::attrsOf(op).bits & ir::kSmallBytes));
  return product;
}

std::pair<Index, Index> KernelBuilder::operandsOfProduct(Index place, const Size &k) {
  Index right = place;
  place.back() = right.end()[-2] = k;
  return {place, right};
}

Value KernelBuilder::contraction(Operation *op, const Index &index) {
  if (!beginContraction(op, index))
    return {};
  const Shape &shape = ir::shapeOf(op->getResult(0));
  Index place;
  for (const Size &extent : shape)
    place.push_back(addProductIndex(extent));
  productOffset = addressOf(place, denseStrides(shape));
  auto [left, right] = operandsOfProduct(place, addProductIndex(ir::shapeOf(op->getOperand(0)).back()));
  Value lhs = element(op->getOperand(0), left), rhs = element(op->getOperand(1), right);
  if (!isMatrix(lhs) || !isMatrix(rhs, hasPackedOperand(op))) {
    contractionIndices.clear();
    return {};
  }
  if (!isa<ir::ScaledMatmulOp>(op))
    return cast(op->getLoc(), contract(op, lhs, rhs), ir::dtypeOf(op->getResult(0)));
  const Size group = floorDiv(ir::shapeOf(op->getOperand(1))[0], ir::shapeOf(op->getOperand(2))[0]);
  Value scales = element(op->getOperand(2), {floorDiv(right[0], group), right[1]});
  plan::ContractOp product = contract(op, lhs, rhs);
  product.getScalesMutable().assign(scales);
  product.setGroup(group.constant());
  product.setNibbles(ir::attrsOf(op).axes[0] == 4);
  return product;
}

Value KernelBuilder::attention(Operation *op, const Index &index) {
  if (!beginContraction(op, index))
    throw Error(ErrorKind::Value, "a fusion must read each element of an attend exactly once");
  const Shape &shape = ir::shapeOf(op->getResult(0));
  Index place;
  for (const Size &extent : shape) {
    const Size own = addProductIndex(extent);
    place.push_back(extent == 1 ? 0 : own);
  }
  productOffset = addressOf(place, denseStrides(shape));
  auto [left, right] = operandsOfProduct(place, addProductIndex(ir::shapeOf(op->getOperand(0)).back()));
  awaitsScores = true;
  Value logits = element(op->getOperand(0), left);
  if (std::exchange(awaitsScores, false))
    addProductIndex(0);
  plan::ContractOp product = contract(op, logits, element(op->getOperand(1), right));
  product.setSoftmax(true);
  product.setDropsNan(ir::attrsOf(op).bits != 0);
  return cast(op->getLoc(), product, ir::dtypeOf(logits));
}

Value KernelBuilder::matmul(Operation *op, const Index &index) {
  if (std::exchange(awaitsScores, false)) {
    auto [left, right] = operandsOfProduct(index, addProductIndex(ir::shapeOf(op->getOperand(0)).back()));
    Value queries = element(op->getOperand(0), left);
    return cast(op->getLoc(), contract(op, queries, element(op->getOperand(1), right)), ir::dtypeOf(queries));
  }
  if (Value product = contraction(op, index))
    return product;
  if (isa<ir::ScaledMatmulOp>(op))
    throw Error(ErrorKind::Value, "a fusion must read each element of a scaled_matmul exactly once");
  Size k = space.spanning(ir::shapeOf(op->getOperand(0)).back(), IndexSet::in(index))[0];
  auto [left, right] = operandsOfProduct(index, k);
  DType dtype = workingTypeOf(ir::dtypeOf(op->getResult(0)));
  Value lhs = cast(op->getLoc(), element(op->getOperand(0), left), dtype);
  Value rhs = cast(op->getLoc(), element(op->getOperand(1), right), dtype);
  return reduce(op, Op::Add, ir::createPrimitive(builder, op->getLoc(), Op::Mul, {lhs, rhs}), IndexSet::in(k),
                isFloat(dtype));
}

Value KernelBuilder::findPlace(Operation *op, const Index &index) {
  Value source = op->getOperand(0);
  Index inner = space.operandOfReduce(op, index);
  Size place;
  for (std::int64_t axis : ir::attrsOf(op).axes)
    place = place * ir::shapeOf(source)[axis] + inner[axis];
  DType dtype = ir::dtypeOf(op->getResult(0));
  // Even if there is one place only: the kernel may have to store or check something on the way.
  Value value = cast(op->getLoc(), element(source, inner), workingTypeOf(ir::dtypeOf(source)));
  if (place == 0)
    return ir::createConstant(builder, op->getLoc(), {dtype, 0}, {});
  return plan::ReduceOp::create(builder, op->getLoc(), elementType(dtype), combinerNameOf(op), value,
                                IndexSet::in(place).symbols(), /*fused=*/false,
                                ir::SizeAttr::get(builder.getContext(), place));
}

Value KernelBuilder::scan(Operation *op, const Index &index) {
  Value value = element(op->getOperand(0), index);
  DType dtype = ir::dtypeOf(value);
  std::int64_t axis = ir::attrsOf(op).axes[0];
  if (!llvm::is_contained(fused->getTerminator()->getOperands(), op->getResult(0)) ||
      fused->getTerminator()->getNumOperands() != 1)
    throw Error(ErrorKind::Value, "a fused scan must be its fusion's one result");
  if (index[axis] == 0)
    return value;
  value = cast(op->getLoc(), value, workingTypeOf(dtype));
  return cast(op->getLoc(),
              plan::ScanOp::create(builder, op->getLoc(), value.getType(), combinerNameOf(op), value, {index[axis]}),
              dtype);
}

/// The element of a gather's or a scatter's first operand that belongs to `index`.
Index KernelBuilder::checkedPlace(Operation *op, const Index &index, SmallVectorImpl<Value> &checks) {
  location = op->getLoc();
  auto split = index.begin() + ir::typeOf(op->getOperand(1)).rank();
  Index place;
  for (Value indices : op->getOperands().drop_front().drop_back(isUpdate(op))) {
    const Size &extent = ir::shapeOf(op->getOperand(0))[place.size()];
    Value number = element(indices, Index(index.begin(), split));
    auto counted = number.getDefiningOp<plan::IndexValueOp>();
    if (counted && isAlwaysBelow(counted.getValue(), extent, space.extents())) {
      place.push_back(counted.getValue());
      continue;
    }
    place.emplace_back(Symbol{Symbol::Kind::Gathered, numGathered++});
    checks.push_back(
        plan::CheckIndexOp::create(builder, op->getLoc(), elementType(DType::I64), number, place.back(), extent));
  }
  place.insert(place.end(), split, index.end());
  return place;
}

Value KernelBuilder::gather(Operation *op, const Index &index) {
  SmallVector<Value> checks;
  auto result = element(op->getOperand(0), checkedPlace(op, index, checks)).getDefiningOp<plan::LoadOp>();
  if (!result || !result.getWith().empty())
    throw Error(ErrorKind::Value, "a fused gather must read a view of a stored tensor");
  // A copy, since the same load may serve elsewhere if a broadcast dropped the indices from its address.
  result = mlir::cast<plan::LoadOp>(builder.clone(*result));
  result.getWithMutable().assign(checks);
  return result;
}

Value KernelBuilder::compute(Operation *op, const Index &index) {
  Op primitive = mlir::cast<ir::Primitive>(op).getPrimitive();
  const Attrs &attrs = ir::attrsOf(op);
  DType dtype = ir::dtypeOf(op->getResult(0));
  if (ir::kindOf(op) == OpKind::View)
    return element(op->getOperand(0), space.operandOfView(op, index));
  if (isPointwise(primitive) || primitive == Op::Constant) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return element(operand, index); });
    return ir::createPrimitive(builder, op->getLoc(), primitive, operands,
                               {.type = {dtype, {}}, .bits = primitive == Op::Constant ? attrs.bits : 0});
  }
  if (inRange && ir::kindOf(op) != OpKind::Source && primitive != Op::Concat)
    throw Error(ErrorKind::Value, "a fused concatenation cannot hold a " + std::string(infoOf(primitive).mnemonic));
  if (findsPlace(primitive))
    return findPlace(op, index);
  if (ir::kindOf(op) == OpKind::Scan)
    return scan(op, index);
  if (ir::kindOf(op) == OpKind::Reduce) {
    Op combiner = combinerOf(primitive).value_or(Op::Add);
    Index inner = space.operandOfReduce(op, index);
    Value operand = cast(op->getLoc(), element(op->getOperand(0), inner), workingTypeOf(dtype));
    return reduce(op, combiner, operand, IndexSet::in(inner)-IndexSet::in(index), attrs.bits == ir::kSumOfProducts);
  }
  if (primitive == Op::Iota || primitive == Op::SizeValue) {
    const Size &value = primitive == Op::Iota ? index[attrs.axes[0]] : attrs.sizes[0];
    return cast(op->getLoc(), plan::IndexValueOp::create(builder, op->getLoc(), elementType(DType::I64), value), dtype);
  }
  if (primitive == Op::Matmul || primitive == Op::ScaledMatmul)
    return matmul(op, index);
  if (primitive == Op::Attend)
    return attention(op, index);
  if (primitive == Op::ConvGradient)
    return kernelGradient(op, index);
  if (hasWindows(primitive))
    return isConvolution(primitive) ? convolution(op, index) : slide(op, index);
  if (primitive == Op::Concat)
    return concat(op, index);
  if (primitive == Op::Gather)
    return gather(op, index);
  throw Error(ErrorKind::Value,
              "a kernel cannot compute single elements of " + std::string(infoOf(primitive).mnemonic));
}

bool KernelBuilder::canOverwrite(int result, const Placement &target) const {
  const auto *buffer = llvm::find(buffers, target.buffer);
  if (buffer == buffers.end())
    return true;
  const Result &stored = results[result];
  if (stored.scatter || llvm::any_of(results, [&](const Result &other) { return other.loops != stored.loops; }))
    return false;
  Size address = addressOf(stored.index, target.strides);
  DenseSet<Value> fromTarget;
  for (Operation &op : *body) {
    auto load = dyn_cast<plan::LoadOp>(op);
    bool readsTarget = load && buffers.begin() + load.getBuffer() == buffer;
    if (readsTarget && load.getAddress() != address)
      return false;
    if (!readsTarget && llvm::none_of(op.getOperands(), [&](Value operand) { return fromTarget.contains(operand); }))
      continue;
    if (isa<plan::ReduceOp, plan::ContractOp>(op))
      return false;
    fromTarget.insert(op.getResult(0));
  }
  return true;
}

/// The epilogue was written over the consumer's axes, which may be a reshape of the product's.
void KernelBuilder::reindexAroundContraction() {
  Shape extents;
  Index replacements(space.extents().size(), 0), product;
  for (int index : contractionIndices) {
    product.push_back(replacements[index] = plan::loopIndex(static_cast<int>(extents.size())));
    extents.push_back(space.extents()[index]);
  }
  const Size offset = productOffset.substitute(
      [&](Symbol symbol) { return symbol.kind == Symbol::Kind::Loop ? replacements[symbol.index] : Size(symbol); });
  Size outer;
  for (const auto &[index, stride] : llvm::reverse(productDigits)) {
    Size upToIndex = simplifyWithin(floorDiv(offset, stride), extents);
    replacements[index] = upToIndex - outer * space.extents()[index];
    outer = upToIndex;
  }
  reindex(*body, extents, replacements);
  product.resize(KernelBody(*body).rowIndex() + 2);
  for (auto store : body->getOps<plan::StoreOp>())
    store.setIndices(product);
}

std::string KernelBuilder::label() const {
  constexpr std::size_t kMaxNames = 12;
  llvm::SetVector<StringRef> names;
  for (Operation &op : fused ? fused->without_terminator() : llvm::make_range(body->end(), body->end())) {
    if (ir::kindOf(&op) == OpKind::View || ir::kindOf(&op) == OpKind::Source)
      continue;
    auto composite = dyn_cast<NameLoc>(op.getLoc());
    names.insert(composite ? composite.getName().getValue() : op.getName().stripDialect());
  }
  std::string text = llvm::join(names.getArrayRef().take_front(kMaxNames), ", ");
  return names.empty() ? (buffers.size() > 1 ? "copy" : "fill") : names.size() > kMaxNames ? text + ", ..." : text;
}

void KernelBuilder::store(const Result &result, const Placement &target) {
  auto store = plan::StoreOp::create(builder, location, result.element, numberOf(target.buffer),
                                     addressOf(result.index, target.strides), result.loops.symbols());
  if (!result.scatter)
    return;
  // Steps of an index cannot meet if it alone picks the place along some axis.
  IndexSet ordered = result.loops;
  for (const Size &place : result.index)
    if (place.asSymbol())
      ordered = ordered - IndexSet::in(place);
  store.getGatheredMutable().assign(result.checks);
  store.setOrdered(ordered.symbols());
  if (StringAttr combiner = combinerNameOf(result.scatter))
    store.setCombinerAttr(combiner);
}

plan::ComputeOp KernelBuilder::finish(OpBuilder &at, ArrayRef<Placement> targets) {
  for (auto [result, target] : llvm::zip_equal(results, targets))
    store(result, target);
  // A kernel does not say which of its checks failed, so its error names the lines of all.
  SmallVector<mlir::Location> checks;
  for (auto check : body->getOps<plan::CheckIndexOp>())
    checks.push_back(check.getLoc());
  auto kernel = plan::ComputeOp::create(at, checks.empty() ? location : at.getFusedLoc(checks), buffers, label());
  if (contractionIndices.empty()) {
    reindex(*body, space.extents(), identityMap(space.extents().size()));
  } else if (!body->getOps<plan::ReduceOp>().empty()) {
    kernel.erase();
    throw Error(ErrorKind::Value, "a fusion cannot hold both a matmul and a reduction");
  } else {
    reindexAroundContraction();
  }
  if (!windowAxes.empty())
    kernel->setAttr("windows", ir::SizesAttr::get(at.getContext(), windowAxes));
  kernel.getBodyRegion().push_back(body.release());
  removeUnused(kernel);
  return kernel;
}

} // namespace tj
