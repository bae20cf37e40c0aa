#include "runtime/Saving.h"

#include "runtime/cuda/Transfer.h"

namespace tj::runtime {

/// Any stream may still be writing the weight.
static Block fetchWeight(const Source &source, std::size_t bytes) {
  const cuda::Stream stream(source.device, nullptr);
  cuda::drain(stream.gpu);
  Block copy = allocateBlock(bytes);
  cuda::transfer(stream, {copy.get(), bytes, TJ_HOST}, {source.data, bytes, source.device});
  return copy;
}

/// What this machine derived for a profile, which serves every CPU.
static const void *derivedHere(const Image &image, const Weights &weights, std::size_t profile, std::size_t index,
                               std::size_t bytes) {
  const format::VariantT *own = profile < image.profiles().size() ? &image.profiles()[profile].variant : nullptr;
  if (!own || index >= own->derived.size() || own->derived[index]->size != bytes)
    fail(TJ_ERROR_CORRUPT, "the graph file is corrupt: its targets do not share their derived weights");
  return weights.onHost(profile)[weights.sources().size() + index];
}

void writeGraph(const Image &image, const Weights &weights, const std::function<void(format::Bytes)> &sink) {
  image.file().verifyWeights(); // Or damage would get a checksum of its own.
  format::FileT file = image.metadata();
  file.isBound = true;
  format::ContainerWriter container;
  auto store = [&](format::WeightT &weight, const void *data) {
    const format::Bytes bytes(static_cast<const std::uint8_t *>(data), weight.size);
    weight.data = std::make_unique<format::Section>(container.addSection(bytes));
  };

  for (const auto &variant : file.variants)
    if (!variant->isScaffold)
      variant->code = container.addSection(image.file().bytesOf(variant->code));
  std::vector<Block> fetched;
  for (std::size_t i = 0; i < file.weights.size(); ++i) {
    const Source &source = weights.sources()[i];
    format::WeightT &weight = *file.weights[i];
    weight.data.reset();
    if (image.keepsSource(i))
      store(weight,
            source.device == TJ_HOST ? source.data : fetched.emplace_back(fetchWeight(source, weight.size)).get());
  }
  for (std::size_t i = 0; i < file.variants.size(); ++i) {
    format::VariantT &variant = *file.variants[i];
    const bool isBaked = variant.prepare && image.savesDerivedWeights();
    for (std::size_t place = 0; place < variant.derived.size() && !variant.isScaffold; ++place) {
      format::WeightT &weight = *variant.derived[place];
      if (isBaked)
        store(weight, derivedHere(image, weights, image.file().profileOf(i), place, weight.size));
      else if (weight.data)
        store(weight, image.file().bytesOf(*weight.data).data());
    }
    if (isBaked)
      variant.prepare.reset();
  }
  std::erase_if(file.variants, [](const auto &variant) { return variant->isScaffold; });
  container.write(file, sink);
}

} // namespace tj::runtime
