// From an emitted kernel to machine code.
//
// A kernel module holds one public `llvm.func`, whose body mixes the scf, arith, vector (1-d) and llvm dialects, and
// maybe constant `llvm.mlir.global` tables. Everything here converts the module in place, and throws `Error` if an op
// has no lowering or the code would call a library. `target` must come from `Target::lookUp`.
#pragma once

#include "compiler/Linker.h"
#include "passes/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace tj::compiler {

/// Compiles kernels for one target. Only `add` touches MLIR; LLVM runs on other threads meanwhile.
class KernelBatch {
public:
  explicit KernelBatch(const Target &target);
  ~KernelBatch();

  /// The module may be erased once this returns.
  void add(mlir::ModuleOp module);
  /// The code of each kernel, in the order of `add`. Call it once.
  std::vector<Blob> finish();

private:
  class Queue;
  std::unique_ptr<Queue> queue;
};

/// A batch of one.
Blob compileKernel(mlir::ModuleOp module, const Target &target);

/// The LLVM IR after optimization.
std::string printLlvmIr(mlir::ModuleOp module, const Target &target);
std::string printAssembly(mlir::ModuleOp module, const Target &target);

} // namespace tj::compiler
