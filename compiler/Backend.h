// LLVM's part of compiling a kernel: a short optimization pipeline, then machine code.
#pragma once

#include "compiler/Linker.h"
#include "passes/Target.h"

#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"

namespace tj::compiler {

/// A kernel as LLVM IR. It has a context of its own, so any thread may take it further.
struct LlvmKernel {
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;
  std::string entry;
};

/// These three are thread-safe, and change the module. A GPU's blob is its PTX and a final NUL.
Blob emitBlob(LlvmKernel &kernel, const Target &target);
std::string emitAssembly(LlvmKernel &kernel, const Target &target);
std::string emitOptimizedIr(LlvmKernel &kernel, const Target &target);

} // namespace tj::compiler
