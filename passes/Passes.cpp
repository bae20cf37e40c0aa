#include "passes/Passes.h"

#include "dialects/plan/Plan.h"
#include "ops/Error.h"
#include "passes/Interruption.h"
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

#define GET_kPasses_IMPL
#include "passes/Passes.inc"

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
    stopIfAsked();
    entry.run(getOperation(), {level, strictMath, target, remarks});
  } catch (const Error &error) {
    InFlightDiagnostic report = emitError(getOperation().getLoc(), error.what());
    report.getUnderlyingDiagnostic()->getMetadata().emplace_back(static_cast<int>(error.kind()));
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
    add(updateSparsely);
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
    add(splitDeepProducts, options.level >= 2);
    add(formFma, options.level >= 2 && !options.strictMath);
    add(dropFills, options.level >= 2);
    add(splitConcat);
    add(fuse);
    break;
  case Phase::Plan:
    add(lowerToPlan);
    add(joinFields, options.level >= 2 && !isGpu);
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
