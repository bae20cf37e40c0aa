// Compiled graphs: the frontend's only use of the compiler's and the runtime's calls.
#pragma once

#include "compiler/Compiler.h"
#include "frontend/core/Buffer.h"
#include "frontend/core/RuntimeError.h"
#include "frontend/core/Sample.h"

#include <chrono>
#include <memory>

namespace tj::frontend {

struct LaunchTime {
  std::uint64_t calls = 0, nanoseconds = 0;
};

struct RunOptions {
  /// Gets the time of each launch added.
  LaunchTime *times = nullptr;
  /// A loop that is still running after this long fails the run.
  std::optional<std::chrono::duration<double>> patience = {};
  /// A GPU to leave the results on, even if no input is there.
  tj_device device = TJ_HOST;
};

/// A graph in the runtime, with the weights that it borrows.
class Executable : public RefCounted {
public:
  static Ref<Executable> compile(const Graph &graph, const compiler::Options &options);
  static Ref<Executable> load(const tj_load_options &options);
  static Ref<Executable> load(std::span<const std::uint8_t> bytes);
  ~Executable() override { tj_graph_destroy(graph); }

  Ref<Executable> bind(std::vector<Buffer> newWeights) const;
  Ref<Executable> refit(std::span<const std::string> names, std::span<const Buffer> values) const;
  /// The caller keeps the inputs alive. Other threads may run meanwhile.
  void run(std::span<const Buffer *const> inputs, std::vector<Buffer> &results, const RunOptions &options = {}) const;
  void save(const std::string &path) const;
  /// The file's bytes, or only the first `limit` of them.
  std::string serialize(std::size_t limit = SIZE_MAX) const;

  const tj_graph_info &info() const { return *tj_graph_get_info(graph); }
  std::size_t arenaBytes() const { return tj_graph_arena_bytes(graph); }
  const std::vector<Buffer> &weights() const { return boundWeights; }

private:
  Executable() = default;

  tj_graph *graph = nullptr;
  std::vector<Buffer> boundWeights;
};

/// What is done on each run besides.
struct Instruments {
  bool checks = false, profiles = false;
};

/// A graph with any value on a GPU runs there whole.
struct Placement {
  tj_device device = TJ_HOST;
  /// The results that then come back to the host.
  std::vector<int> hostResults = {};
};

class Check;

/// A compiled graph that binds its weights again whenever they change.
class Program : public RefCounted {
public:
  Program(Graph graph, const compiler::Options &options, Instruments instruments, Placement placement);
  ~Program() override;

  /// Takes one buffer for each of the graph's inputs, weights included.
  void run(std::span<const Buffer *const> inputs, std::vector<Buffer> &results);
  /// True if it has been bound to other weights than those among the inputs.
  bool isStale(std::span<const Buffer *const> inputs) const;
  /// True if this input is a weight that is about to be bound again, and has been so often that it should not be one.
  bool isRestless(int input, const Buffer &now) const;

  const Graph &graph() const { return source; }
  const compiler::Options &options() const { return compilerOptions; }
  Executable &executable() const { return *current; }
  /// For each launch, over all runs; empty unless it profiles.
  std::span<const LaunchTime> times() const { return launchTimes; }

  tj_device device() const { return placement.device; }

  /// Of the first run, or of the latest that was asked for one.
  std::optional<Sample> sample;
  /// When it was last wanted, for the cache.
  std::uint64_t lastUse = 0;

private:
  struct Weight {
    int input;
    int recentChanges = 0;
    std::uint64_t changedAtRun = 0;
  };
  bool isBoundTo(std::size_t weight, const Buffer &buffer) const;
  void bind(std::span<const Buffer *const> inputs);
  void execute(std::span<const Buffer *const> inputs, std::vector<Buffer> &results, LaunchTime *times);
  void runWithInstruments(std::span<const Buffer *const> inputs, std::vector<Buffer> &results);

  Graph source;
  compiler::Options compilerOptions;
  Placement placement;
  Ref<Executable> current;
  std::vector<Weight> weights;
  std::vector<int> arguments;
  std::uint64_t runs = 0;
  std::unique_ptr<Check> check;
  std::vector<LaunchTime> launchTimes;
};

} // namespace tj::frontend
