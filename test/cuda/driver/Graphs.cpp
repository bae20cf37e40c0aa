// The API for graphs, built node by node or captured from one stream.

#include "test/cuda/driver/Driver.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace tj::driver {
namespace {

struct NodeName {
  CUgraph graph;
  size_t index;
};

struct ExecutableGraph {
  CUgraph source;
  Context *context;
  Graph graph;
};

struct GraphHandles {
  Handles<NodeName, CUgraphNode> nodes;
  Handles<ExecutableGraph, CUgraphExec> executables;
};

GraphHandles &graphHandles() {
  static auto *handles = new GraphHandles;
  return *handles;
}

size_t indexIn(CUgraph graph, CUgraphNode handle) {
  const NodeName &node = graphHandles().nodes[handle];
  if (node.graph != graph)
    fail(CUDA_ERROR_INVALID_VALUE, "the node is of another graph");
  return node.index;
}

void createGraph(CUgraph *handle, unsigned) { *handle = driver().graphs.add({}); }

/// Its nodes go with it, so an executable graph can no longer be updated through them.
void destroyGraph(CUgraph handle) {
  driver().graphs.remove(handle);
  std::erase_if(graphHandles().nodes.objects, [&](const auto &entry) { return entry.second.graph == handle; });
}

void addKernelNode(CUgraphNode *handle, CUgraph graph, const CUgraphNode *dependencies, size_t numDependencies,
                   const CUDA_KERNEL_NODE_PARAMS *parameters) {
  std::vector<Graph::Node> &nodes = driver().graphs[graph].nodes;
  Graph::Node node{prepareLaunch(*parameters)};
  for (CUgraphNode dependency : std::span(dependencies, numDependencies))
    node.dependencies.push_back(indexIn(graph, dependency));
  if (std::set(node.dependencies.begin(), node.dependencies.end()).size() != numDependencies)
    fail(CUDA_ERROR_INVALID_VALUE, "a dependency is given twice");
  nodes.push_back(std::move(node));
  *handle = graphHandles().nodes.add({graph, nodes.size() - 1});
}

void instantiateGraph(CUgraphExec *handle, CUgraph graph, unsigned long long) {
  *handle = graphHandles().executables.add({graph, &currentContext(), driver().graphs[graph]});
}

void destroyExecutableGraph(CUgraphExec handle) { graphHandles().executables.remove(handle); }

void updateKernelNode(CUgraphExec handle, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *parameters) {
  ExecutableGraph &executable = graphHandles().executables[handle];
  size_t index = indexIn(executable.source, node);
  if (index >= executable.graph.nodes.size())
    fail(CUDA_ERROR_INVALID_VALUE, "the node was added after the graph was instantiated");
  executable.graph.nodes[index].work = prepareLaunch(*parameters);
}

/// Runs later nodes first wherever the edges allow it, so that a missing edge shows.
void runGraph(const Graph &graph) {
  std::vector<bool> done(graph.nodes.size());
  std::vector<size_t> wanted(graph.nodes.size());
  std::iota(wanted.begin(), wanted.end(), 0);
  while (!wanted.empty()) {
    size_t index = wanted.back();
    const std::vector<size_t> &dependencies = graph.nodes[index].dependencies;
    auto pending = std::ranges::find_if(dependencies, [&](size_t dependency) { return !done[dependency]; });
    if (pending != dependencies.end()) {
      wanted.push_back(*pending);
      continue;
    }
    wanted.pop_back();
    if (!done[index]) {
      graph.nodes[index].work();
      driver().branchesRun += dependencies.empty();
    }
    done[index] = true;
  }
}

void launchGraph(CUgraphExec handle, CUstream stream) {
  const ExecutableGraph &executable = graphHandles().executables[handle];
  if (executable.context != &currentContext())
    fail(CUDA_ERROR_INVALID_VALUE, "the graph was instantiated in another context");
  refuseDuringCapture(streamOf(stream));
  submit(stream, [graph = executable.graph] { runGraph(graph); });
}

void beginCapture(CUstream handle, CUstreamCaptureMode) {
  Stream &stream = streamOf(handle);
  if (&stream == &streamOf(CU_STREAM_LEGACY))
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture");
  if (stream.capture)
    fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
  stream.capture = std::make_shared<Graph>();
}

void endCapture(CUstream handle, CUgraph *graph) {
  Stream &stream = streamOf(handle);
  *graph = nullptr;
  std::shared_ptr<Graph> captured = std::exchange(stream.capture, nullptr);
  if (!captured)
    fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  if (std::exchange(stream.captureIsInvalid, false))
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call spoiled the capture");
  *graph = driver().graphs.add(*captured);
}

void getCaptureStatus(CUstream handle, CUstreamCaptureStatus *status) {
  const Stream &stream = streamOf(handle);
  *status = !stream.capture           ? CU_STREAM_CAPTURE_STATUS_NONE
            : stream.captureIsInvalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                      : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

} // namespace

void refuseDuringCapture(Stream &stream) {
  if (!stream.capture)
    return;
  stream.captureIsInvalid = true;
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call is not allowed during a capture");
}

void refuseDuringAnyCapture() {
  for (auto &[_, stream] : driver().streams.objects)
    refuseDuringCapture(stream);
}

void offerGraphApi(EntryPoints &table) {
  TJ_OFFER(table, cuGraphCreate, 10000, createGraph);
  TJ_OFFER(table, cuGraphDestroy, 10000, destroyGraph);
  TJ_OFFER(table, cuGraphAddKernelNode, 12000, addKernelNode);
  TJ_OFFER(table, cuGraphInstantiateWithFlags, 11040, instantiateGraph);
  TJ_OFFER(table, cuGraphExecDestroy, 10000, destroyExecutableGraph);
  TJ_OFFER(table, cuGraphExecKernelNodeSetParams, 12000, updateKernelNode);
  TJ_OFFER(table, cuGraphLaunch, 10000, launchGraph);
  TJ_OFFER(table, cuStreamBeginCapture, 10010, beginCapture);
  TJ_OFFER(table, cuStreamEndCapture, 10000, endCapture);
  TJ_OFFER(table, cuStreamIsCapturing, 10000, getCaptureStatus);
}

} // namespace tj::driver
