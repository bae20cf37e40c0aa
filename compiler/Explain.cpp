#include "compiler/Explain.h"

#include "dialects/plan/Plan.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace tj::compiler {

std::string describe(mlir::Location location) {
  auto line = location->findInstanceOf<FileLineColLoc>();
  return line ? line.getFilename().str() + ":" + std::to_string(line.getLine()) : "";
}

static std::string explainFusion(ir::FusionOp fusion, int number) {
  auto types = llvm::map_range(fusion.getResults(), [](Value result) { return ir::typeOf(result).str(); });
  std::string text = llvm::formatv("  fusion {0}: {1}\n", number, llvm::join(types, ", "));
  llvm::MapVector<mlir::Location, SmallVector<StringRef>> opsByLine;
  for (Operation &op : fusion.getBody()->without_terminator())
    if (ir::kindOf(&op) != OpKind::Source)
      opsByLine[op.getLoc()].push_back(op.getName().stripDialect());
  for (const auto &[location, names] : opsByLine) {
    std::string ops = llvm::join(names, ", "), line = describe(location);
    if (auto composite = dyn_cast<NameLoc>(location))
      ops = composite.getName().str() + " (" + ops + ")";
    text += "    " + (line.empty() ? "" : line + ": ") + ops + "\n";
  }
  if (std::optional<StringRef> reason = fusion.getStored())
    text += "    not fused further: " + reason->str() + "\n";
  return text;
}

static std::string explainCustomCall(ir::CustomCallOp call) {
  auto composite = dyn_cast<NameLoc>(call.getLoc());
  const std::string line = describe(call.getLoc());
  return "  custom call: " + (line.empty() ? "" : line + ": ") +
         (composite ? composite.getName().getValue() : call.getSymbol()).str() + "\n";
}

static const char *titleOf(StringRef name) { return name == "prepare" ? "when the weights are bound" : "on each call"; }

std::string explainFusions(ModuleOp module) {
  std::string text;
  for (auto graph : module.getOps<ir::GraphOp>()) {
    text += std::string(titleOf(graph.getSymName())) + ":\n";
    int number = 0;
    graph.walk([&](Operation *op) {
      if (auto fusion = dyn_cast<ir::FusionOp>(op))
        text += explainFusion(fusion, number++);
      else if (auto call = dyn_cast<ir::CustomCallOp>(op))
        text += explainCustomCall(call);
    });
  }
  return text;
}

std::string explainPlan(ModuleOp module) {
  std::string text;
  for (auto program : module.getOps<plan::ProgramOp>()) {
    int launches = 0, copies = 0;
    DenseSet<StringRef> kernels;
    program.walk([&](Operation *step) {
      copies += isa<plan::CopyOp>(step);
      if (auto launch = dyn_cast<plan::LaunchOp>(step)) {
        ++launches;
        kernels.insert(launch.getKernel());
      }
    });
    text += llvm::formatv("plan {0}: launches {1}, distinct kernels {2}, copies {3}, arena bytes {4}\n",
                          titleOf(program.getSymName()), launches, kernels.size(), copies,
                          program.getArena().value_or(0).str());
  }
  return text;
}

} // namespace tj::compiler
