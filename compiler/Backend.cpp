// Keeps LLVM's target machines and pass pipelines, which cost more to set up than a small kernel does to compile.
#include "compiler/Backend.h"

#include "compiler/ForkSafeMutex.h"
#include "ops/Error.h"
#include "passes/routines/Library.h"

#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/LICM.h"
#include "llvm/Transforms/Scalar/LoopPassManager.h"
#include "llvm/Transforms/Scalar/LoopRotation.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"
#include "llvm/Transforms/Utils/Mem2Reg.h"

#include <map>
#include <mutex>

namespace tj::compiler {
namespace {

std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  std::string error;
  const llvm::Target *architecture = llvm::TargetRegistry::lookupTarget(llvm::Triple(target.triple), error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard; // Only `fmuladd`: the graph passes decide what fuses.
  options.FunctionSections = !target.isGpu;             // So that the linker can put the entry first.
  // AArch64's small model counts in pages, and a kernel may lie anywhere in one.
  const auto codeModel = llvm::Triple(target.triple).isAArch64() ? llvm::CodeModel::Tiny : llvm::CodeModel::Small;
  return std::unique_ptr<llvm::TargetMachine>(
      architecture->createTargetMachine(llvm::Triple(target.triple), target.cpu, target.features, options,
                                        llvm::Reloc::PIC_, codeModel, llvm::CodeGenOptLevel::Default));
}

/// PTX has no linker, so a kernel takes the routines that it calls into its own module.
void importRoutines(llvm::Module &module, const Target &target) {
  auto isMissing = [](const llvm::Function &function) { return function.isDeclaration() && !function.isIntrinsic(); };
  if (llvm::none_of(module, isMissing))
    return;
  auto library = llvm::getLazyBitcodeModule({routinesFor(target), "routines"}, module.getContext());
  if (!library)
    throw Error(ErrorKind::Internal, "cannot read the routines: " + llvm::toString(library.takeError()));
  llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded,
                            [](llvm::Module &linked, const llvm::StringSet<> &names) {
                              for (llvm::StringRef name : names.keys())
                                linked.getNamedValue(name)->setLinkage(llvm::GlobalValue::InternalLinkage);
                            });
  if (auto missing = llvm::find_if(module, isMissing); missing != module.end())
    throw Error(ErrorKind::Value, "there is no routine " + missing->getName().str());
}

class SkipStrengthReduction : public llvm::OptPassGate {
public:
  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef pass, llvm::StringRef) const override { return pass != "Loop Strength Reduction"; }
};

/// LLVM does this too, but for x86 only after it has merged a truncation into the store, which it then forgets: the
/// wide element would be written, over its neighbours.
void unmaskSingleLaneStores(llvm::Function &function) {
  for (llvm::Instruction &instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto *store = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (!store || store->getIntrinsicID() != llvm::Intrinsic::masked_store)
      continue;
    auto *mask = llvm::dyn_cast<llvm::Constant>(store->getArgOperand(2));
    auto *type = llvm::cast<llvm::FixedVectorType>(store->getArgOperand(0)->getType());
    llvm::SmallVector<unsigned> lanes;
    for (unsigned lane = 0; mask && lane < type->getNumElements(); ++lane)
      if (mask->getAggregateElement(lane)->isOneValue())
        lanes.push_back(lane);
    if (lanes.size() != 1)
      continue;
    llvm::IRBuilder<> builder(store);
    builder.CreateAlignedStore(builder.CreateExtractElement(store->getArgOperand(0), lanes[0]),
                               builder.CreateConstGEP1_32(type->getElementType(), store->getArgOperand(1), lanes[0]),
                               llvm::Align(1));
    store->eraseFromParent();
  }
}

