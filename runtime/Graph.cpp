// Binding, running and saving.
#include "runtime/Graph.h"

#include "runtime/Arguments.h"
#include "runtime/Executor.h"
#include "runtime/Failure.h"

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

void Graph::bind(std::span<const tj_tensor> sources) {
  const format::FileT &file = image->metadata();
  checkCount(sources.size(), file.sources.size(), "weight");
  for (const auto &weight : file.weights)
    weights.push_back(weight->data ? const_cast<std::uint8_t *>(image->bytesOf(*weight->data).data()) : nullptr);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    checkSourceWeight(file, i, sources[i]);
    weights[i] = sources[i].data;
  }
  if (const format::ProgramT *prepare = image->variant().prepare.get()) {
    std::vector<tj_result> results(prepare->results.size());
    preparedWeights.resize(results.size());
    execute({*image, *prepare, weights.data(), {}, results.data(), {}});
    for (std::size_t i = 0; i < results.size(); ++i) {
      preparedWeights[i].reset(results[i].data);
      weights[sources.size() + i] = results[i].data;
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
      withKeys.push_back({&key, TJ_U64, 0, nullptr, nullptr});
    }
    inputs = withKeys;
  }
  std::size_t bytes = execute({*image, *image->variant().main, weights.data(), inputs, outputs.data(), options});
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i].dtype = info().outputs[i].dtype;
  if (bytes != arenaBytes()) // A store on every call would bounce this line between the callers' cores.
    latestArenaBytes.store(bytes, std::memory_order_relaxed);
}

void Graph::write(const std::function<void(format::Bytes)> &sink) const {
  checkBound();
  format::FileT file = image->metadata();
  format::ContainerWriter container;
  file.sources.clear();
  for (const auto &variant : file.variants) {
    variant->prepare.reset();
    variant->code = container.addSection(image->bytesOf(variant->code));
  }
  for (std::size_t i = 0; i < weights.size(); ++i) {
    format::WeightT &weight = *file.weights[i];
    weight.data.reset();
    if (image->usesWeight(i))
      weight.data = std::make_unique<format::Section>(
          container.addSection({static_cast<const std::uint8_t *>(weights[i]), weight.size}));
  }
  container.write(file, sink);
}

} // namespace tj::runtime
