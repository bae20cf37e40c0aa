// Picks a file's target, and describes it for the C API.
#include "runtime/Image.h"

#include "runtime/base/Failure.h"
#include "runtime/base/Host.h"
#include "runtime/cuda/Driver.h"

#include <algorithm>
#include <optional>

namespace tj::runtime {

/// Reading this much takes about as long as the rest of loading.
static constexpr std::size_t kMaxBytesVerifiedUnasked = std::size_t{16} << 20;

static bool hasGpuVariant(const format::FileT &file) {
  return std::ranges::any_of(file.variants, [](const auto &variant) { return format::isForGpu(*variant); });
}

Image::Image(Mapping mappedFile, const tj_load_options &options)
    : mapping(std::move(mappedFile)), bytes(take(options)), checked(bytes),
      savesDerived(!metadata().isRefittable && !hasGpuVariant(metadata())) {
  if (options.verifies_weights || bytes.size() <= kMaxBytesVerifiedUnasked)
    checked.verifyWeights();
  const auto &variants = metadata().variants;
  const std::size_t first = chooseVariant(options.target);
  std::size_t launches = 0;
  for (std::size_t i = first; i < variants.size() && variants[i]->target == variants[first]->target; ++i) {
    chosen.emplace_back(*variants[i], checked.usages[i], checked.bytesOf(variants[i]->code), launches);
    launches += checked.usages[i].launches.size();
  }
  describe();
}

format::Bytes Image::take(const tj_load_options &options) {
  if (options.path)
    return mapping.bytes();
  const format::Bytes given(static_cast<const std::uint8_t *>(options.bytes), options.size);
  if (options.borrows_bytes) {
    if (reinterpret_cast<std::uintptr_t>(options.bytes) % format::kAlignment != 0)
      fail(TJ_ERROR_USAGE, "bytes that are borrowed must be aligned to ", format::kAlignment);
    return given;
  }
  copy = allocateBlock(given.size());
  auto *start = static_cast<std::uint8_t *>(copy.get());
  return {start, std::ranges::copy(given, start).out};
}

std::size_t Image::chooseVariant(const char *target) const {
  const auto &variants = metadata().variants;
  std::string held, obstacles;
  std::optional<std::size_t> forGpu;
  for (std::size_t i = 0; i < variants.size(); ++i) {
    const format::VariantT &variant = *variants[i];
    if (i > 0 && variant.target == variants[i - 1]->target)
      continue;
    held += concat(held.empty() ? "" : ", ", variant.target);
    if (target && variant.target != target)
      continue;
    if (format::isForGpu(variant)) {
      forGpu = i;
      if (!target && variant.target != variants.back()->target && cuda::hasGpu())
        return i;
    } else if (const std::string missing = missingFeatures(variant.cpu); !missing.empty()) {
      obstacles += concat(obstacles.empty() ? "" : "; also ", "for ", variant.target, ", and this CPU lacks ", missing);
    } else {
      return i;
    }
  }
  if (forGpu) // It can still be described and saved.
    return *forGpu;
  if (obstacles.empty())
    fail(TJ_ERROR_UNSUPPORTED, "the graph file has no code for '", target, "', only for ", held);
  fail(TJ_ERROR_UNSUPPORTED, "the graph file was compiled ", obstacles);
}

bool Image::keepsSource(std::size_t index) const {
  return metadata().isRefittable || std::ranges::any_of(checked.usages, [&](const format::Usage &usage) {
           return usage.weights[index] || (!savesDerived && usage.weightsToPrepare[index]);
         });
}

void Image::describe() {
  const format::FileT &file = metadata();
  std::size_t firstKernel = 0, kernels = 0;
  for (const Profile &profile : chosen) {
    for (tj_launch_info launch : profile.usage.launches) {
      launch.kernel += firstKernel;
      launchInfos.push_back(launch);
    }
    firstKernel += profile.usage.kernels.size();
    kernels += std::ranges::count(profile.usage.kernels, true);
    profileInfos.push_back({profile.ranges.data(), profile.ranges.size()});
  }
  const bool takesWeights = !file.isBound || file.isRefittable;
  description = {.inputs = describe(file.inputs, false),
                 .num_inputs = file.inputs.size() - file.keys,
                 .outputs = describe(file.outputs, false),
                 .num_outputs = file.outputs.size(),
                 .weights = takesWeights ? describe(file.sources, true) : nullptr,
                 .num_weights = takesWeights ? file.sources.size() : 0,
                 .num_kernels = kernels,
                 .num_launches = launchInfos.size(),
                 .target = chosen.front().variant.target.c_str(),
                 .listing = file.listing.c_str(),
                 .launches = launchInfos.data(),
                 .profiles = profileInfos.data(),
                 .num_profiles = profileInfos.size(),
                 .is_refittable = file.isRefittable};
}

const tj_tensor_info *Image::describe(const std::vector<std::unique_ptr<format::TensorT>> &tensors, bool areWeights) {
  std::vector<tj_tensor_info> &infos = tensorInfos.emplace_back();
  for (const auto &tensor : tensors) {
    std::vector<const char *> &names = sizeNames.emplace_back();
    for (const std::string &name : tensor->sizeNames)
      names.push_back(name.c_str());
    infos.push_back({.name = tensor->name.c_str(),
                     .dtype = tensor->dtype,
                     .rank = static_cast<std::int32_t>(tensor->shape.size()),
                     .shape = tensor->shape.data(),
                     .size_names = names.data(),
                     .is_written = tensor->isWritten,
                     .is_borrowed = areWeights && keepsSource(infos.size())});
  }
  return infos.data();
}

} // namespace tj::runtime
