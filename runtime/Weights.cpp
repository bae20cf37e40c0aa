#include "runtime/Weights.h"

#include "runtime/Executor.h"
#include "runtime/GpuWeights.h"

namespace tj::runtime {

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
      own.push_back(image.dataOf(*weight));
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
