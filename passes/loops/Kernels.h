// What the devices' emitting passes share: a module for each kernel, and the geometry of its launches.
#pragma once

#include "passes/loops/Contraction.h"
#include "passes/loops/SweepEmitter.h"

namespace tj::loops {

/// How a launch is shared out, in the kernel's symbols. See the kernel ABI.
struct Geometry {
  Size tasks, work, grain = 1, scratch = 0;
};

using KernelEmitter = llvm::function_ref<Geometry(emit::Builder &, const KernelShape &, ValueEmitter &)>;
/// Replaces each `plan.kernel` with a module that holds what `emitBody` makes of it, and gives its launches their
/// geometry.
void emitKernels(mlir::ModuleOp module, const Target &target, KernelEmitter emitBody);

using ContractionEmitter =
    llvm::function_ref<ContractionLaunch(emit::Builder &, const Contraction &, SizeEmitter, Epilogue)>;
/// Of an operand of a `plan.contract`. Throws unless that is a load whose address is linear in the index.
Size strideOfOperand(const KernelBody &body, mlir::Value operand, int index);

/// Gives the indices of a contraction's batch, its row, and the index of `lanes` their values. Each has a scope of its
/// own, so that addresses add the column last.
class RunScope {
public:
  RunScope(ValueEmitter &values, llvm::ArrayRef<emit::Val> batch, const emit::Val &row, const emit::Val &column,
           const Lanes &lanes);

private:
  ValueEmitter::Scope ofBatch, ofRow, ofColumns;
};

/// All that follows a kernel's contraction.
void emitEpilogue(const KernelBody &body, ValueEmitter &values, SweepEmitter &sweeps, const ResultRun &run);

/// The body of a kernel that has a `plan.contract`.
Geometry emitProduct(emit::Builder &b, const KernelShape &shape, ValueEmitter &values, SweepEmitter &sweeps,
                     ContractionEmitter emitContraction);

} // namespace tj::loops
