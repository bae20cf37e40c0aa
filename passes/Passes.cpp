#include "passes/Passes.h"

#include "dialects/plan/Plan.h"
#include "ops/Error.h"
#include "passes/Target.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace tj {
namespace {

using PassFunction = void (*)(ModuleOp, const PassOptions &);

struct PassEntry {
  PassFunction run;
  StringRef flag, description;
};

constexpr PassEntry kPasses[] = {
    {splitComplex, "tj-split-complex", "Rewrite ops on complex tensors as ops on their real and imaginary parts"},
    {prune, "tj-prune", "Drop what no result needs, and check indices apart where no kernel would do so in time"},
    {simplify, "tj-simplify", "Fold constants, apply exact algebra, merge views, and drop repeated and dead ops"},
    {stabilize, "tj-stabilize", "Rewrite log(exp(a)) and its kin into forms that do not overflow"},
    {unmask, "tj-unmask", "Compute all elements and select, where a mask packs some only to assign or sum them"},
    {selectFirst, "tj-select-first", "Select between operands, where both arms of a select compute the same dear op"},
    {hoist, "tj-hoist", "Move work out of loops: what no round changes and, from level 2, products of scanned rows"},
    {updateSparsely, "tj-update-sparsely", "Add the gradient of a gather only to the elements that it read"},
    {sinkTransposes, "tj-sink-transposes", "Keep channels last from one convolution to the next"},
    {reduceRowsFirst, "tj-reduce-rows-first", "Reduce down many rows before reducing a short last axis"},
    {lowerConvGradients, "tj-lower-conv-gradients",
     "Sum the gradients of kernels in chunks, as one kernel or a matmul"},
    {narrowProducts, "tj-narrow-products",
     "Multiply by weights in 16, 8 or 4 bits as they are, and 8-bit data as integers"},
    {foldScales, "tj-fold-scales", "Fold a known scale of each channel, as of batch norm, into the weights before it"},
    {formAttention, "tj-form-attention", "Turn a matmul of a softmax of a matmul into tj.attend"},
    {mergeProducts, "tj-merge-products", "Multiply one matrix by several weights at once"},
    {prepareWeights, "tj-prepare-weights", "Move work on weights into @prepare; from level 2, pack matrices there"},
    {packKernels, "tj-pack-kernels", "Pack the kernels of a large convolution on each call, if they are no weights"},
    {formFma, "tj-form-fma", "Fuse each product with one use into the sum that uses it"},
    {splitConcat, "tj-split-concat",
     "Turn concatenations into writes to slices of their results, or leave them to fusion"},
    {fuse, "tj-fuse", "Group ops into kernels; below level 2, each op with only its views"},
    {lowerToPlan, "tj-to-plan", "Give values buffers, in place where possible, and write kernels in index notation"},
    {simplifyIndices, "plan-simplify-indices", "Split and merge loop indices until addresses are linear and few"},
    {splitReductions, "plan-split-reductions",
     "Reduce long axes in chunks, then combine the chunks in a second kernel"},
    {outlineKernels, "plan-outline-kernels", "Turn symbols and offsets into launch arguments, and share equal kernels"},
    {planMemory, "plan-memory", "Place temporaries in one arena; from level 2, reuse its space"},
    {scheduleForCpu, "cpu-schedule", "Choose vector indices, and the values to keep in scratch memory"},
    {emitForCpu, "cpu-emit", "Emit each kernel's loops, and give its launches their geometry"},
    {turnRows, "cuda-turn-rows", "Make a row by a matrix a matrix by a column, which is a reduction"},
    {scheduleForCuda, "cuda-schedule", "Choose the index that threads step along, and the rows to keep in registers"},
    {emitForCuda, "cuda-emit", "Emit what each thread of a kernel does, and give its launches their blocks"},
};

/// Makes an MLIR pass of one entry of the table.
class TablePass : public OperationPass<ModuleOp> {
public:
  TablePass(const PassEntry &entry, const PassOptions &options)
      : OperationPass(TypeID::getFromOpaquePointer(&entry)), entry(entry) {
    level = options.level;
    strictMath = options.strictMath;
    target = options.target;
    remarks = options.remarks;
  }

  StringRef getName() const override { return entry.flag; }
  StringRef getArgument() const override { return entry.flag; }
  StringRef getDescription() const override { return entry.description; }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<TablePass>(entry, PassOptions()); }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<plan::PlanDialect>();
    if (entry.run == emitForCpu || entry.run == emitForCuda)
      registry.insert<arith::ArithDialect, LLVM::LLVMDialect, scf::SCFDialect, vector::VectorDialect>();
  }

  void runOnOperation() override try {
    entry.run(getOperation(), {level, strictMath, target, remarks});
  } catch (const Error &error) {
    emitError(getOperation().getLoc(), error.what());
    signalPassFailure();
  }

private:
  const PassEntry &entry;
  Option<int> level{*this, "level", llvm::cl::desc("0, 1 or 2")};
  Option<bool> strictMath{*this, "strict-math", llvm::cl::desc("Round as the plain code does")};
  Option<std::string> target{*this, "target", llvm::cl::desc("such as avx2, avx512, cuda or native")};
  Option<bool> remarks{*this, "remarks", llvm::cl::desc("Report rewrites that change values")};
};

} // namespace

void addPhase(OpPassManager &passes, Phase phase, const PassOptions &options) {
  auto add = [&](PassFunction run, bool wanted = true) {
    if (wanted)
      passes.addPass(std::make_unique<TablePass>(
          *llvm::find_if(kPasses, [&](const PassEntry &entry) { return entry.run == run; }), options));
  };
  const bool isGpu = Target::lookUp(options.target).isGpu;
  switch (phase) {
  case Phase::Simplify:
    add(splitComplex);
    add(simplify, options.level >= 1);
    add(prune);
    add(stabilize, options.level >= 1 && !options.strictMath);
    break;
  case Phase::Fuse:
    add(unmask, options.level >= 2);
    add(selectFirst, options.level >= 2);
    add(hoist, options.level >= 1);
    add(updateSparsely, options.level >= 2 && !options.strictMath);
    add(sinkTransposes, options.level >= 2);
    add(reduceRowsFirst, options.level >= 2);
    add(lowerConvGradients);
    add(narrowProducts, options.level >= 2 && !options.strictMath);
    add(foldScales, options.level >= 2 && !options.strictMath);
    add(formAttention, options.level >= 2 && !options.strictMath);
    add(mergeProducts, options.level >= 2);
    add(turnRows, isGpu);
    add(prepareWeights, options.level >= 1);
    add(packKernels, options.level >= 2 && !isGpu);
    add(formFma, options.level >= 2 && !options.strictMath);
    add(splitConcat);
    add(fuse);
    break;
  case Phase::Plan:
    add(lowerToPlan);
    add(simplifyIndices);
    add(splitReductions);
    add(simplifyIndices);
    add(outlineKernels);
    add(planMemory);
    break;
  case Phase::Schedule:
    add(isGpu ? scheduleForCuda : scheduleForCpu);
    break;
  case Phase::Emit:
    add(isGpu ? emitForCuda : emitForCpu);
    break;
  }
}

void registerPasses() {
  for (const PassEntry &entry : kPasses)
    registerPass([&entry] { return std::make_unique<TablePass>(entry, PassOptions()); });
}

} // namespace tj
