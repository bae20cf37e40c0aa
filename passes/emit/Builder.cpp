// A kernel's arguments, constants and control flow.
#include "passes/emit/Builder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tj::emit {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
namespace LLVM = mlir::LLVM;
using llvm::ArrayRef;
using llvm::function_ref;
using llvm::SmallVector;
using mlir::Type;
using mlir::Value;
using InsertionGuard = mlir::OpBuilder::InsertionGuard;

namespace {

constexpr int kBuffersArgument = 0, kSizesArgument = 1, kBeginArgument = 2, kEndArgument = 3, kScratchArgument = 4;
constexpr int kGpuStatusArgument = 0, kGpuScratchArgument = 1, kFirstGpuBuffer = 2;

mlir::TypedAttr elementAttr(Type type, std::uint64_t bits) {
  llvm::APInt pattern(type.getIntOrFloatBitWidth(), bits);
  if (auto floatType = mlir::dyn_cast<mlir::FloatType>(type))
    return mlir::FloatAttr::get(type, llvm::APFloat(floatType.getFloatSemantics(), pattern));
  return mlir::IntegerAttr::get(type, pattern);
}

/// The parts of all the values, each broadcast to the width of its model.
SmallVector<Value> flatten(ArrayRef<Val> values, ArrayRef<Val> models) {
  SmallVector<Value> flat;
  for (auto [value, model] : llvm::zip_equal(values, models)) {
    assert(value.dtype() == model.dtype());
    Val wide = broadcast(value, model.width());
    llvm::append_range(flat, wide.parts());
  }
  return flat;
}

Vals broadcastLike(ArrayRef<Val> values, ArrayRef<Val> models) {
  Vals result;
  for (auto [value, model] : llvm::zip_equal(values, models))
    result.push_back(broadcast(value, model.width()));
  return result;
}

} // namespace

Width commonWidth(ArrayRef<Val> values) {
  Width width;
  for (const Val &value : values)
    width = {std::max(width.lanes, value.lanes()), std::max(width.parts, value.numParts())};
  return width;
}

Builder::Builder(mlir::OpBuilder at, mlir::Location location, llvm::StringRef name, const Target &target,
                 ArgumentCounts counts)
    : machine(target), counts(counts), ops(at), currentLocation(location) {
  ops.getContext()->loadDialect<arith::ArithDialect, scf::SCFDialect, mlir::vector::VectorDialect, LLVM::LLVMDialect>();
  Type pointer = ops.getType<LLVM::LLVMPointerType>();
  Type i64 = ops.getI64Type();
  if (target.isGpu) {
    SmallVector<Type> parameters(kFirstGpuBuffer + counts.buffers, pointer);
    parameters.append(counts.sizes, i64);
    kernel = create<LLVM::LLVMFuncOp>("tj_kernel",
                                      LLVM::LLVMFunctionType::get(ops.getType<LLVM::LLVMVoidType>(), parameters));
    kernel.setCConv(LLVM::CConv::PTX_Kernel);
  } else {
    kernel = create<LLVM::LLVMFuncOp>(
        name, LLVM::LLVMFunctionType::get(ops.getI32Type(), {pointer, pointer, i64, i64, pointer}));
    kernel.setArgAttr(kScratchArgument, LLVM::LLVMDialect::getNoAliasAttrName(), ops.getUnitAttr());
  }
  ops.setInsertionPointToEnd(kernel.addEntryBlock(ops));
}

Value Builder::atEntry(function_ref<Value()> emit) {
  InsertionGuard guard(ops);
  if (lastAtEntry != nullptr)
    ops.setInsertionPointAfter(lastAtEntry);
  else
    ops.setInsertionPointToStart(&kernel.getBody().front());
  Value value = emit();
  lastAtEntry = value.getDefiningOp();
  return value;
}

Value Builder::loadArgument(int argument, int index, Type type) {
  if (machine.isGpu)
    return kernel.getArgument(kFirstGpuBuffer + (argument == kSizesArgument ? counts.buffers : 0) + index);
  Value &loaded = arguments[{argument, index}];
  if (!loaded)
    loaded = atEntry([&]() -> Value {
      Value table = kernel.getArgument(argument);
      return create<LLVM::LoadOp>(type,
                                  create<LLVM::GEPOp>(table.getType(), type, table, ArrayRef<LLVM::GEPArg>{index}));
    });
  return loaded;
}

Ptr Builder::buffer(int index, DType dtype) {
  return {this, loadArgument(kBuffersArgument, index, ops.getType<LLVM::LLVMPointerType>()), dtype};
}

Val Builder::size(int index) { return {*this, DType::I64, loadArgument(kSizesArgument, index, ops.getI64Type())}; }
Val Builder::appendArgument() {
  mlir::Block &entry = kernel.getBody().front();
  Value added = entry.addArgument(ops.getI64Type(), currentLocation);
  kernel.setFunctionType(
      LLVM::LLVMFunctionType::get(kernel.getFunctionType().getReturnType(), llvm::to_vector(entry.getArgumentTypes())));
  return {*this, DType::I64, added};
}

