// Replaces each `plan.kernel` with the code of one GPU thread. A launch's tasks are blocks, and its grain their
// threads.
#include "ops/Error.h"
#include "passes/Passes.h"
#include "passes/cuda/Alignment.h"
#include "passes/cuda/AttentionEmitter.h"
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

static Geometry emitSweeps(emit::Builder &b, const KernelShape &shape, ValueEmitter &values) {
  const KernelBody &body = shape.body();
  if (body.vectorIndices().size() > 1)
    throw Error(ErrorKind::Value, "on a GPU, a kernel has at most one vector index");
  const int index = body.vectorIndices().empty() ? 0 : *body.vectorIndices().begin();
  const Sharing sharing = body.vectorIndices().empty() ? Sharing() : Sharing(shape, index);
  for (auto stage : body.block().getOps<plan::StageOp>())
    if (!sharing.isOneStep || KernelBody::boundBy(stage) != IndexSet{index})
      throw Error(ErrorKind::Value,
                  "on a GPU, a plan.stage must be a short row of constant length along the vector index");
  ThreadTeam team(b, sharing);
  auto emitWith = [&](int run) {
    return GridEmitter(b, shape, values, sharing, run, sharing.team > 1 ? &team : nullptr).emitGrid();
  };
  Geometry geometry{.tasks = 0, .work = 0, .grain = sharing.blockThreads()};
  const Alignment alignment(body, index, static_cast<int>(llvm::bit_ceil<unsigned>(sharing.elements)));
  if (alignment.runLength() == 1)
    geometry.tasks = emitWith(1);
  else
    b.ifThen(
        alignment.test(b, values), [&] { geometry.tasks = emitWith(alignment.runLength()); }, [&] { emitWith(1); });
  return geometry;
}

static Geometry emitBody(emit::Builder &b, const KernelShape &shape, ValueEmitter &values) {
  OpBuilder attributes(b.function());
  Geometry geometry{.tasks = 0, .work = 0, .grain = kBlockThreads};
  if (auto call = dyn_cast<plan::CallOp>(shape.body().effects().front())) {
    geometry = emitCalls(b, shape.body(), values, call);
  } else {
    if (plan::ContractOp product = shape.body().contraction()) {
      if (product.getOverPixels())
        throw Error(ErrorKind::Value,
                    "a GPU has no kernel that sums over pixels; tj-lower-conv-gradients makes a matmul");
      GridEmitter sweeps(b, shape, values);
      if (product.getSoftmax()) {
        geometry.tasks =
            (fitsRegisters(shape.body()) ? attendInRegisters : attendInSharedMemory)(b, shape, values, sweeps);
      } else {
        geometry = loops::emitProduct(b, shape, values, sweeps, [&](auto &&...arguments) {
          return emitContraction(arguments..., SharedResults(b, shape.body(), values));
        });
      }
    } else {
      geometry = emitSweeps(b, shape, values);
    }
    // No buffer overlaps one that is written, and only a routine's threads read what others wrote.
    for (BlockArgument argument : b.function().getArguments())
      if (isa<LLVM::LLVMPointerType>(argument.getType()))
        b.function().setArgAttr(argument.getArgNumber(), LLVM::LLVMDialect::getNoAliasAttrName(),
                                attributes.getUnitAttr());
  }
  tellAssembler(b, "maxntid", geometry.grain.constant());
  return geometry;
}

} // namespace tj::cuda

void tj::emitForCuda(ModuleOp module, const PassOptions &options) {
  cuda::describeProducts(module);
  loops::emitKernels(module, Target::lookUp(options.target, /*isGpu=*/true), cuda::emitBody);
}
