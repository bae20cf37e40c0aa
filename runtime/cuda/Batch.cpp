#include "runtime/cuda/Batch.h"

#include "runtime/cuda/Branches.h"

#include <algorithm>

namespace tj::runtime::cuda {
namespace {

/// Bounds the graphs of a plan that is run on ever new streams, or whose branches keep making new batches.
constexpr std::size_t kMaxReplays = 256;

std::span<const std::int64_t> wordsOf(const Batch &batch, const Batch::Command &command) {
  return std::span(batch.words).subspan(command.firstWord, command.numWords);
}

/// The result points into `pointers`.
CUDA_KERNEL_NODE_PARAMS_v2 nodeFor(const Batch &batch, const Batch::Command &command, std::vector<void *> &pointers) {
  pointers.clear();
  for (const std::int64_t &word : wordsOf(batch, command))
    pointers.push_back(const_cast<std::int64_t *>(&word));
  CUDA_KERNEL_NODE_PARAMS_v2 node = {};
  node.func = command.kernel;
  node.gridDimX = command.blocks;
  node.blockDimX = command.threads;
  node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1;
  node.kernelParams = pointers.data();
  return node;
}

std::uint64_t hashOf(const Stream &stream, const Batch &batch) {
  std::uint64_t hash = stream.id;
  for (const Batch::Command &command : batch.commands)
    for (const void *part : {command.origin, static_cast<const void *>(command.kernel)})
      hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 + addressOf(part);
  return hash;
}

} // namespace

void Batch::add(const void *origin, CUfunction kernel, std::int64_t blocks, unsigned threads) {
  commands.push_back({origin, kernel, static_cast<unsigned>(std::min<std::int64_t>(blocks, INT32_MAX)), threads,
                      words.size(), 0, uses.size(), 0});
}

void Batch::launchEach(const Stream &stream) const {
  std::vector<void *> pointers;
  for (const Command &command : commands)
    check(driver().cuLaunchKernel(command.kernel, command.blocks, 1, 1, command.threads, 1, 1, 0, stream.handle,
                                  nodeFor(*this, command, pointers).kernelParams, nullptr),
          "launch a kernel");
}

class Replays::Replay {
public:
  Replay(const Gpu &gpu, Batch batch, Edges edges) : gpu(gpu), current(std::move(batch)), edges(std::move(edges)) {}
  Replay(const Replay &) = delete;
  Replay &operator=(const Replay &) = delete;

  /// The driver lets a launch that is under way finish.
  ~Replay() {
    const ContextScope scope(gpu);
    if (executable)
      driver().cuGraphExecDestroy(executable);
    if (graph)
      driver().cuGraphDestroy(graph);
  }

  void build() {
    const char *action = "build a CUDA graph";
    check(driver().cuGraphCreate(&graph, 0), action);
    for (auto edge = edges.begin(); const Batch::Command &command : current.commands) {
      std::vector<CUgraphNode> awaited;
      for (; edge != edges.end() && edge->to == nodes.size(); ++edge)
        awaited.push_back(nodes[edge->from]);
      const CUDA_KERNEL_NODE_PARAMS_v2 parameters = nodeFor(current, command, pointers);
      CUgraphNode node = nullptr;
      check(driver().cuGraphAddKernelNode(&node, graph, awaited.data(), awaited.size(), &parameters), action);
      nodes.push_back(node);
    }
    check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), action);
  }

  bool canRun(const Batch &batch, const Edges &wanted) const {
    return edges == wanted &&
           std::ranges::equal(current.commands, batch.commands, {}, &Batch::Command::kernel, &Batch::Command::kernel);
  }

  /// An update does not reach the launches that are already in a stream.
  void launch(const Stream &stream, const Batch &batch) {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const Batch::Command &wanted = batch.commands[i];
      Batch::Command &known = current.commands[i];
      if (wanted.blocks == known.blocks && wanted.threads == known.threads &&
          std::ranges::equal(wordsOf(batch, wanted), wordsOf(current, known)))
        continue;
      const CUDA_KERNEL_NODE_PARAMS_v2 parameters = nodeFor(batch, wanted, pointers);
      check(driver().cuGraphExecKernelNodeSetParams(executable, nodes[i], &parameters), "update a CUDA graph");
      known = wanted;
      std::ranges::copy(wordsOf(batch, wanted), &current.words[known.firstWord]);
    }
    check(driver().cuGraphLaunch(executable, stream.handle), "launch a CUDA graph");
  }

private:
  const Gpu &gpu;
  /// What the nodes of `executable` hold.
  Batch current;
  Edges edges;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  std::vector<CUgraphNode> nodes;
  std::vector<void *> pointers;
};

Replays::Replays() = default;
Replays::~Replays() = default;

void Replays::launch(const Stream &stream, const Batch &batch) {
  if (batch.commands.size() > 1) {
    std::lock_guard guard(mutex);
    if (seen.size() > kMaxReplays)
      seen.clear();
    auto [entry, isNew] = seen.try_emplace(hashOf(stream, batch));
    std::unique_ptr<Replay> &replay = entry->second;
    if (!isNew) {
      if (Edges edges = edgesOf(batch); !replay || !replay->canRun(batch, edges)) {
        auto built = std::make_unique<Replay>(stream.gpu, batch, std::move(edges));
        built->build();
        replay = std::move(built);
      }
      return replay->launch(stream, batch);
    }
  }
  batch.launchEach(stream);
}

} // namespace tj::runtime::cuda
