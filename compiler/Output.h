// What becomes of a module whose kernels are emitted: a file, LLVM IR or assembly. Each converts the kernels in place.
#pragma once

#include "ops/Hash.h"
#include "passes/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace tj::compiler {

/// A cache key for the code of each `plan.kernel`, by its name. Take them before the kernels are emitted.
llvm::StringMap<Hash> hashKernels(mlir::ModuleOp module, const Target &target);
/// All about a target that emitted code depends on.
void addToHash(Hash &hash, const Target &target);

/// Kernels without a key are compiled and not cached.
std::vector<std::uint8_t> compileToFile(mlir::ModuleOp module, const Target &target, const llvm::StringMap<Hash> &keys);
std::string compileToText(mlir::ModuleOp module, const Target &target, bool asAssembly);

} // namespace tj::compiler
