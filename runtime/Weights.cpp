#include "runtime/Weights.h"

#include "runtime/Arguments.h"
#include "runtime/Devices.h"
#include "runtime/Executor.h"
#include "runtime/cuda/GpuWeights.h"

namespace tj::runtime {

static void *dataOf(const Image &image, const format::WeightT &weight) {
  return weight.data ? const_cast<std::uint8_t *>(image.file().bytesOf(*weight.data).data()) : nullptr;
}

std::vector<Source> sourcesInFile(const Image &image) {
  std::vector<Source> sources;
  for (const auto &weight : image.metadata().weights)
    sources.push_back({dataOf(image, *weight)});
  return sources;
}

std::vector<Source> borrowSources(const Image &image, std::span<const tj_tensor> tensors) {
  checkCount(tensors.size(), image.info().num_weights, "weight");
  std::vector<Source> sources = sourcesInFile(image);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    checkSourceWeight(image.metadata(), i, tensors[i], image.isForGpu());
    sources[i] = {tensors[i].data, tensors[i].device};
  }
  return sources;
}

std::vector<Source> replaceSources(const Image &image, std::vector<Source> sources,
                                   std::span<const tj_named_tensor> replacements) {
  const format::FileT &file = image.metadata();
  if (!file.isRefittable)
    fail(TJ_ERROR_USAGE, "the graph keeps only folded and packed weights: dump it with refittable=True");
  std::vector<bool> isReplaced(sources.size());
  for (const auto &[name, tensor] : replacements) {
    std::size_t index = 0;
    while (name && index < sources.size() && file.sources[index]->name != name)
      ++index;
    if (!name || !*name || index == sources.size())
      fail(TJ_ERROR_USAGE, "the graph has no weight named '", name ? name : "", "'");
    if (isReplaced[index])
      fail(TJ_ERROR_USAGE, "weight '", name, "' is given twice");
    isReplaced[index] = true;
    checkReplacement(file, index, tensor);
    const Layout given(tensor);
    const std::shared_ptr<void> copy = allocateBlock(given.bytes);
    copyBetweenDevices(given.denseAt(copy.get(), TJ_HOST), given, nullptr);
    sources[index] = {copy.get(), TJ_HOST, copy};
  }
  return sources;
}

Weights::Weights(const Image &image, std::vector<Source> sources) : sourceList(std::move(sources)) {
  if (image.isForGpu()) {
    gpuWeights = std::make_unique<cuda::GpuWeights>(image, sourceList);
    return;
  }
  for (const Profile &profile : image.profiles()) {
    std::vector<void *> &own = addresses.emplace_back();
    for (const Source &source : sourceList)
      own.push_back(source.data);
    const auto &derived = profile.variant.derived;
    for (const auto &weight : derived)
      own.push_back(dataOf(image, *weight));
    if (!profile.variant.prepare)
      continue;
    const std::size_t earlier = prepared.size();
    prepared.reserve(earlier + derived.size()); // So that nothing fails while the results have no owner.
    std::vector<tj_result> results(derived.size());
    execute({image, profile, *profile.variant.prepare, own.data(), {}, results.data(), {}});
    for (std::size_t i = 0; i < results.size(); ++i)
      own[sourceList.size() + i] = keep(Block(results[i].data), derived[i]->size, earlier);
  }
}

Weights::~Weights() = default;

/// Most profiles pack a weight in the same way.
void *Weights::keep(Block block, std::size_t bytes, std::size_t ofEarlierProfiles) {
  for (const auto &[known, size] : std::span(prepared).first(ofEarlierProfiles))
    if (size == bytes && std::memcmp(known.get(), block.get(), bytes) == 0)
      return known.get();
  return prepared.emplace_back(std::move(block), bytes).first.get();
}

} // namespace tj::runtime
