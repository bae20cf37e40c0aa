#include "runtime/format/CheckedFile.h"

#include "runtime/base/Failure.h"

#include <set>

namespace tj::format {

using runtime::concat;

CheckedFile::CheckedFile(Bytes bytes) : container(bytes), metadata(container.metadata()), usages(validate(metadata)) {
  for (const auto &variant : metadata.variants)
    container.checkContents(variant->code, concat("the code for ", variant->target));
  forEachWeight(&ContainerReader::checkPlace);
}

void CheckedFile::verifyWeights() const { forEachWeight(&ContainerReader::checkContents); }

void CheckedFile::forEachWeight(void (ContainerReader::*check)(const Section &, std::string_view) const) const {
  std::set<std::array<std::uint64_t, 3>> seen; // Variants share sections.
  auto visit = [&](const WeightT &weight, const auto &...name) {
    if (weight.data && seen.insert({weight.data->offset(), weight.data->size(), weight.data->checksum()}).second)
      (container.*check)(*weight.data, concat(name...));
  };
  for (std::size_t i = 0; i < metadata.weights.size(); ++i) {
    const std::string &name = metadata.sources[i]->name;
    name.empty() ? visit(*metadata.weights[i], "weight ", i) : visit(*metadata.weights[i], "weight '", name, "'");
  }
  for (const auto &variant : metadata.variants)
    for (std::size_t i = 0; i < variant->derived.size(); ++i)
      visit(*variant->derived[i], "derived weight ", i);
}

std::size_t CheckedFile::profileOf(std::size_t variant) const {
  std::size_t first = variant;
  while (first > 0 && metadata.variants[first - 1]->target == metadata.variants[variant]->target)
    --first;
  return variant - first;
}

} // namespace tj::format