Val Builder::begin() { return {*this, DType::I64, kernel.getArgument(kBeginArgument)}; }
Val Builder::end() { return {*this, DType::I64, kernel.getArgument(kEndArgument)}; }
Ptr Builder::scratch(DType dtype) {
  return {this, kernel.getArgument(machine.isGpu ? kGpuScratchArgument : kScratchArgument), dtype};
}

void Builder::finish(const Operand &status) {
  Val code = status.resolve(*this, DType::I32);
  if (machine.isGpu)
    ifThen(code != 0, [&] { store(code, {this, kernel.getArgument(kGpuStatusArgument), DType::I32}); });
  create<LLVM::ReturnOp>(code.parts().take_front(machine.isGpu ? 0 : 1));
}

Type Builder::typeOf(DType dtype, int lanes) {
  Type element = dtype == DType::F32   ? Type(ops.getF32Type())
                 : dtype == DType::F64 ? Type(ops.getF64Type())
                                       : Type(ops.getIntegerType(dtype == DType::Bool ? 1 : 8 * byteWidth(dtype)));
  return lanes == 1 ? element : mlir::VectorType::get({lanes}, element);
}

Value Builder::splatConstant(Type type, std::uint64_t bits) {
  auto vector = mlir::dyn_cast<mlir::VectorType>(type);
  mlir::TypedAttr attr = elementAttr(vector ? vector.getElementType() : type, bits);
  if (vector)
    attr = mlir::DenseElementsAttr::get(vector, ArrayRef<mlir::Attribute>(attr));
  Value &value = constants[attr];
  if (!value) {
    value = atEntry([&]() -> Value { return create<arith::ConstantOp>(attr); });
    bitsOfConstant[value] = bits;
  }
  return value;
}

std::optional<std::uint64_t> Builder::constantBits(Value value) const {
  auto found = bitsOfConstant.find(value);
  return found == bitsOfConstant.end() ? std::nullopt : std::optional(found->second);
}

Val Builder::constant(Scalar value, Width width) {
  std::uint64_t bits = value.dtype == DType::Bool ? std::uint64_t{value.bits != 0} : value.bits;
  return {*this, value.dtype, SmallVector<Value>(width.parts, splatConstant(typeOf(value.dtype, width.lanes), bits))};
}

Val Builder::constant(DType dtype, const Operand &number, Width width) {
  return broadcast(number.resolve(*this, dtype), width);
}

Value Builder::splat(Value scalar, int lanes) {
  auto type = mlir::VectorType::get({lanes}, scalar.getType());
  if (auto bits = constantBits(scalar))
    return splatConstant(type, *bits);
  Value &vector = splats[{scalar, lanes}];
  if (!vector) {
    InsertionGuard guard(ops);
    ops.setInsertionPointAfterValue(scalar);
    vector = create<mlir::vector::BroadcastOp>(type, scalar);
  }
  return vector;
}

Val Builder::iota(DType dtype, Width width) {
  Vals parts;
  for (int first = 0; first < width.total(); first += width.lanes) {
    if (width.lanes == 1) {
      parts.push_back(constant(dtype, first));
      continue;
    }
    SmallVector<mlir::Attribute> elements;
    for (int lane = 0; lane < width.lanes; ++lane)
      elements.push_back(elementAttr(typeOf(dtype), Scalar::fromInt(dtype, first + lane).bits));
    auto attr = mlir::DenseElementsAttr::get(mlir::cast<mlir::VectorType>(typeOf(dtype, width.lanes)), elements);
    Value &value = constants[attr];
    if (!value)
      value = atEntry([&]() -> Value { return create<arith::ConstantOp>(attr); });
    parts.emplace_back(*this, dtype, value);
  }
  return join(parts);
}

Val Builder::firstLanes(const Val &count, Width width, DType dtype) {
  // A byte is too narrow for the number of elements.
  DType counter = byteWidth(dtype) == 1 ? DType::I16 : signedOf(dtype);
  return iota(counter, width) < cast(max(min(count, width.total()), 0), counter);
}

Ptr Builder::stackSlot(DType dtype, std::int64_t count) {
  Value bytes = index(count * byteWidth(dtype)).parts()[0];
  unsigned alignment = count == 1 ? byteWidth(dtype) : machine.vectorBytes;
  Value address = atEntry([&]() -> Value {
    return create<LLVM::AllocaOp>(ops.getType<LLVM::LLVMPointerType>(), ops.getI8Type(), bytes, alignment);
  });
  return {this, address, dtype};
}

Val Builder::map(DType result, ArrayRef<Val> operands, function_ref<Value(Type, ArrayRef<Value>)> emitPart) {
  Width width = commonWidth(operands);
  Type type = typeOf(result, width.lanes);
  Vals wide;
  for (const Val &operand : operands)
    wide.push_back(broadcast(operand, width));
  SmallVector<Value, 4> parts, previous;
  for (int part = 0; part < width.parts; ++part) {
    SmallVector<Value, 4> inputs;
    for (const Val &operand : wide)
      inputs.push_back(operand.parts()[part]);
    parts.push_back(part > 0 && inputs == previous ? parts.back() : emitPart(type, inputs));
    previous = inputs;
  }
  return {*this, result, parts};
}

