// Lowers kernels to LLVM IR in one conversion, and spreads LLVM's work over threads.
#include "compiler/CodeGen.h"

#include "compiler/Backend.h"
#include "compiler/Compiler.h"
#include "compiler/ForkSafeMutex.h"
#include "ops/Error.h"
#include "tracejit/runtime.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/DialectConversion.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

namespace tj::compiler {
namespace {

std::atomic<std::int64_t> compiledCount = 0;

/// The conversion to LLVM IR, set up for one MLIR context.
class Lowering {
public:
  explicit Lowering(mlir::MLIRContext &context) : types(&prepare(context)), legal(context) {
    mlir::RewritePatternSet set(&context);
    mlir::populateSCFToControlFlowConversionPatterns(set);
    mlir::cf::populateControlFlowToLLVMConversionPatterns(types, set);
    mlir::arith::populateCeilFloorDivExpandOpsPatterns(set);
    mlir::arith::populateArithToLLVMConversionPatterns(types, set);
    mlir::vector::populateVectorMaskMaterializationPatterns(set, /*force32BitVectorIndices=*/true);
    mlir::vector::populateVectorInsertExtractStridedSliceTransforms(set);
    mlir::populateVectorToLLVMConversionPatterns(types, set);
    mlir::ub::populateUBToLLVMConversionPatterns(types, set);
    patterns = std::move(set);
    legal.addLegalOp<mlir::ModuleOp>();
  }

  LlvmKernel run(mlir::ModuleOp module) const {
    std::string reason;
    mlir::ScopedDiagnosticHandler handler(module.getContext(),
                                          [&](mlir::Diagnostic &diagnostic) { reason += ": " + diagnostic.str(); });
    LlvmKernel kernel;
    for (auto function : module.getOps<mlir::LLVM::LLVMFuncOp>())
      if (!function.isExternal() && function.getLinkage() == mlir::LLVM::Linkage::External)
        kernel.entry = function.getName();
    kernel.context = std::make_unique<llvm::LLVMContext>();

    mlir::ConversionConfig config;
    config.allowPatternRollback = false;
    if (mlir::succeeded(mlir::applyFullConversion(module, legal, patterns, config)))
      kernel.module = mlir::translateModuleToLLVMIR(module, *kernel.context, kernel.entry);
    if (!kernel.module)
      throw Error(ErrorKind::Internal, "cannot lower kernel '" + kernel.entry + "' to LLVM" + reason);
    return kernel;
  }

private:
  static mlir::MLIRContext &prepare(mlir::MLIRContext &context) {
    mlir::DialectRegistry registry;
    mlir::registerBuiltinDialectTranslation(registry);
    mlir::registerLLVMDialectTranslation(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<mlir::cf::ControlFlowDialect, mlir::LLVM::LLVMDialect>();
    return context;
  }

  mlir::LLVMTypeConverter types;
  mlir::LLVMConversionTarget legal;
  mlir::FrozenRewritePatternSet patterns;
};

} // namespace

/// Threads last only as long as the batch, so none is ever missing after a fork.
class KernelBatch::Queue {
public:
  explicit Queue(const Target &target) : target(target) {}

  ~Queue() {
    {
      std::lock_guard lock(mutex);
      jobs.clear();
    }
    close();
    for (std::thread &worker : workers)
      worker.join();
  }

  void add(mlir::ModuleOp module) {
    // A lone kernel is not worth a thread, so one starts only when another kernel follows.
    if (!blobs.empty() && std::ssize(workers) + 1 < tj_get_num_threads())
      tryToStartWorker();
    if (!lowering)
      lowering.emplace(*module.getContext());
    std::packaged_task<Blob()> job([this, lowered = lowering->run(module)]() mutable {
      const std::shared_lock noForks = holdOffForks();
      LlvmKernel kernel = std::move(lowered); // Freed here, and not along with the result.
      ++compiledCount;
      return emitBlob(kernel, target);
    });
    blobs.push_back(job.get_future());
    std::unique_lock lock(mutex);
    jobs.push_back(std::move(job));
    changed.notify_one();
    // A kernel that waits holds its LLVM context, so this thread helps once the workers have enough.
    if (jobs.size() > 2 * (workers.size() + 1))
      runFirst(std::move(lock));
  }

  std::vector<Blob> finish() {
    close();
    work();
    std::vector<Blob> results;
    results.reserve(blobs.size());
    for (std::future<Blob> &blob : blobs)
      results.push_back(blob.get());
    return results;
  }

private:
  void tryToStartWorker() {
    try {
      workers.emplace_back([this] { work(); });
    } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch): `finish` does what no worker has.
    }
  }

  void close() {
    std::lock_guard lock(mutex);
    isClosed = true;
    changed.notify_all();
  }

  void work() {
    while (true) {
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return isClosed || !jobs.empty(); });
      if (jobs.empty())
        return;
      runFirst(std::move(lock));
    }
  }

  void runFirst(std::unique_lock<std::mutex> lock) {
    std::packaged_task<Blob()> job = std::move(jobs.front());
    jobs.pop_front();
    lock.unlock();
    job();
  }

  const Target &target;
  std::optional<Lowering> lowering;
  std::vector<std::future<Blob>> blobs;
  std::vector<std::thread> workers;

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::packaged_task<Blob()>> jobs;
  bool isClosed = false;
};

KernelBatch::KernelBatch(const Target &target) : queue(std::make_unique<Queue>(target)) {}
KernelBatch::~KernelBatch() = default;
void KernelBatch::add(mlir::ModuleOp module) { queue->add(module); }
std::vector<Blob> KernelBatch::finish() { return queue->finish(); }

Blob compileKernel(mlir::ModuleOp module, const Target &target) {
  KernelBatch batch(target);
  batch.add(module);
  return std::move(batch.finish().front());
}

std::string printLlvmIr(mlir::ModuleOp module, const Target &target) {
  LlvmKernel kernel = Lowering(*module.getContext()).run(module);
  return emitOptimizedIr(kernel, target);
}

std::string printAssembly(mlir::ModuleOp module, const Target &target) {
  LlvmKernel kernel = Lowering(*module.getContext()).run(module);
  return emitAssembly(kernel, target);
}

std::int64_t kernelsCompiled() { return compiledCount; }

} // namespace tj::compiler
