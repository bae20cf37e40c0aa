// A product with few results and a long sum, such as the covariance of a tall table, is one task for one core or one
// block. Cut along its sum, it is a batch of products, which are then added.
#include "passes/Passes.h"
#include "passes/Target.h"
#include "passes/fusion/OpClasses.h"
#include "passes/graph/Rewrite.h"

using namespace mlir;

namespace tj {

/// They follow from the shape alone, so results do not depend on the number of threads.
static std::int64_t chunksFor(Operation *product, const ir::SizeEstimates &estimates, bool isGpu) {
  constexpr double kSideOfTask = 64, kShortestChunk = 1024, kLeastWork = 1 << 20;
  const double wantedTasks = isGpu ? 256 : 16;
  const Shape &shape = ir::shapeOf(product->getResult(0));
  const double m = estimates.of(shape[0]), n = estimates.of(shape[1]);
  const double k = estimates.of(ir::shapeOf(product->getOperand(0))[1]);
  const double tasks = std::max(1.0, std::ceil(m / kSideOfTask) * std::ceil(n / kSideOfTask));
  const double chunks = std::min(wantedTasks / tasks, k / kShortestChunk);
  // A vector is at least 16 columns wide.
  return chunks < 4 || m * std::max(n, 16.0) * k < kLeastWork
             ? 1
             : static_cast<std::int64_t>(llvm::bit_floor(static_cast<unsigned>(chunks)));
}

static Value inChunks(Operation *product, std::int64_t chunks, const GraphBuilder &build) {
  Value left = product->getOperand(0), right = product->getOperand(1);
  const Size m = ir::shapeOf(left)[0], k = ir::shapeOf(left)[1], n = ir::shapeOf(right)[1];
  const Size length = floorDiv(k, chunks), whole = length * chunks;
  auto part = [&](Value matrix, std::vector<Size> start, Shape shape) {
    return build(Op::Slice, matrix,
                 {.type = {ir::dtypeOf(matrix), std::move(shape)}, .axes = {1, 1}, .sizes = std::move(start)});
  };
  Value lefts = build(Op::Transpose, build.view(Op::Reshape, part(left, {0, 0}, {m, whole}), {m, chunks, length}),
                      {.axes = {1, 0, 2}});
  Value rights = build.view(Op::Reshape, part(right, {0, 0}, {whole, n}), {chunks, length, n});
  Value sum = build(Op::ReduceSum, build(Op::Matmul, {lefts, rights}), {.axes = {0}});
  if (whole == k)
    return sum;
  Value rest = build(Op::Matmul, {part(left, {0, whole}, {m, k - whole}), part(right, {whole, 0}, {k - whole, n})});
  return build(Op::Add, {sum, rest});
}

void splitDeepProducts(ModuleOp module, const PassOptions &options) {
  const ir::SizeEstimates estimates(module);
  for (Operation *op : unfusedPrimitives(module)) {
    if (!isa<ir::MatmulOp>(op) || !isContraction(op) || hasPackedOperand(op))
      continue;
    const TensorType &type = ir::typeOf(op->getResult(0));
    if (type.rank() != 2 || !isFloat(type.dtype) || isHalf(type.dtype)) // Each chunk's sum would be rounded.
      continue;
    if (const std::int64_t chunks = chunksFor(op, estimates, Target::lookUp(options.target).isGpu); chunks > 1) {
      OpBuilder builder(op);
      op->getResult(0).replaceAllUsesWith(inChunks(op, chunks, GraphBuilder(builder, op->getLoc())));
      op->erase();
    }
  }
}

} // namespace tj
