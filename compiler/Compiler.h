// The compiler as the frontend and the tools see it: no MLIR or LLVM type appears here.
// Every function is thread-safe, and throws `tj::Error` for a graph or option that it cannot take.
#pragma once

#include "ops/Graph.h"

#define TJ_COMPILER_API __attribute__((visibility("default")))

namespace tj::compiler {

struct Options {
  int optLevel = 2;
  /// No stability rewrite and no fused multiply-add outside contractions and math functions.
  bool strictMath = false;
  /// "x86-64", "avx2" or "avx512". Empty: `TRACEJIT_TARGET` if set, else the best that this machine runs.
  std::string target = {};
};

/// The bytes of a graph file whose weights are not in it yet: the runtime binds them.
TJ_COMPILER_API std::vector<std::uint8_t> compile(const Graph &graph, const Options &options);

enum class Stage : std::uint8_t { Traced, Optimized, Plan, Llvm, Asm };

/// The graph as text at one stage. The first three are valid input to `tj-opt`.
TJ_COMPILER_API std::string print(const Graph &graph, const Options &options, Stage stage);

/// The kernels with their source lines, each stability rewrite, and the reason for each refused fusion.
TJ_COMPILER_API std::string explain(const Graph &graph, const Options &options);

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

/// What `compile` gave, with a listing, and with its last `keys` inputs left to the runtime's random generator.
TJ_COMPILER_API std::vector<std::uint8_t> annotate(std::span<const std::uint8_t> bytes, const std::string &listing,
                                                   std::uint32_t keys);

/// How many kernels this process has taken through LLVM. Those found in a cache do not count.
TJ_COMPILER_API std::int64_t kernelsCompiled();

/// The `main` of `tj-opt`. It lives here so that one library holds the only copy of LLVM.
TJ_COMPILER_API int optMain(int argc, char **argv);

} // namespace tj::compiler