/// Compiles one module at a time.
class Backend {
public:
  Backend(const Target &target, llvm::CodeGenFileType fileType)
      : target(target), machine(createMachine(target)), library(machine->getTargetTriple()) {
    library.disableAllFunctions();
    codePasses.add(new llvm::TargetLibraryInfoWrapperPass(library));
    if (machine->addPassesToEmitFile(codePasses, stream, nullptr, fileType))
      throw Error(ErrorKind::Internal, "LLVM cannot emit code for " + target.name);

    functionAnalyses.registerPass([&] { return llvm::TargetLibraryAnalysis(library); });
    builder.registerModuleAnalyses(moduleAnalyses);
    builder.registerCGSCCAnalyses(callGraphAnalyses);
    builder.registerFunctionAnalyses(functionAnalyses);
    builder.registerLoopAnalyses(loopAnalyses);
    builder.crossRegisterProxies(loopAnalyses, functionAnalyses, callGraphAnalyses, moduleAnalyses);

    // The emitters write final loops, so there is no vectorizer or unroller; nor loop idioms, which call libc.
    irPasses.addPass(llvm::PromotePass());
    irPasses.addPass(llvm::EarlyCSEPass());
    irPasses.addPass(llvm::InstCombinePass());
    llvm::LoopPassManager loopPasses;
    loopPasses.addPass(llvm::LoopRotatePass());
    loopPasses.addPass(llvm::LICMPass(llvm::LICMOptions()));
    irPasses.addPass(llvm::createFunctionToLoopPassAdaptor(std::move(loopPasses), /*UseMemorySSA=*/true));
    irPasses.addPass(llvm::SimplifyCFGPass());
  }

  void optimize(llvm::Module &module) {
    module.setTargetTriple(machine->getTargetTriple());
    module.setDataLayout(machine->createDataLayout());
    if (target.isGpu)
      importRoutines(module, target);
    // A preemptible symbol would be reached through a table that the loader fills.
    for (llvm::GlobalValue &global : module.global_values())
      global.setDSOLocal(!global.isDeclaration());
    for (llvm::Function &function : module) {
      if (function.isDeclaration())
        continue;
      function.setDoesNotThrow();
      function.addFnAttr("target-cpu", target.cpu);
      function.addFnAttr("tune-cpu", target.tune);
      function.addFnAttr("target-features", target.features);
      function.addFnAttr("prefer-vector-width", "512");
      function.addFnAttr("no-builtins");
      irPasses.run(function, functionAnalyses);
      unmaskSingleLaneStores(function);
      if (function.hasFnAttribute(kAddressesAreFinal))
        module.getContext().setOptPassGate(skipStrengthReduction);
    }
    functionAnalyses.clear();
  }

  /// Valid until the next call.
  std::string_view emit(llvm::Module &module) {
    optimize(module);
    output.clear();
    codePasses.run(module);
    return output.str();
  }

private:
  const Target &target;
  std::unique_ptr<llvm::TargetMachine> machine;
  llvm::TargetLibraryInfoImpl library;

  llvm::PassBuilder builder{machine.get()};
  llvm::LoopAnalysisManager loopAnalyses;
  llvm::FunctionAnalysisManager functionAnalyses;
  llvm::CGSCCAnalysisManager callGraphAnalyses;
  llvm::ModuleAnalysisManager moduleAnalyses;
  llvm::FunctionPassManager irPasses;

  SkipStrengthReduction skipStrengthReduction;
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream{output};
  llvm::legacy::PassManager codePasses;
};

/// The backends that no thread is using, by target. They are never destroyed: a thread may compile during exit.
class BackendShelf {
public:
  static BackendShelf &get() {
    static auto *shelf = new BackendShelf;
    return *shelf;
  }

  std::unique_ptr<Backend> take(const Target &target) {
    {
      std::lock_guard lock(forkSafeMutex());
      if (auto node = idle.extract(target.name))
        return std::move(node.mapped());
    }
    return std::make_unique<Backend>(target, llvm::CodeGenFileType::ObjectFile);
  }

  void putBack(const Target &target, std::unique_ptr<Backend> backend) {
    std::lock_guard lock(forkSafeMutex());
    idle.emplace(target.name, std::move(backend));
  }

private:
  std::multimap<std::string, std::unique_ptr<Backend>> idle;
};

} // namespace

Blob emitBlob(LlvmKernel &kernel, const Target &target) {
  if (target.isGpu) {
    std::string ptx = emitAssembly(kernel, target);
    return {ptx.c_str(), ptx.c_str() + ptx.size() + 1};
  }
  std::unique_ptr<Backend> backend = BackendShelf::get().take(target);
  Blob blob = link(backend->emit(*kernel.module), kernel.entry, routinesFor(target));
  BackendShelf::get().putBack(target, std::move(backend));
  return blob;
}

std::string emitAssembly(LlvmKernel &kernel, const Target &target) {
  return std::string(Backend(target, llvm::CodeGenFileType::AssemblyFile).emit(*kernel.module));
}

std::string emitOptimizedIr(LlvmKernel &kernel, const Target &target) {
  Backend(target, llvm::CodeGenFileType::Null).optimize(*kernel.module);
  std::string text;
  llvm::raw_string_ostream(text) << *kernel.module;
  return text;
}

} // namespace tj::compiler
