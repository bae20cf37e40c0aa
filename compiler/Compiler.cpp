#include "compiler/Compiler.h"

#include "compiler/Cache.h"
#include "compiler/ContextLease.h"
#include "compiler/Explain.h"
#include "compiler/Import.h"
#include "compiler/Inspection.h"
#include "compiler/Listing.h"
#include "compiler/Output.h"
#include "ops/Error.h"
#include "passes/Passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/Support/FormatVariadic.h"

#include <fstream>

using namespace mlir;

namespace tj::compiler {
namespace {

std::string environment(const char *name) {
  const char *value = std::getenv(name); // NOLINT(concurrency-mt-unsafe): nothing here sets variables.
  return value ? value : "";
}

const Target &targetOf(const Options &options) { return Target::lookUp(targetNameOf(options)); }

Hash hashOf(const Graph &graph, const Options &options) {
  Hash key = graph.hash();
  key.add(options.optLevel);
  key.add(options.strictMath);
  addToHash(key, targetOf(options));
  return key;
}

/// Is told the flag of each pass that has run.
using PassObserver = std::function<void(StringRef)>;

struct AfterEachPass : PassInstrumentation {
  explicit AfterEachPass(const PassObserver &observer) : observer(observer) {}
  void runAfterPass(Pass *pass, Operation *) override { observer(pass->getArgument()); }

  const PassObserver &observer;
};

/// One graph on its way through the phases.
class Compilation {
public:
  Compilation(const Graph &graph, const Options &options, bool wantsRemarks = false,
              Locations locations = Locations::Lines);

  ModuleOp module() { return *ir; }
  const std::string &remarks() const { return remarkText; }
  /// Runs the phases not yet run, up to and including `last`.
  void runThrough(Phase last);
  /// Runs all the rest, and gives the bytes of a file. `beforeWriting` may change what no kernel depends on.
  std::vector<std::uint8_t> finish(function_ref<void()> beforeWriting = nullptr);
  std::string print(bool withLocations = true);
  /// With `TRACEJIT_DUMP_DIR`, keeps the module as it is now.
  void dump(StringRef stage);

  PassObserver observer;

private:
  void record(Diagnostic &diagnostic);

