// Replaces each `plan.kernel` with the code of one GPU thread. A launch's tasks are blocks, and its grain their
// threads.
#include "ops/Error.h"
#include "passes/Passes.h"
#include "passes/cuda/Alignment.h"
#include "passes/cuda/Contraction.h"
#include "passes/cuda/GridEmitter.h"
#include "passes/cuda/LibraryProduct.h"
#include "passes/cuda/RoutineScratch.h"
#include "passes/loops/Kernels.h"

using namespace mlir;

namespace tj::cuda {

using emit::Val;
using loops::Geometry;
using loops::KernelShape;
using loops::ValueEmitter;

/// A whole block calls the routine for each value of the kernel's index.
static Geometry emitCalls(emit::Builder &b, const KernelBody &body, ValueEmitter &values, plan::CallOp call) {
  // Enough to fill a device. Each needs scratch memory of its own.
  constexpr std::int64_t kMaxBlocks = 1024, kScratchAlignment = 256;
  if (body.extents().size() > 1)
    throw Error(ErrorKind::Value, "a kernel with a plan.call has at most one index");
  const Size calls = elementCount(body.extents()), blocks = min(calls, kMaxBlocks);
  const Size bytes = ceilDiv(scratchFor(call), kScratchAlignment) * kScratchAlignment;
  values.setScratch(b.scratch(DType::U8) + blockIndex(b) * values.evaluate(bytes));
  b.forLoop(blockIndex(b), values.evaluate(calls), blockCount(b), [&](const Val &number) {
    ValueEmitter::Scope scope(values, 0, number);
    values.call(call);
    barrier(b);
  });
  return {.tasks = blocks, .work = 0, .grain = kBlockThreads, .scratch = blocks * bytes};
}

/// Gives each team a row of shared memory for each stage.
static void placeStages(emit::Builder &b, const KernelBody &body, ValueEmitter &values, int index, int teamSize) {
  constexpr std::int64_t kRowAlignment = 16;
  std::int64_t bytes = 0;
  for (auto stage : body.block().getOps<plan::StageOp>()) {
    const Size &length = body.extents()[index];
    if (teamSize == 1 || KernelBody::boundBy(stage) != IndexSet{index} || !length.isConstant())
      throw Error(ErrorKind::Value, "on a GPU, a plan.stage must be a row of constant length along the vector index");
    values.placeStage(stage, bytes, plan::loopIndex(index));
    // Beside a scan, threads past the row's end keep a value too.
    const std::int64_t padded = llvm::alignTo(length.constant(), std::min(teamSize, kWarpThreads));
    bytes += llvm::alignTo(padded * byteWidth(ir::dtypeOf(stage)), kRowAlignment);
  }
  if (bytes > 0)
    values.setScratch(sharedArray(b, DType::U8, kBlockThreads / teamSize * bytes) + threadIndex(b) / teamSize * bytes);
}

static Size emitSweeps(emit::Builder &b, const KernelShape &shape, ValueEmitter &values) {
  const KernelBody &body = shape.body();
  if (body.vectorIndices().size() > 1)
    throw Error(ErrorKind::Value, "on a GPU, a kernel has at most one vector index");
  if (body.vectorIndices().empty() && body.block().getOps<plan::StageOp>().empty())
    return GridEmitter(b, shape, values).emitGrid();
  const int index = body.vectorIndices().empty() ? 0 : *body.vectorIndices().begin();
  const ThreadTeam team(b, body.vectorIndices().empty() ? 1 : teamSizeFor(shape, index));
  placeStages(b, body, values, index, team.size());
  auto emitWith = [&](int runLength) {
    return GridEmitter(b, shape, values, runLength, team.size() > 1 ? &team : nullptr).emitGrid();
  };
  const Alignment alignment(body, index);
  if (alignment.runLength() == 1)
    return emitWith(1);
  Size blocks;
  b.ifThen(alignment.test(b, values), [&] { blocks = emitWith(alignment.runLength()); }, [&] { emitWith(1); });
  return blocks;
}

static Geometry emitBody(emit::Builder &b, const KernelShape &shape, ValueEmitter &values) {
  OpBuilder attributes(b.function());
  Geometry geometry{.tasks = 0, .work = 0, .grain = kBlockThreads};
  if (auto call = dyn_cast<plan::CallOp>(shape.body().effects().front())) {
    geometry = emitCalls(b, shape.body(), values, call);
  } else {
    if (shape.body().contraction()) {
      GridEmitter epilogue(b, shape, values);
      geometry = loops::emitProduct(b, shape, values, epilogue, emitContraction);
    } else {
      geometry.tasks = emitSweeps(b, shape, values);
    }
    // No buffer overlaps one that is written, and only a routine's threads read what others wrote.
    for (BlockArgument argument : b.function().getArguments())
      if (isa<LLVM::LLVMPointerType>(argument.getType()))
        b.function().setArgAttr(argument.getArgNumber(), LLVM::LLVMDialect::getNoAliasAttrName(),
                                attributes.getUnitAttr());
  }
  SmallVector<Attribute> bounds{attributes.getStrArrayAttr({"nvvm.maxntid", geometry.grain.str()})};
  // Unless it is told that two blocks will do, the assembler spills a small kernel's registers to fit one more on a
  // multiprocessor. A product may need all the registers that one block can have.
  if (!shape.body().contraction())
    bounds.push_back(attributes.getStrArrayAttr({"nvvm.minctasm", "2"}));
  b.function().setPassthroughAttr(attributes.getArrayAttr(bounds));
  return geometry;
}

} // namespace tj::cuda

void tj::emitForCuda(ModuleOp module, const PassOptions &options) {
  cuda::describeProducts(module);
  loops::emitKernels(module, Target::lookUp(options.target, /*isGpu=*/true), cuda::emitBody);
}
