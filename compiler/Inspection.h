// What a report shows of a graph, gathered while it is compiled.
#pragma once

#include "compiler/Compiler.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace tj::compiler {

/// The ops of `@main` in order, each with the places of those that it reads. A fusion, a loop or a branch is one op.
llvm::json::Array describeOps(mlir::ModuleOp module);
/// The source lines, arithmetic and memory traffic of each `plan.compute` in `@main`, in the order of their launches.
llvm::json::Array describeCosts(mlir::ModuleOp module, const SymbolValues &sizes);
/// The launches and the temporaries in a file that `compileToFile` gave.
llvm::json::Object describePlan(std::span<const std::uint8_t> file);

/// Makes these the typical sizes.
void assumeSizes(mlir::ModuleOp module, const SymbolValues &sizes);
llvm::json::Value jsonText(llvm::StringRef text);

} // namespace tj::compiler
