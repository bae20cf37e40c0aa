// The compiler as the frontend and the tools see it: no MLIR or LLVM type appears here.
// Every function is thread-safe, and throws `tj::Error` for a graph or option that it cannot take.
#pragma once

#include "ops/Graph.h"

#include <map>

#define TJ_COMPILER_API __attribute__((visibility("default")))

namespace tj::compiler {

struct Options {
  int optLevel = 2;
  /// No stability rewrite and no fused multiply-add outside contractions and math functions.
  bool strictMath = false;
  /// As for `Target::lookUp`. Empty: `TRACEJIT_TARGET` if set, else the best that this machine runs.
  std::string target = {};
};

/// The target that the options or the environment name; empty if neither does.
std::string targetNameOf(const Options &options);

/// The bytes of a graph file whose weights are not in it yet: the runtime binds them.
TJ_COMPILER_API std::vector<std::uint8_t> compile(const Graph &graph, const Options &options);

enum class Stage : std::uint8_t { Traced, Optimized, Plan, Llvm, Asm };

/// The graph as text at one stage. The first three are valid input to `tj-opt`.
TJ_COMPILER_API std::string print(const Graph &graph, const Options &options, Stage stage);

/// The kernels with their source lines, each stability rewrite, and the reason for each refused fusion.
TJ_COMPILER_API std::string explain(const Graph &graph, const Options &options);

using SymbolValues = std::map<Symbol, std::int64_t>;

/// JSON for frontend/tracejit/report: the ops before and after fusion, the IR after each pass, the launches with their
/// costs, and the temporaries. Costs and temporaries are at `sizes`, or else at the typical ones.
TJ_COMPILER_API std::string inspect(const Graph &graph, const Options &options, const SymbolValues &sizes);
/// Only the list of ops after fusion.
TJ_COMPILER_API std::string outline(const Graph &graph, const Options &options);

/// An op of the graph after level 1. A loop or a branch is one op, whose operands are all that it reads.
struct ListedOp {
  std::string name;
  /// The node that it comes from, or -1.
  ValueId origin = -1;
  /// The results of all ops are numbered in order.
  std::vector<int> operands;
  Attrs attrs;
  std::vector<TensorType> results;
};

TJ_COMPILER_API std::vector<ListedOp> list(const Graph &graph, const Options &options);

struct BundleOptions {
  /// None: the one that `Options` or `TRACEJIT_TARGET` names, else enough for this machine and any with AVX2.
  std::vector<std::string> targets;
  std::string listing;
  /// How many of the last inputs are left to the runtime's random generator.
  std::uint32_t keys = 0;
  /// One for each weight; it may be empty.
  std::vector<std::string> weightNames;
  bool isRefittable = false;
};

/// As `compile`, for several targets and profiles: graphs that differ only in their symbols' ranges.
TJ_COMPILER_API std::vector<std::uint8_t> bundle(std::span<const Graph> profiles, const Options &options,
                                                 const BundleOptions &contents);

/// How many kernels this process has taken through LLVM. Those found in a cache do not count.
TJ_COMPILER_API std::int64_t kernelsCompiled();

/// The `main` of `tj-opt`. It lives here so that one library holds the only copy of LLVM.
TJ_COMPILER_API int optMain(int argc, char **argv);

} // namespace tj::compiler
