#include "runtime/GpuWeights.h"

#include "runtime/Executor.h"
#include "runtime/cuda/Transfer.h"

#include <algorithm>

namespace tj::runtime::cuda {

tj_device commonDevice(tj_device first, tj_device second) {
  if (first != TJ_HOST && second != TJ_HOST && first != second)
    fail(TJ_ERROR_USAGE, "a graph runs on one GPU, but is given both ", nameOf(first), " and ", nameOf(second));
  return first == TJ_HOST ? second : first;
}

GpuWeights::GpuWeights(const Image &image, std::span<const Source> sources) : image(image), sources(sources) {
  for (const Source &source : sources)
    homeDevice = commonDevice(homeDevice, source.device);
}

GpuWeights::~GpuWeights() {
  for (const auto &[gpu, resident] : residents)
    if (std::ranges::any_of(resident.blocks, [](const GpuBlock &block) { return block != nullptr; }))
      drain(*gpu);
}

void *const *GpuWeights::on(const Stream &stream, std::size_t profile) {
  if (image.profiles()[profile].usage.weights.empty())
    return nullptr;
  std::lock_guard guard(mutex);
  auto found = residents.find(&stream.gpu);
  if (found == residents.end())
    found = residents.emplace(&stream.gpu, upload(stream)).first;
  return found->second.addresses[profile].data();
}

GpuWeights::Resident GpuWeights::upload(const Stream &stream) const {
  auto isReadBy = [&](std::vector<bool> format::Usage::*readers, std::size_t source) {
    return std::ranges::any_of(image.profiles(), [&](const Profile &each) { return (each.usage.*readers)[source]; });
  };
  Resident resident{{}, std::vector<GpuBlock>(sources.size())};
  std::vector<void *> uploaded(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    uploaded[i] = sources[i].data;
    if (sources[i].device != TJ_HOST ||
        !(isReadBy(&format::Usage::weights, i) || isReadBy(&format::Usage::weightsToPrepare, i)))
      continue;
    const std::size_t bytes = image.metadata().weights[i]->size;
    uploaded[i] = (resident.blocks[i] = allocate(stream, bytes)).get();
    transfer(stream, {uploaded[i], bytes, stream.gpu.device}, {sources[i].data, bytes, TJ_HOST});
  }
  for (const Profile &profile : image.profiles()) {
    std::vector<void *> &addresses = resident.addresses.emplace_back(uploaded);
    if (!profile.variant.prepare)
      continue;
    std::vector<tj_result> results(profile.variant.derived.size());
    tj_run_options options = {};
    options.device = stream.gpu.device;
    execute({image, profile, *profile.variant.prepare, uploaded.data(), {}, results.data(), options}, stream);
    for (const tj_result &result : results)
      addresses.push_back(resident.blocks.emplace_back(result.data).get());
    stream.synchronize();
  }
  for (std::size_t i = 0; i < sources.size(); ++i)
    if (!isReadBy(&format::Usage::weights, i))
      resident.blocks[i].reset();
  return resident;
}

} // namespace tj::runtime::cuda
