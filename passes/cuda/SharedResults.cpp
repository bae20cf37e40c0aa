#include "passes/cuda/SharedResults.h"

#include "passes/cuda/Threads.h"

namespace tj::cuda {

using emit::Val;

constexpr int kLongestResultRun = 8;

SharedResults::SharedResults(emit::Builder &b, const KernelBody &body, loops::ValueEmitter &values)
    : b(b), alignment(body, body.rowIndex() + 1, kLongestResultRun),
      isAligned(alignment.runLength() == 1 ? b.constant(DType::Bool, 0) : alignment.test(b, values)) {}

void SharedResults::forEachRun(const Val &lines, int columns, const Val &columnsLeft, Visitor visit) const {
  auto inRunsOf = [&](int run) {
    const int runsInLine = columns / run;
    const Val column = threadIndex(b) % runsInLine * run;
    b.forLoop(threadIndex(b) / runsInLine, select(column < columnsLeft, lines, 0), kBlockThreads / runsInLine,
              [&](const Val &line) { visit(line, column, {1, run}); });
  };
  b.ifThen(isAligned, [&] { inRunsOf(alignment.runLength()); }, [&] { inRunsOf(1); });
}

} // namespace tj::cuda
