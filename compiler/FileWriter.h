// From a plan and its kernels' code to the bytes of a graph file.
#pragma once

#include "compiler/Linker.h"
#include "passes/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace tj::compiler {

/// Reads the module's `tj.symbol`s and its programs `@main` and, if there is one, `@prepare`. Each launch must have a
/// geometry, and its kernel an entry in `code`. The file holds no weights. Throws `Error` for a plan that cannot run.
std::vector<std::uint8_t> writeFile(mlir::ModuleOp module, const Target &target, const llvm::StringMap<Blob> &code);

} // namespace tj::compiler
