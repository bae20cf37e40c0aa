#include "compiler/Output.h"

#include "compiler/Cache.h"
#include "compiler/CodeGen.h"
#include "compiler/FileWriter.h"
#include "dialects/plan/Plan.h"
#include "passes/Interruption.h"

using namespace mlir;

namespace tj::compiler {

void addToHash(Hash &hash, const Target &target) {
  for (const std::string &text : {target.nameInFiles, target.cpu, target.tune, target.features})
    hash.add(text);
  hash.add(target.l2Bytes);
}

llvm::StringMap<Hash> hashKernels(ModuleOp module, const Target &target) {
  llvm::StringMap<Hash> keys;
  for (auto kernel : module.getOps<plan::KernelOp>()) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    kernel->print(stream, OpPrintingFlags().useLocalScope().assumeVerified().enableDebugInfo(false));
    Hash &key = keys[kernel.getSymName()];
    key.add(std::string_view(text).substr(text.find(" typical "))); // The name makes no difference to the code.
    addToHash(key, target);
  }
  return keys;
}

std::vector<std::uint8_t> compileToFile(ModuleOp module, const Target &target, const llvm::StringMap<Hash> &keys) {
  llvm::StringMap<Blob> code;
  SmallVector<StringRef> missing;
  KernelBatch batch(target);
  for (auto kernel : module.getOps<ModuleOp>()) {
    stopIfAsked();
    StringRef name = kernel.getName().value_or("");
    if (std::optional<Blob> cached = keys.contains(name) ? Cache::global().find(keys.at(name)) : std::nullopt) {
      code[name] = std::move(*cached);
    } else {
      batch.add(kernel);
      kernel.getBody()->clear(); // The next kernels can then take its memory.
      missing.push_back(name);
    }
  }
  for (auto [name, blob] : llvm::zip_equal(missing, batch.finish())) {
    if (keys.contains(name))
      Cache::global().store(keys.at(name), blob);
    code[name] = std::move(blob);
  }
  return writeFile(module, target, code);
}

std::string compileToText(ModuleOp module, const Target &target, bool asAssembly) {
  std::string text;
  for (auto kernel : module.getOps<ModuleOp>()) {
    stopIfAsked();
    text += asAssembly ? printAssembly(kernel, target) : printLlvmIr(kernel, target);
  }
  return text;
}

} // namespace tj::compiler
