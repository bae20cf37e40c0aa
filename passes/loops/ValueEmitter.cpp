#include "passes/loops/ValueEmitter.h"

#include "ops/Error.h"
#include "passes/emit/Elementwise.h"
#include "passes/emit/Pairs.h"
#include "passes/emit/Transpose.h"

using namespace mlir;

namespace tj::loops {

using emit::Ptr;
using emit::Val;

ValueEmitter::ValueEmitter(emit::Builder &b, const KernelBody &body)
    : b(b), body(body), frames(1), scratch(b.scratch(DType::U8)) {
  for (auto check : body.block().getOps<plan::CheckIndexOp>())
    checks[check.getSymbol().asSymbol().value_or(Symbol{}).index] = check;
}

ValueEmitter::Scope::Scope(ValueEmitter &owner, ArrayRef<int> indices, ArrayRef<Val> values, std::optional<Lanes> lanes)
    : owner(owner), outerLanes(owner.currentLanes) {
  Frame &frame = owner.frames.emplace_back();
  for (auto [index, value] : llvm::zip_equal(indices, values))
    frame.indices[index] = value;
  if (lanes || (outerLanes && llvm::is_contained(indices, outerLanes->index)))
    owner.currentLanes = std::move(lanes);
}

ValueEmitter::Scope::~Scope() {
  owner.frames.pop_back();
  owner.currentLanes = std::move(outerLanes);
}

IndexSet ValueEmitter::boundIndices() const {
  IndexSet bound;
  for (const Frame &frame : frames)
    for (const auto &entry : frame.indices)
      bound.insert(entry.first);
  return bound;
}

bool ValueEmitter::variesByLane(Operation *op) const {
  return currentLanes && body.freeIn(op).contains(currentLanes->index);
}

emit::Width ValueEmitter::widthOf(Value value) const {
  return currentLanes && variesByLane(value.getDefiningOp()) ? currentLanes->width : emit::Width{};
}

const Val *ValueEmitter::find(Value value) const {
  const IndexSet &free = body.freeIn(value);
  for (const Frame &frame : llvm::reverse(frames)) {
    if (auto found = frame.values.find(value); found != frame.values.end())
      return &found->second;
    // Further out, one of the value's indices had another value or none.
    if (llvm::any_of(frame.indices, [&](const auto &entry) { return free.contains(entry.first); }))
      break;
  }
  return nullptr;
}

const Val &ValueEmitter::get(Value value) const {
  if (const Val *found = find(value))
    return *found;
  throw Error(ErrorKind::Value, "a kernel uses a value outside the loops of its indices");
}

Val ValueEmitter::evaluate(const Factor &factor, bool perLane) {
  if (factor.kind != Factor::Kind::Symbol) {
    Val lhs = evaluate(factor.lhs, perLane), rhs = evaluate(factor.rhs, perLane);
    if (factor.kind != Factor::Kind::FloorDiv)
      return factor.kind == Factor::Kind::Min ? emit::min(lhs, rhs) : emit::max(lhs, rhs);
    if (factor.lhs.isKnownNonNegative() && factor.rhs.isConstant() && lhs.lanes() == 1)
      return bitcast(bitcast(lhs, DType::U64) / factor.rhs.constant(), DType::I64);
    return emit::emitPointwise(b, Op::FloorDiv, {lhs, rhs}, DType::I64);
  }
  int number = factor.symbol.index;
  if (factor.symbol.kind == Symbol::Kind::Gathered && checks.contains(number))
    return get(checks[number]);
  if (factor.symbol.kind == Symbol::Kind::Extent || factor.symbol.kind == Symbol::Kind::Integer)
    return b.size(number);
  for (const Frame &frame : llvm::reverse(frames))
    if (auto found = frame.indices.find(number);
        found != frame.indices.end() && factor.symbol.kind == Symbol::Kind::Loop) {
      bool isVector = perLane && currentLanes && currentLanes->index == number;
      return isVector ? found->second + currentLanes->offsets(b, DType::I64) : found->second;
    }
  throw Error(ErrorKind::Value, "a kernel uses " + Size(factor.symbol).str() + " where it has no value");
}

Val ValueEmitter::evaluate(const Size &size, bool perLane) {
  // Outer loops' terms are summed first, so that LLVM can move that part out of the inner loops.
  auto levelOf = [&](const Term &term) {
    std::size_t level = 0;
    Size::fromTerms(0, {term}).forEachSymbol([&](Symbol symbol) {
      IndexSet indices;
      if (symbol.kind == Symbol::Kind::Loop)
        indices.insert(symbol.index);
      if (symbol.kind == Symbol::Kind::Gathered && checks.contains(symbol.index))
        indices = body.freeIn(checks[symbol.index].getOperation());
      for (auto [depth, frame] : llvm::enumerate(frames))
        if (llvm::any_of(indices, [&](int index) { return frame.indices.contains(index); }))
          level = std::max(level, depth);
    });
    return level;
  };
  std::multimap<std::size_t, const Term *> terms;
  for (const Term &term : size.terms())
    terms.emplace(levelOf(term), &term);
  Val sum = b.index(0);
  for (const Term *term : llvm::make_second_range(terms)) {
    Val product = b.index(term->coefficient);
    for (const Factor &factor : llvm::reverse(term->factors)) // Sizes before indices, for the same reason.
      product = product * evaluate(factor, perLane);
    sum = sum + product;
  }
  return sum + size.constant();
}

/// The constant is added last, where it becomes the instruction's displacement.
Ptr ValueEmitter::addressOf(const Ptr &base, const Size &address) {
  Size inner = currentLanes && address.coefficientOf(plan::loopSymbol(currentLanes->index))
                   ? address - address.substitute([&](Symbol symbol) {
                       return symbol == plan::loopSymbol(currentLanes->index) ? Size(0) : Size(symbol);
                     })
                   : Size(0);
  return base + evaluate(address - inner - address.constant()) + evaluate(inner) + address.constant();
}

/// Counted in its parts, a complex element lies at twice its address.
Val ValueEmitter::load(plan::LoadOp op) {
  DType dtype = ir::dtypeOf(op);
  Ptr base = b.buffer(static_cast<int>(op.getBuffer()), realOf(dtype));
  const int parts = isComplex(dtype) ? 2 : 1;
  std::optional<Lanes> lanes = variesByLane(op) ? currentLanes : std::nullopt;
  std::optional<Size> stride = lanes ? body.strideOf(op, lanes->index) : std::nullopt;
  auto loadIf = [&](const Val &condition, const Size &address) {
    if (!lanes)
      return loadWhere(condition, addressOf(base, address), 1, {});
    if (stride)
      return lanes->load(addressOf(base, address), evaluate(*stride * parts), condition);
    // Where any element is wanted, the buffer has a first one.
    Val offsets = broadcast(select(condition, evaluate(address, /*perLane=*/true), 0), lanes->width);
    Val wanted = lanes->count ? condition & b.firstLanes(*lanes->count, lanes->width) : condition;
    Val zero = b.constant(base.dtype, 0, lanes->width);
    return b.ifElse(
        any(wanted), [&] { return emit::Vals{select(condition, gather(base, offsets, lanes->count), zero)}; },
        [&] { return emit::Vals{zero}; })[0];
  };
  auto loadPart = [&](int part) {
    Size address = op.getAddress() * parts + part;
    if (op.getCondition())
      return loadIf(get(op.getCondition()), address);
    if (!lanes)
      return emit::load(addressOf(base, address));
    if (!stride)
      return gather(base, broadcast(evaluate(address, /*perLane=*/true), lanes->width), lanes->count);
    return lanes->load(addressOf(base, address), evaluate(*stride * parts));
  };
  if (!isComplex(dtype))
    return loadPart(0);
  if (lanes && stride == 1 && lanes->width.lanes > 1 && !op.getCondition())
    return loadPairs(addressOf(base, op.getAddress() * parts), lanes->width, lanes->count);
  Val real = loadPart(0);
  return pairOf(real, loadPart(1));
}

Val ValueEmitter::nonNegative(plan::NonNegativeOp op) {
  std::optional<Size> step = variesByLane(op) ? body.strideOf(op, currentLanes->index) : std::nullopt;
  if ((step != 1 && step != -1) || currentLanes->run != 0)
    return evaluate(op.getValue(), /*perLane=*/true) >= 0;
  // Counters as wide as the data, rather than 64 bits.
  int bytes = b.target().vectorBytes / currentLanes->width.lanes;
  DType counter = bytes >= 8 ? DType::I64 : bytes == 4 ? DType::I32 : DType::I16;
  if (step == 1)
    return ~b.firstLanes(evaluate(-op.getValue()), currentLanes->width, counter);
  return b.firstLanes(evaluate(op.getValue() + 1), currentLanes->width, counter);
}

void ValueEmitter::store(plan::StoreOp op) {
  DType dtype = ir::dtypeOf(op.getValue());
  Ptr base = b.buffer(static_cast<int>(op.getBuffer()), realOf(dtype));
  const int parts = isComplex(dtype) ? 2 : 1;
  std::optional<Lanes> lanes = variesByLane(op) ? currentLanes : std::nullopt;
  std::optional<Size> stride = lanes ? body.strideOf(op, lanes->index) : std::nullopt;
  if (lanes && KernelBody::orderedBy(op).contains(lanes->index))
    stride.reset();
  std::optional<Op> combiner = parseOp(op.getCombiner().value_or(""));
  auto apply = [&](const Val &old, const Val &fresh) {
    return emit::emitPointwise(b, *combiner, {old, fresh}, old.dtype());
  };
  emit::Combiner combine = combiner ? emit::Combiner(apply) : emit::Combiner();
  if (isComplex(dtype) && !combine && lanes && stride == 1 && lanes->width.lanes > 1)
    return storePairs(get(op.getValue()), addressOf(base, op.getAddress() * parts), lanes->width, lanes->count);
  for (int part = 0; part < parts; ++part) {
    Size address = op.getAddress() * parts + part;
    Val value = isComplex(dtype) ? halfOf(get(op.getValue()), part) : get(op.getValue());
    if (!lanes) {
      Ptr to = addressOf(base, address);
      emit::store(combine ? combine(emit::load(to), value) : value, to);
      continue;
    }
    value = broadcast(value, lanes->width);
    if (!stride) {
      scatter(value, base, broadcast(evaluate(address, /*perLane=*/true), lanes->width), lanes->count, combine);
      continue;
    }
    Ptr to = addressOf(base, address);
    Val step = evaluate(*stride * parts);
    lanes->store(combine ? combine(lanes->load(to, step), value) : value, to, step);
  }
}

void ValueEmitter::call(plan::CallOp op) {
  SmallVector<Value> arguments;
  for (Value operand : op.getArguments()) {
    Size size = *KernelBody::addressIn(operand.getDefiningOp());
    if (auto element = operand.getDefiningOp<plan::AddressOp>())
      arguments.push_back(
          addressOf(b.buffer(static_cast<int>(element.getBuffer()), ir::dtypeOf(element)), size).address);
    else
      arguments.push_back(evaluate(size).parts()[0]);
  }
  arguments.push_back(scratch.address);
  OpBuilder outside(b.function());
  auto type = LLVM::LLVMFunctionType::get(outside.getType<LLVM::LLVMVoidType>(),
                                          llvm::to_vector(ValueRange(arguments).getTypes()));
  b.create<LLVM::CallOp>(LLVM::LLVMFuncOp::create(outside, op.getLoc(), ("tj_" + op.getRoutine()).str(), type),
                         arguments);
}

void ValueEmitter::placeStage(plan::StageOp stage, const Size &offset, const Size &address) {
  stages[stage] = {offset, address};
}

Ptr ValueEmitter::addressInStage(plan::StageOp stage) {
  const Stage &place = stages.at(stage);
  return addressOf((scratch + evaluate(place.offset)).as(ir::dtypeOf(stage)), place.address);
}

// A stage's rows are padded to whole registers, so neither side needs a mask.
void ValueEmitter::keep(plan::StageOp stage) {
  Val value = broadcast(get(stage.getValue()), widthOf(stage.getValue()));
  if (stages.contains(stage))
    emit::store(value, addressInStage(stage));
  else
    inRegisters[stage] = value;
}

Val ValueEmitter::recall(plan::RecallOp op) {
  auto stage = op.getStage().getDefiningOp<plan::StageOp>();
  return stages.contains(stage) ? emit::load(addressInStage(stage), widthOf(op)) : inRegisters.at(stage);
}

namespace {
/// A stage, and the load that fills it or the store that empties it.
struct StagedAccess {
  plan::StageOp stage;
  Operation *access;