  ContextLease lease;
  MLIRContext &context = *lease;
  ScopedDiagnosticHandler diagnostics;
  OwningOpRef<ModuleOp> ir;
  PassOptions passOptions;
  int nextPhase = 0;
  ErrorKind errorKind = ErrorKind::Value;
  std::string errorText, remarkText;
  std::filesystem::path dumpFolder;
};

Compilation::Compilation(const Graph &graph, const Options &options, bool wantsRemarks, Locations locations)
    : lease(graph.nodes().size()), diagnostics(&context, [this](Diagnostic &diagnostic) { record(diagnostic); }),
      passOptions{options.optLevel, options.strictMath, targetOf(options).name, wantsRemarks} {
  if (options.optLevel < 0 || options.optLevel > 2)
    throw Error(ErrorKind::Value, "the optimization level must be 0, 1 or 2, not " + std::to_string(options.optLevel));
  if (std::string folder = environment("TRACEJIT_DUMP_DIR"); !folder.empty() && locations != Locations::Nodes)
    dumpFolder = std::filesystem::path(folder) / hashOf(graph, options).hex();
  context.printOpOnDiagnostic(false);
  ir = importGraph(graph, context, locations);
  if (failed(verify(*ir)))
    throw Error(errorKind, StringRef(errorText).rtrim().str());
  dump("0-traced");
}

void Compilation::record(Diagnostic &diagnostic) {
  if (!diagnostic.getMetadata().empty()) // From a pass that threw an `Error`.
    errorKind = static_cast<ErrorKind>(diagnostic.getMetadata().front().getAsInteger());
  std::string line = describe(diagnostic.getLocation());
  (diagnostic.getSeverity() == DiagnosticSeverity::Remark ? remarkText : errorText) +=
      (line.empty() ? "" : line + ": ") + diagnostic.str() + "\n";
}

void Compilation::runThrough(Phase last) {
  constexpr const char *kDumpNames[] = {"1-simplified", "2-optimized", "3-plan", "4-scheduled", "5-loops"};
  for (; nextPhase <= static_cast<int>(last); ++nextPhase) {
    PassManager passes(&context);
    // Verifying after each pass would take about as long as the passes do.
    passes.enableVerifier(!dumpFolder.empty());
    if (observer)
      passes.addInstrumentation(std::make_unique<AfterEachPass>(observer));
    addPhase(passes, static_cast<Phase>(nextPhase), passOptions);
    if (failed(passes.run(*ir)))
      throw Error(errorKind, StringRef(errorText).rtrim().str());
    dump(kDumpNames[nextPhase]);
  }
}

std::vector<std::uint8_t> Compilation::finish(function_ref<void()> beforeWriting) {
  const Target &target = Target::lookUp(passOptions.target);
  runThrough(Phase::Schedule);
  const llvm::StringMap<Hash> keys = hashKernels(*ir, target);
  runThrough(Phase::Emit);
  if (beforeWriting)
    beforeWriting();
  return compileToFile(*ir, target, keys);
}

std::string Compilation::print(bool withLocations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  ir->print(stream, OpPrintingFlags().useLocalScope().assumeVerified().enableDebugInfo(withLocations));
  // An op without a location reads back as one, and is easier on the eye.
  constexpr std::string_view kNoLocation = " loc(unknown)\n";
  text += "\n";
  std::string cleaned;
  for (StringRef rest = text; !rest.empty();) {
    auto [before, after] = rest.split(kNoLocation);
    cleaned.append(before).append(before.size() == rest.size() ? "" : "\n");
    rest = after;
  }
  return cleaned;
}

void Compilation::dump(StringRef stage) {
  if (dumpFolder.empty())
    return;
  std::error_code ignored; // The write below reports it.
  std::filesystem::create_directories(dumpFolder, ignored);
  if (!(std::ofstream(dumpFolder / (stage + ".mlir").str()) << print()))
    throw Error(ErrorKind::Value, "TRACEJIT_DUMP_DIR: cannot write to " + dumpFolder.string());
}

} // namespace

std::string targetNameOf(const Options &options) {
  return options.target.empty() ? environment("TRACEJIT_TARGET") : options.target;
}

std::vector<std::uint8_t> compile(const Graph &graph, const Options &options) {
  Hash key = hashOf(graph, options);
  if (environment("TRACEJIT_DUMP_DIR").empty())
    if (std::optional<std::vector<std::uint8_t>> cached = Cache::global().find(key))
      return std::move(*cached);

  std::vector<std::uint8_t> file = Compilation(graph, options, /*wantsRemarks=*/false, Locations::HashedLines).finish();
  Cache::global().store(key, file);
  return file;
}

std::string print(const Graph &graph, const Options &options, Stage stage) {
  Compilation compilation(graph, options);
  if (stage != Stage::Traced)
    compilation.runThrough(stage == Stage::Optimized ? Phase::Fuse
                           : stage == Stage::Plan    ? Phase::Schedule
                                                     : Phase::Emit);
  if (stage <= Stage::Plan)
    return compilation.print();
  return compileToText(compilation.module(), targetOf(options), stage == Stage::Asm);
}

std::vector<ListedOp> list(const Graph &graph, const Options &options) {
  Compilation compilation(graph, options, /*wantsRemarks=*/false, Locations::Nodes);
  compilation.runThrough(Phase::Simplify);
  return listOps(compilation.module());
}

std::string inspect(const Graph &graph, const Options &options, const SymbolValues &sizes) {
  Compilation compilation(graph, options, /*wantsRemarks=*/true);
  const ModuleOp module = compilation.module();
  llvm::json::Array passes, costs, traced = describeOps(module);
  compilation.observer = [&](StringRef pass) {
    passes.push_back(llvm::json::Array{pass.str(), jsonText(compilation.print(/*withLocations=*/false))});
    if (pass == "plan-simplify-indices") // The last time, each launch still has a kernel of its own.
      costs = describeCosts(module, sizes);
  };
  compilation.observer("traced");
  compilation.runThrough(Phase::Fuse);
  llvm::json::Array fused = describeOps(module);
  llvm::json::Object all = describePlan(compilation.finish([&] { assumeSizes(module, sizes); }));
  all["traced"] = std::move(traced);
  all["fused"] = std::move(fused);
  all["costs"] = std::move(costs);
  all["passes"] = std::move(passes);
  all["remarks"] = jsonText(compilation.remarks());
  return llvm::formatv("{0}", llvm::json::Value(std::move(all)));
}

std::string outline(const Graph &graph, const Options &options) {
  Compilation compilation(graph, options);
  compilation.runThrough(Phase::Fuse);
  return llvm::formatv("{0}", llvm::json::Value(describeOps(compilation.module())));
}

std::string explain(const Graph &graph, const Options &options) {
  Compilation compilation(graph, options, /*wantsRemarks=*/true);
  compilation.runThrough(Phase::Fuse);
  std::string text = compilation.remarks() + explainFusions(compilation.module());
  compilation.runThrough(Phase::Plan);
  return text + explainPlan(compilation.module());
}

} // namespace tj::compiler
