// Replaces each `plan.kernel` with its loops for the CPU.
#include "passes/Passes.h"
#include "passes/cpu/Attention.h"
#include "passes/cpu/Contraction.h"
#include "passes/cpu/KernelGradient.h"
#include "passes/cpu/LoopEmitter.h"

using namespace mlir;

namespace tj::cpu {

static Geometry emitBody(emit::Builder &b, const KernelShape &shape, ValueEmitter &values) {
  LoopEmitter emitter(b, shape, values);
  if (plan::ContractOp product = shape.body().contraction())
    return product.getSoftmax()      ? emitAttention(b, shape, values, emitter)
           : product.getOverPixels() ? emitKernelGradient(b, shape, values, emitter)
                                     : loops::emitProduct(b, shape, values, emitter, emitContraction);
  // A map's inner loop steps all its operands by one index already, and for a stencil the search is most of the
  // compile.
  if (shape.body().block().getOps<plan::ReduceOp>().empty())
    b.function().setPassthroughAttr(OpBuilder(b.function()).getStrArrayAttr(StringRef(kAddressesAreFinal)));
  return emitter.emitTasks();
}

} // namespace tj::cpu

void tj::emitForCpu(ModuleOp module, const PassOptions &options) {
  loops::emitKernels(module, Target::lookUp(options.target, /*isGpu=*/false), cpu::emitBody);
}