  explicit StagedAccess(Operation *op) : stage(dyn_cast<plan::StageOp>(op)), access(op) {
    if (stage)
      access = stage.getValue().getDefiningOp<plan::LoadOp>();
    else if (auto recall = isa<plan::StoreOp>(op) ? op->getOperand(0).getDefiningOp<plan::RecallOp>() : nullptr)
      stage = recall.getStage().getDefiningOp<plan::StageOp>();
  }
};
} // namespace

bool ValueEmitter::isTransposition(Operation *op) const {
  auto [stage, access] = StagedAccess(op);
  if (!stage || !access || !currentLanes || !variesByLane(stage) || !KernelBody::isPlainAccess(access))
    return false;
  IndexSet along = KernelBody::boundBy(stage);
  const std::optional<Size> stride = body.strideOf(access, currentLanes->index);
  return along.size() == 1 && (op == stage || body.freeIn(op) - boundIndices() == along) &&
         body.strideOf(access, *along.begin()) == 1 && stride &&
         emit::transposesAsVectors(ir::dtypeOf(stage), body.extents()[*along.begin()], *stride);
}

void ValueEmitter::transpose(Operation *op) {
  auto [stage, access] = StagedAccess(op);
  int along = *KernelBody::boundBy(stage).begin();
  auto [across, width, count, run, spacing] = *currentLanes;
  Val length = evaluate(body.extents()[along]);
  Scope start(*this, along, b.index(0));
  // Bytes that stand for bools move as they are.
  DType dtype = ir::dtypeOf(stage) == DType::Bool ? DType::U8 : ir::dtypeOf(stage);
  Ptr base = b.buffer(static_cast<int>(access->getAttrOfType<IntegerAttr>("buffer").getInt()), dtype);
  emit::Rows rows{addressOf(base, *KernelBody::addressIn(access)), evaluate(*body.strideOf(access, across)), length,
                  width, count};
  emit::Columns columns{addressInStage(stage).as(dtype),
                        stages.at(stage).address.coefficientOf(plan::loopSymbol(along))->constant()};
  if (op == stage)
    copyRowsToColumns(rows, columns);
  else
    copyColumnsToRows(columns, rows);
}

Val ValueEmitter::checkIndex(plan::CheckIndexOp op) {
  Val extent = evaluate(op.getExtent()), index = cast(get(op.getValue()), DType::I64);
  index = select(index < 0, index + extent, index);
  Val isOutside = bitcast(index, DType::U64) >= bitcast(extent, DType::U64), fails = isOutside;
  if (currentLanes && currentLanes->count && variesByLane(op))
    fails = fails & b.firstLanes(*currentLanes->count, currentLanes->width, DType::I64);
  b.ifThen(b.unlikely(any(fails)), [&] { emit::store(b.constant(DType::I32, 1), status); });
  // The kernel goes on, but reads only what is there.
  return select(isOutside, 0, index);
}

void ValueEmitter::emit(Operation *op) {
  if (auto stored = dyn_cast<plan::StoreOp>(op))
    return store(stored);
  Value result = op->getResult(0);
  define(result,
         llvm::TypeSwitch<Operation *, Val>(op)
             .Case([&](plan::LoadOp loaded) { return load(loaded); })
             .Case([&](plan::NonNegativeOp test) { return nonNegative(test); })
             .Case([&](plan::CheckIndexOp check) { return checkIndex(check); })
             .Case([&](plan::IndexValueOp value) {
               DType dtype = ir::dtypeOf(result), bits = dtype == DType::F32 ? DType::I32 : DType::I64;
               return bitcast(cast(evaluate(value.getValue(), /*perLane=*/true), isFloat(dtype) ? bits : dtype), dtype);
             })
             .Case([&](plan::RecallOp recalled) { return recall(recalled); })
             .Case([&](ir::ConstantOp) { return b.constant(Scalar{ir::dtypeOf(result), ir::attrsOf(op).bits}); })
             .Case([&](ir::ComplexOp) { return pairOf(get(op->getOperand(0)), get(op->getOperand(1))); })
             .Case<ir::RealOp, ir::ImagOp>([&](auto) { return halfOf(get(op->getOperand(0)), isa<ir::ImagOp>(op)); })
             .Default([&](Operation *) {
               auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return get(operand); });
               return emit::emitPointwise(b, mlir::cast<ir::Primitive>(op).getPrimitive(), operands,
                                          ir::dtypeOf(result));
             }));
}

void ValueEmitter::finish(function_ref<void()> emitBody) {
  if (checks.empty()) {
    emitBody();
    return b.finish();
  }
  Val hasNothingToRead = b.constant(DType::Bool, 0);
  for (auto check : body.block().getOps<plan::CheckIndexOp>()) {
    Val fails = evaluate(check.getExtent()) == 0;
    for (int index : body.freeIn(check.getOperation()))
      fails = fails & (evaluate(upperBoundOf(body.extents()[index])) > 0);
    hasNothingToRead = hasNothingToRead | fails;
  }
  status = b.stackSlot(DType::I32);
  emit::store(cast(hasNothingToRead, DType::I32), status);
  b.ifThen(~hasNothingToRead, emitBody);
  b.finish(emit::load(status));
}

} // namespace tj::loops
