#include "passes/plan/RoutineCall.h"

using namespace mlir;

namespace tj {
namespace {

struct Call {
  /// The number of calls. The other sizes may name the call's own number, as i0.
  Size calls = 1;
  /// Where each call starts in each buffer.
  std::vector<Size> offsets;
  std::vector<Size> numbers;
  Size scratch = 0, work;
};

Call sortRows(const Shape &operand, const Shape &result, bool isDescending) {
  // Cycles for each element: to find those that may come first, and to sort it.
  constexpr std::int64_t kSieveWork = 1, kSortWork = 8, kCallWork = 60;
  const Size &length = operand.back(), &count = result.back();
  Size row = plan::loopIndex(0);
  return {.calls = elementCount(ArrayRef(operand).drop_back()),
          .offsets = {row * length, row * count},
          .numbers = {length, count, isDescending},
          .scratch = count == length ? 0 : length * byteWidth(DType::I64),
          .work = length * kSieveWork + count * kSortWork + kCallWork};
}

Call searchInBatches(const Size &tableLength, const Size &count, bool isRight) {
  constexpr std::int64_t kBatch = 256, kSearchWork = 30;
  Size first = plan::loopIndex(0) * kBatch;
  return {.calls = ceilDiv(count, kBatch),
          .offsets = {0, first, first},
          .numbers = {tableLength, min(count - first, kBatch), isRight},
          .work = min(count, kBatch) * kSearchWork};
}

Call describe(Operation *op) {
  const Shape &first = ir::shapeOf(op->getOperand(0)), &result = ir::shapeOf(op->getResult(0));
  const Attrs &attrs = ir::attrsOf(op);
  if (isa<ir::SortOp, ir::ArgSortOp>(op))
    return sortRows(first, result, attrs.bits != 0);
  if (isa<ir::SearchSortedOp>(op))
    return searchInBatches(first[0], elementCount(result), attrs.bits != 0);
  if (isa<ir::CompactOp>(op))
    return {.offsets = {0, 0}, .numbers = {first[0], result[0]}, .work = first[0]};
  // Each kept box has four sides and an area, in rows that are padded to whole vectors.
  constexpr std::int64_t kRows = 5, kPadding = 16;
  return {.offsets = {0, 0, 0},
          .numbers = {first[0], attrs.sizes[0]},
          .scratch = (first[0] + kPadding) * (kRows * byteWidth(ir::dtypeOf(op->getOperand(0)))),
          .work = first[0] * first[0]};
}

} // namespace

void createRoutineCall(OpBuilder &at, Operation *routine, ValueRange buffers) {
  mlir::Location location = routine->getLoc();
  StringRef name = routine->getName().stripDialect();
  auto composite = dyn_cast<NameLoc>(location);
  auto kernel = plan::ComputeOp::create(at, location, buffers, composite ? composite.getName().getValue() : name);
  OpBuilder builder = OpBuilder::atBlockEnd(&kernel.getBodyRegion().emplaceBlock());
  auto elementType = [&](DType dtype) { return ir::ValueType::get(builder.getContext(), TensorType{dtype, {}}); };

  Call call = describe(routine);
  plan::IndexOp::create(builder, builder.getUnknownLoc(), plan::loopIndex(0), call.calls, /*vector=*/false);
  SmallVector<Value> arguments;
  for (auto [number, buffer, offset] : llvm::enumerate(buffers, call.offsets))
    arguments.push_back(
        plan::AddressOp::create(builder, location, elementType(plan::contentsOf(buffer).dtype), number, offset));
  for (const Size &number : call.numbers)
    arguments.push_back(plan::IndexValueOp::create(builder, location, elementType(DType::I64), number));
  plan::CallOp::create(builder, location, (name + "_" + nameOf(ir::dtypeOf(routine->getOperand(0)))).str(), arguments,
                       call.scratch, call.work);
}

} // namespace tj
