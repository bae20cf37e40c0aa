// The passes, each a function over a module, and the pipelines that they form.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace tj {

struct PassOptions {
  int level = 2;
  bool strictMath = false;
  /// As for `Target::lookUp`.
  std::string target = {};
  /// Report each rewrite that changes values as a remark.
  bool remarks = false;
};

// Passes.td describes each. They throw `Error` for IR that they cannot take.
void splitComplex(mlir::ModuleOp module, const PassOptions &options);
void prune(mlir::ModuleOp module, const PassOptions &options);
void simplify(mlir::ModuleOp module, const PassOptions &options);
void stabilize(mlir::ModuleOp module, const PassOptions &options);
void unmask(mlir::ModuleOp module, const PassOptions &options);
void selectFirst(mlir::ModuleOp module, const PassOptions &options);
void hoist(mlir::ModuleOp module, const PassOptions &options);
void sinkTransposes(mlir::ModuleOp module, const PassOptions &options);
void reduceRowsFirst(mlir::ModuleOp module, const PassOptions &options);
void updateSparsely(mlir::ModuleOp module, const PassOptions &options);
void lowerConvGradients(mlir::ModuleOp module, const PassOptions &options);
void packKernels(mlir::ModuleOp module, const PassOptions &options);
void narrowProducts(mlir::ModuleOp module, const PassOptions &options);
void foldScales(mlir::ModuleOp module, const PassOptions &options);
void formAttention(mlir::ModuleOp module, const PassOptions &options);
void mergeProducts(mlir::ModuleOp module, const PassOptions &options);
void prepareWeights(mlir::ModuleOp module, const PassOptions &options);
void splitDeepProducts(mlir::ModuleOp module, const PassOptions &options);
void formFma(mlir::ModuleOp module, const PassOptions &options);
void dropFills(mlir::ModuleOp module, const PassOptions &options);
void splitConcat(mlir::ModuleOp module, const PassOptions &options);
void fuse(mlir::ModuleOp module, const PassOptions &options);
void lowerToPlan(mlir::ModuleOp module, const PassOptions &options);
void joinFields(mlir::ModuleOp module, const PassOptions &options);
void simplifyIndices(mlir::ModuleOp module, const PassOptions &options);
void splitReductions(mlir::ModuleOp module, const PassOptions &options);
void outlineKernels(mlir::ModuleOp module, const PassOptions &options);
void planMemory(mlir::ModuleOp module, const PassOptions &options);
void scheduleForCpu(mlir::ModuleOp module, const PassOptions &options);
void emitForCpu(mlir::ModuleOp module, const PassOptions &options);
void turnRows(mlir::ModuleOp module, const PassOptions &options);
void scheduleForCuda(mlir::ModuleOp module, const PassOptions &options);
void emitForCuda(mlir::ModuleOp module, const PassOptions &options);

/// The stretches of the pipeline, in order. Each leaves alone what is already past it.
enum class Phase : std::uint8_t { Simplify, Fuse, Plan, Schedule, Emit };
void addPhase(mlir::OpPassManager &passes, Phase phase, const PassOptions &options);

/// Gives each pass a command-line flag.
void registerPasses();

} // namespace tj
