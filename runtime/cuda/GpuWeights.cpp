#include "runtime/cuda/GpuWeights.h"

#include "runtime/Executor.h"
#include "runtime/cuda/Transfer.h"

#include <algorithm>

namespace tj::runtime::cuda {

tj_device commonDevice(tj_device first, tj_device second) {
  if (first != TJ_HOST && second != TJ_HOST && first != second)
    fail(TJ_ERROR_USAGE, "a graph runs on one GPU, but is given both ", nameOf(first), " and ", nameOf(second));
  return first == TJ_HOST ? second : first;
}

GpuWeights::GpuWeights(const Image &image, std::span<void *const> given, std::span<const tj_device> devices)
    : image(image), given(given), devices(devices) {
  for (tj_device device : devices)
    homeDevice = commonDevice(homeDevice, device);
}

GpuWeights::~GpuWeights() {
  for (const auto &[gpu, resident] : residents)
    if (std::ranges::any_of(resident.blocks, [](const GpuBlock &block) { return block != nullptr; }))
      drain(*gpu);
}

void *const *GpuWeights::on(const Stream &stream) {
  if (given.empty())
    return nullptr;
  std::lock_guard guard(mutex);
  auto found = residents.find(&stream.gpu);
  if (found == residents.end())
    found = residents.emplace(&stream.gpu, upload(stream)).first;
  return found->second.addresses.data();
}

GpuWeights::Resident GpuWeights::upload(const Stream &stream) const {
  Resident resident{{given.begin(), given.end()}, std::vector<GpuBlock>(given.size())};
  auto keep = [&](std::size_t index, GpuBlock block) {
    resident.addresses[index] = block.get();
    resident.blocks[index] = std::move(block);
  };
  const std::size_t firstPrepared = image.firstPreparedWeight();
  for (std::size_t i = 0; i < firstPrepared; ++i) {
    if (devices[i] != TJ_HOST || !image.keepsWeight(i))
      continue;
    const std::size_t bytes = image.metadata().weights[i]->size;
    keep(i, allocate(stream, bytes));
    transfer(stream, {resident.addresses[i], bytes, stream.gpu.device}, {given[i], bytes, TJ_HOST});
  }
  if (const format::ProgramT *prepare = image.variant().prepare.get()) {
    std::vector<tj_result> results(prepare->results.size());
    tj_run_options options = {};
    options.device = stream.gpu.device;
    execute({image, *prepare, resident.addresses.data(), {}, results.data(), options}, stream);
    for (std::size_t i = 0; i < results.size(); ++i)
      keep(firstPrepared + i, GpuBlock(results[i].data));
    stream.synchronize();
  }
  for (std::size_t i = 0; i < given.size(); ++i)
    if (!image.callsReadWeight(i))
      resident.blocks[i].reset();
  return resident;
}

} // namespace tj::runtime::cuda
