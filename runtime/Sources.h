// A graph's weights as its user gave them, before any folding or packing.
#pragma once

#include "runtime/Image.h"

namespace tj::runtime {

struct Source {
  /// Null if the file does not keep it.
  void *data = nullptr;
  tj_device device = TJ_HOST;
  /// Null unless it is a copy that a refit made. Later refits share it.
  std::shared_ptr<void> owner = {};
};

/// These three give one for each of the image's, and throw a `Failure` for tensors that do not fit.
std::vector<Source> sourcesInFile(const Image &image);
std::vector<Source> borrowSources(const Image &image, std::span<const tj_tensor> tensors);
std::vector<Source> replaceSources(const Image &image, std::vector<Source> sources,
                                   std::span<const tj_named_tensor> replacements);

} // namespace tj::runtime
