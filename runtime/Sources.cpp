#include "runtime/Sources.h"

#include "runtime/Arguments.h"
#include "runtime/Devices.h"

namespace tj::runtime {

std::vector<Source> sourcesInFile(const Image &image) {
  std::vector<Source> sources;
  for (const auto &weight : image.metadata().weights)
    sources.push_back({image.dataOf(*weight)});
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

} // namespace tj::runtime
