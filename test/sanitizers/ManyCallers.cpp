// many-callers FILE CALLS: eight threads, each with a context, share the calls of one graph from f32[n, 16] to the
// same. Every result must have the bits that a lone call gave. It prints the resident kilobytes after a tenth and at
// the end.
#include "tracejit/runtime.hpp"

#include <atomic>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <thread>
#include <unistd.h>

namespace {

constexpr int kThreads = 8, kColumns = 16;
/// The last is large enough for the workers.
constexpr std::int64_t kRows[] = {1, 2, 3, 5, 8, 13, 300};

struct Case {
  std::vector<float> values;
  std::vector<tracejit::Tensor> inputs;
  std::vector<tracejit::Result> expected;
};

long residentKilobytes() {
  long size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize() / 1024;
}

int countWrongResults(const tracejit::Graph &graph, const std::vector<Case> &cases, int calls) {
  std::atomic<int> wrong = 0;
  auto work = [&](int thread) {
    tracejit::Context context;
    tj_run_options options = {};
    options.context = context.get();
    for (int call = thread; call < calls; call += kThreads) {
      const Case &own = cases[call % cases.size()];
      const auto results = thread % 4 == 3 ? graph.runAsync(context, own.inputs).get() : graph.run(own.inputs, options);
      wrong += std::memcmp(results[0].data(), own.expected[0].data(), own.values.size() * sizeof(float)) != 0;
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread)
    threads.emplace_back(work, thread);
  threads.clear();
  return wrong;
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 3)
    throw std::runtime_error("usage: many-callers FILE CALLS");
  const auto graph = tracejit::Graph::load(argv[1]);
  std::vector<Case> cases;
  for (std::int64_t rows : kRows) {
    Case &made = cases.emplace_back();
    for (std::int64_t i = 0; i < rows * kColumns; ++i)
      made.values.push_back(static_cast<float>((i * 7 + rows) % 23) / 8 - 1);
    made.inputs = {{made.values.data(), {rows, kColumns}}};
    made.expected = graph.run(made.inputs);
  }
  const int calls = std::stoi(argv[2]);
  int wrong = countWrongResults(graph, cases, calls / 10);
  const long early = residentKilobytes();
  wrong += countWrongResults(graph, cases, calls - calls / 10);
  std::printf("%d %ld %ld\n", wrong, early, residentKilobytes());
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