Vals Builder::valsLike(ArrayRef<Val> models, mlir::ValueRange values) {
  Vals result;
  for (const Val &model : models) {
    result.emplace_back(*this, model.dtype(), SmallVector<Value>(values.take_front(model.numParts())));
    values = values.drop_front(model.numParts());
  }
  return result;
}

Vals Builder::forLoop(const Operand &begin, const Operand &end, const Operand &step, ArrayRef<Val> initial,
                      LoopBody body) {
  Val first = begin.resolve(*this, DType::I64);
  Val limit = end.resolve(*this, DType::I64);
  Val stride = step.resolve(*this, DType::I64);
  auto knownFirst = first.constantInt(), knownLimit = limit.constantInt(), knownStride = stride.constantInt();
  if (knownFirst && knownLimit) {
    if (*knownLimit <= *knownFirst)
      return Vals(initial);
    if (*knownLimit - *knownFirst <= knownStride.value_or(1))
      return broadcastLike(body(first, initial), initial);
  }
  // With a body builder, even an empty one, the loop gets no terminator of its own.
  auto loop = create<scf::ForOp>(first.parts()[0], limit.parts()[0], stride.parts()[0], flatten(initial, initial),
                                 [](mlir::OpBuilder &, mlir::Location, Value, mlir::ValueRange) {});
  InsertionGuard guard(ops);
  ops.setInsertionPointToEnd(loop.getBody());
  Vals next = body(Val(*this, DType::I64, loop.getInductionVar()), valsLike(initial, loop.getRegionIterArgs()));
  create<scf::YieldOp>(flatten(next, initial));
  return valsLike(initial, loop.getResults());
}

void Builder::forLoop(const Operand &begin, const Operand &end, const Operand &step,
                      function_ref<void(const Val &)> body) {
  forLoop(begin, end, step, {}, [&](const Val &index, ArrayRef<Val>) {
    body(index);
    return Vals();
  });
}

Vals Builder::whileLoop(ArrayRef<Val> initial, function_ref<Val(ArrayRef<Val>)> condition,
                        function_ref<Vals(ArrayRef<Val>)> body) {
  SmallVector<Value> flat = flatten(initial, initial);
  SmallVector<Type> types(mlir::ValueRange(flat).getTypes());
  SmallVector<mlir::Location> locations(flat.size(), currentLocation);
  auto loop = create<scf::WhileOp>(types, flat);
  InsertionGuard guard(ops);
  mlir::Block *before = ops.createBlock(&loop.getBefore(), {}, types, locations);
  Val proceed = condition(valsLike(initial, before->getArguments()));
  create<scf::ConditionOp>(proceed.parts()[0], before->getArguments());
  mlir::Block *after = ops.createBlock(&loop.getAfter(), {}, types, locations);
  create<scf::YieldOp>(flatten(body(valsLike(initial, after->getArguments())), initial));
  return valsLike(initial, loop.getResults());
}

Vals Builder::ifElse(const Val &condition, function_ref<Vals()> ifTrue, function_ref<Vals()> ifFalse) {
  assert(condition.dtype() == DType::Bool && condition.width() == Width{});
  if (auto known = condition.constantInt())
    return *known != 0 ? ifTrue() : ifFalse();

  // The results' types are known only once both branches exist, so those start out in an op without results.
  auto draft = create<scf::IfOp>(mlir::TypeRange(), condition.parts()[0], true, true);
  Vals models;
  {
    InsertionGuard guard(ops);
    ops.setInsertionPointToEnd(draft.thenBlock());
    Vals whenTrue = ifTrue();
    ops.setInsertionPointToEnd(draft.elseBlock());
    Vals whenFalse = ifFalse();
    for (auto [a, b] : llvm::zip_equal(whenTrue, whenFalse))
      models.push_back(broadcast(b, commonWidth({a, b})));
    create<scf::YieldOp>(flatten(models, models));
    ops.setInsertionPointToEnd(draft.thenBlock());
    create<scf::YieldOp>(flatten(whenTrue, models));
  }
  if (models.empty())
    return {};
  auto branch = create<scf::IfOp>(draft.thenYield().getOperandTypes(), condition.parts()[0], false, false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return valsLike(models, branch.getResults());
}

void Builder::ifThen(const Val &condition, function_ref<void()> ifTrue, function_ref<void()> ifFalse) {
  auto withoutResults = [](function_ref<void()> branch) {
    return [branch] {
      if (branch)
        branch();
      return Vals();
    };
  };
  ifElse(condition, withoutResults(ifTrue), withoutResults(ifFalse));
}

Val Builder::unlikely(const Val &condition) {
  if (condition.constant())
    return condition;
  return map<LLVM::ExpectOp>(DType::Bool, {condition, constant(DType::Bool, 0)});
}

} // namespace tj::emit
