// Binding, running and saving.
#include "runtime/Graph.h"

#include "runtime/Arguments.h"
#include "runtime/Executor.h"
#include "runtime/Failure.h"
#include "runtime/cuda/GpuWeights.h"
#include "runtime/cuda/Transfer.h"

namespace tj::runtime {

/// A slot that must be computed starts at 0.
static std::size_t fixedArenaBytes(const format::ProgramT &program) {
  for (const auto &step : program.steps)
    if (const format::ReserveT *reserve = step->action.AsReserve())
      return program.slots[reserve->bytes];
  return 0;
}

static void checkCount(std::size_t given, std::size_t expected, const char *what) {
  if (given != expected)
    fail(TJ_ERROR_USAGE, "the graph has ", expected, " ", what, expected == 1 ? "" : "s", ", not ", given);
}

Graph::Graph(std::shared_ptr<const Image> loaded)
    : image(std::move(loaded)), latestArenaBytes(fixedArenaBytes(*image->variant().main)) {
  if (info().num_weights == 0)
    bind({});
}

Graph::Graph(const Graph &other, std::span<const tj_tensor> sources)
    : image(other.image), latestArenaBytes(other.arenaBytes()) {
  bind(sources);
}

Graph::~Graph() = default;

void Graph::bind(std::span<const tj_tensor> sources) {
  const format::FileT &file = image->metadata();
  checkCount(sources.size(), file.sources.size(), "weight");
  for (const auto &weight : file.weights)
    weights.push_back(weight->data ? const_cast<std::uint8_t *>(image->bytesOf(*weight->data).data()) : nullptr);
  weightDevices.resize(weights.size(), TJ_HOST);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    checkSourceWeight(file, i, sources[i], image->isForGpu());
    weights[i] = sources[i].data;
    weightDevices[i] = sources[i].device;
  }
  if (image->isForGpu()) {
    gpuWeights = std::make_unique<cuda::GpuWeights>(*image, weights, weightDevices);
  } else if (const format::ProgramT *prepare = image->variant().prepare.get()) {
    std::vector<tj_result> results(prepare->results.size());
    preparedWeights.resize(results.size());
    execute({*image, *prepare, weights.data(), {}, results.data(), {}});
    for (std::size_t i = 0; i < results.size(); ++i) {
      preparedWeights[i].reset(results[i].data);
      weights[image->firstPreparedWeight() + i] = results[i].data;
    }
  }
  isBound = true;
}

void Graph::checkBound() const {
  if (!isBound)
    fail(TJ_ERROR_USAGE, "the graph's weights are not in its file, and have not been bound");
}

void Graph::run(std::span<const tj_tensor> inputs, std::span<tj_result> outputs, const tj_run_options &options) const {
  checkBound();
  checkCount(inputs.size(), info().num_inputs, "input");
  checkCount(outputs.size(), info().num_outputs, "output");
  std::vector<std::uint64_t> keys(image->metadata().keys);
  std::vector<tj_tensor> withKeys;
  if (!keys.empty()) [[unlikely]] {
    withKeys.assign(inputs.begin(), inputs.end());
    for (std::uint64_t &key : keys) {
      key = tj_draw_key(options.generator);
      withKeys.push_back({&key, TJ_U64, 0, nullptr, nullptr, TJ_HOST});
    }
    inputs = withKeys;
  }
  std::size_t bytes = gpuWeights
                          ? runOnGpu(inputs, outputs.data(), options)
                          : execute({*image, *image->variant().main, weights.data(), inputs, outputs.data(), options});
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i].dtype = info().outputs[i].dtype;
  if (bytes != arenaBytes()) // A store on every call would bounce this line between the callers' cores.
    latestArenaBytes.store(bytes, std::memory_order_relaxed);
}

[[gnu::noinline]] std::size_t Graph::runOnGpu(std::span<const tj_tensor> inputs, tj_result *outputs,
                                              tj_run_options options) const {
  for (const tj_tensor &input : inputs)
    options.device = cuda::commonDevice(options.device, input.device);
  const tj_device device = cuda::commonDevice(options.device, gpuWeights->home());
  const cuda::Stream stream(device == TJ_HOST ? TJ_GPU(0) : device, options.stream);
  return execute({*image, *image->variant().main, gpuWeights->on(stream), inputs, outputs, options}, stream);
}

/// Any stream may still be writing the weight.
static Block fetchWeight(void *data, std::size_t bytes, tj_device device) {
  const cuda::Stream stream(device, nullptr);
  cuda::drain(stream.gpu);
  Block copy = allocateBlock(bytes);
  cuda::transfer(stream, {copy.get(), bytes, TJ_HOST}, {data, bytes, device});
  return copy;
}

void Graph::write(const std::function<void(format::Bytes)> &sink) const {
  checkBound();
  format::FileT file = image->metadata();
  format::ContainerWriter container;
  file.sources.clear();
  for (const auto &variant : file.variants) {
    if (!image->isForGpu())
      variant->prepare.reset();
    variant->code = container.addSection(image->bytesOf(variant->code));
  }
  std::vector<Block> fetched;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    format::WeightT &weight = *file.weights[i];
    weight.data.reset();
    if (!image->keepsWeight(i))
      continue;
    const void *data = weights[i];
    if (weightDevices[i] != TJ_HOST)
      data = fetched.emplace_back(fetchWeight(weights[i], weight.size, weightDevices[i])).get();
    weight.data =
        std::make_unique<format::Section>(container.addSection({static_cast<const std::uint8_t *>(data), weight.size}));
  }
  container.write(file, sink);
}

} // namespace tj::runtime
