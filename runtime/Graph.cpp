// Gives a call its profile, its weights and its random keys.
#include "runtime/Graph.h"

#include "runtime/Arguments.h"
#include "runtime/Executor.h"
#include "runtime/GpuWeights.h"
#include "runtime/OutputBuffers.h"
#include "runtime/OutputShapes.h"
#include "runtime/Saving.h"

namespace tj::runtime {

/// A slot that must be computed starts at 0.
static std::size_t fixedArenaBytes(const format::ProgramT &program) {
  for (const auto &step : program.steps)
    if (const format::ReserveT *reserve = step->action.AsReserve())
      return program.slots[reserve->bytes];
  return 0;
}

static std::vector<tj_tensor> withKeys(std::span<const tj_tensor> inputs, std::span<std::uint64_t> keys) {
  std::vector<tj_tensor> all(inputs.begin(), inputs.end());
  for (std::uint64_t &key : keys)
    all.push_back({&key, TJ_U64, 0, nullptr, nullptr, TJ_HOST});
  return all;
}

Graph::Graph(std::shared_ptr<const Image> loaded)
    : image(std::move(loaded)), latestArenaBytes(fixedArenaBytes(*image->profiles().front().variant.main)) {
  if (image->metadata().isBound || image->metadata().sources.empty())
    weights.emplace(*image, sourcesInFile(*image));
}

Graph::Graph(const Graph &other, std::span<const tj_tensor> sources)
    : image(other.image), latestArenaBytes(other.arenaBytes()) {
  weights.emplace(*image, borrowSources(*image, sources));
}

Graph::Graph(const Graph &other, std::span<const tj_named_tensor> replacements)
    : image(other.image), latestArenaBytes(other.arenaBytes()) {
  weights.emplace(*image, replaceSources(*image, other.boundWeights().sources(), replacements));
}

const Weights &Graph::boundWeights() const {
  if (!weights)
    fail(TJ_ERROR_USAGE, "the graph's weights are not in its file, and have not been bound");
  return *weights;
}

void Graph::checkCounts(std::size_t inputs, std::size_t outputs) const {
  checkCount(inputs, info().num_inputs, "input");
  checkCount(outputs, info().num_outputs, "output");
}

void Graph::run(std::span<const tj_tensor> inputs, std::span<tj_result> outputs, const tj_run_options &options) const {
  const Weights &bound = boundWeights();
  checkCounts(inputs.size(), outputs.size());
  std::vector<std::uint64_t> keys(image->metadata().keys);
  std::vector<tj_tensor> arguments;
  if (!keys.empty()) [[unlikely]] {
    for (std::uint64_t &key : keys)
      key = tj_draw_key(options.generator);
    inputs = arguments = withKeys(inputs, keys);
  }
  const std::size_t number = image->profileFor(inputs);
  const Profile &profile = image->profiles()[number];
  const std::size_t bytes =
      bound.onGpus()
          ? runOnGpu(number, inputs, outputs.data(), options)
          : execute({*image, profile, *profile.variant.main, bound.onHost(number), inputs, outputs.data(), options});
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i].dtype = info().outputs[i].dtype;
  if (options.buffers)
    moveToBuffers(info(), outputs, options);
  if (bytes != arenaBytes()) // A store on every call would bounce this line between the callers' cores.
    latestArenaBytes.store(bytes, std::memory_order_relaxed);
}

[[gnu::noinline]] std::size_t Graph::runOnGpu(std::size_t number, std::span<const tj_tensor> inputs, tj_result *outputs,
                                              tj_run_options options) const {
  cuda::GpuWeights &onGpus = *boundWeights().onGpus();
  for (const tj_tensor &input : inputs)
    options.device = cuda::commonDevice(options.device, input.device);
  const tj_device device = cuda::commonDevice(options.device, onGpus.home());
  const cuda::Stream stream(device == TJ_HOST ? TJ_GPU(0) : device, options.stream);
  const Profile &profile = image->profiles()[number];
  return execute({*image, profile, *profile.variant.main, onGpus.on(stream, number), inputs, outputs, options}, stream);
}

void Graph::findOutputShapes(std::span<const tj_tensor> inputs, std::span<tj_result> outputs) const {
  checkCounts(inputs.size(), outputs.size());
  std::vector<std::uint64_t> keys(image->metadata().keys);
  const std::vector<tj_tensor> arguments = withKeys(inputs, keys);
  runtime::findOutputShapes(*image, image->profiles()[image->profileFor(arguments)], arguments, outputs);
}

void Graph::write(const std::function<void(format::Bytes)> &sink) const { writeGraph(*image, boundWeights(), sink); }

} // namespace tj::runtime
