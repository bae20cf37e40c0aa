// tj-opt: MLIR's driver, with our passes, our pipelines and the way on to code.
#include "compiler/Compiler.h"
#include "compiler/Output.h"
#include "dialects/plan/Plan.h"
#include "ops/Error.h"
#include "passes/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace tj::compiler {
namespace {

enum class Level : std::uint8_t { O0, O1, O2 };
/// The first five stand for the phases.
enum class Emit : std::uint8_t { Simplified, Optimized, Plan, Scheduled, Loops, Llvm, Asm, File };

struct Flags {
  cl::opt<Level> level{cl::desc("Run the pipeline of a level, after any passes named:"), cl::init(Level::O2),
                       cl::values(clEnumValN(Level::O0, "O0", "A kernel for each op"),
                                  clEnumValN(Level::O1, "O1", "Also fold, simplify and stabilize"),
                                  clEnumValN(Level::O2, "O2", "Also fuse, pack weights and reuse memory"))};
  cl::opt<Emit> emit{"emit", cl::desc("Run the pipeline (at -O2 by default) up to:"), cl::init(Emit::Optimized),
                     cl::values(clEnumValN(Emit::Simplified, "simplified", "The graph before fusion"),
                                clEnumValN(Emit::Optimized, "optimized", "The fused graph (where -O stops)"),
                                clEnumValN(Emit::Scheduled, "plan", "Buffers, launches and kernels in index notation"),
                                clEnumValN(Emit::Loops, "loops", "Kernels in the scf, arith and vector dialects"),
                                clEnumValN(Emit::Llvm, "llvm", "LLVM IR"), clEnumValN(Emit::Asm, "asm", "Assembly"),
                                clEnumValN(Emit::File, "file", "A graph file for tj-run"))};
  cl::opt<std::string> target{"target", cl::desc("such as avx2, avx512 or cuda; by default this machine")};
  cl::opt<bool> strictMath{"strict-math", cl::desc("No stability rewrites and no fused multiply-add")};
};

/// Writes what is no longer MLIR.
class WriteCode : public PassWrapper<WriteCode, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(WriteCode)
  WriteCode(const Flags &flags, raw_ostream &output) : flags(flags), output(output) {}
  StringRef getName() const override { return "write-code"; }

  void runOnOperation() override try {
    const Target &target = Target::lookUp(flags.target);
    OwningOpRef<ModuleOp> module = getOperation().clone(); // Code generation uses up the kernels.
    if (flags.emit == Emit::File)
      output << llvm::toStringRef(compileToFile(*module, target, {}));
    else
      output << compileToText(*module, target, flags.emit == Emit::Asm);
  } catch (const Error &error) {
    emitError(getOperation().getLoc(), error.what());
    signalPassFailure();
  }

private:
  const Flags &flags;
  raw_ostream &output;
};

constexpr llvm::StringLiteral kOverview = R"(tracejit's optimizer: runs passes on the text that ir() prints

Examples:
  tj-opt graph.mlir -O2 --mlir-print-ir-after-all
  tj-opt graph.mlir --emit=file -o graph.tj
)";

} // namespace

int optMain(int argc, char **argv) try {
  Flags flags;
  registerPasses();
  DialectRegistry registry;
  registry.insert<ir::TjDialect, plan::PlanDialect, arith::ArithDialect, LLVM::LLVMDialect, scf::SCFDialect,
                  vector::VectorDialect>();
  auto [inputPath, outputPath] = registerAndParseCLIOptions(argc, argv, kOverview, registry);

  Target::lookUp(flags.target); // An unknown one is reported here, outside MLIR's frames.

  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(inputPath, &problem);
  std::unique_ptr<llvm::ToolOutputFile> output = input ? openOutputFile(outputPath, &problem) : nullptr;
  if (!output) {
    llvm::errs() << "tj-opt: " << problem << "\n";
    return 1;
  }

  const MlirOptMainConfig named = MlirOptMainConfig::createFromCLOptions();
  MlirOptMainConfig config = named;
  bool writesCode = flags.emit > Emit::Loops;
  config.setPassPipelineSetupFn([&](PassManager &passes) {
    if (failed(named.setupPassPipeline(passes)))
      return failure();
    if (flags.level.getNumOccurrences() || flags.emit.getNumOccurrences())
      for (int phase = 0; phase <= static_cast<int>(std::min<Emit>(flags.emit, Emit::Loops)); ++phase)
        addPhase(passes, static_cast<Phase>(phase),
                 {static_cast<int>(flags.level.getValue()), flags.strictMath, flags.target});
    if (writesCode)
      passes.addPass(std::make_unique<WriteCode>(flags, output->os()));
    return success();
  });
  if (failed(MlirOptMain(writesCode ? llvm::nulls() : output->os(), std::move(input), registry, config)))
    return 1;
  output->keep();
  return 0;
} catch (const Error &error) {
  llvm::errs() << "tj-opt: error: " << error.what() << "\n";
  return 1;
}

} // namespace tj::compiler
