// Verifies a file, picks its variant, and describes it for the C API.
#include "runtime/Image.h"

#include "runtime/Failure.h"
#include "runtime/Host.h"
#include "runtime/cuda/Code.h"

#include <algorithm>
#include <charconv>

namespace tj::runtime {

static format::Bytes copyInto(const Block &block, format::Bytes bytes) {
  auto *start = static_cast<std::uint8_t *>(block.get());
  return {start, std::ranges::copy(bytes, start).out};
}

Image::Image(Mapping mappedFile) : mapping(std::move(mappedFile)), container(mapping.bytes()) { load(); }

Image::Image(format::Bytes bytesToCopy)
    : copy(allocateBlock(bytesToCopy.size())), container(copyInto(copy, bytesToCopy)) {
  load();
}

Image::~Image() = default;

void Image::load() {
  file = container.metadata();
  usages = format::validate(file);
  for (const auto &variant : file.variants)
    container.verify(variant->code, concat("the code for ", variant->target));
  for (std::size_t i = 0; i < file.weights.size(); ++i)
    if (file.weights[i]->data)
      container.verify(*file.weights[i]->data, concat("weight ", i));

  std::size_t index = chooseVariant();
  chosen = file.variants[index].get();
  loadCode();
  for (const format::CustomCallT *step : usages[index].customCalls)
    callees.emplace_back(*step);

  description = {.inputs = describe(file.inputs, false),
                 .num_inputs = file.inputs.size() - file.keys,
                 .outputs = describe(file.outputs, false),
                 .num_outputs = file.outputs.size(),
                 .weights = describe(file.sources, true),
                 .num_weights = file.sources.size(),
                 .num_kernels = static_cast<std::size_t>(std::ranges::count(usages[index].kernels, true)),
                 .num_launches = usages[index].launches.size(),
                 .target = chosen->target.c_str(),
                 .listing = file.listing.c_str(),
                 .launches = usages[index].launches.data()};
}

std::size_t Image::chooseVariant() const {
  std::string missing;
  std::optional<std::size_t> forGpu;
  for (std::size_t i = 0; i < file.variants.size(); ++i) {
    if (!format::isForGpu(*file.variants[i])) {
      missing = missingFeatures(file.variants[i]->cpu);
      if (missing.empty())
        return i;
    } else if (!forGpu) {
      forGpu = i;
      if (i + 1 < file.variants.size() && cuda::hasGpu())
        return i;
    }
  }
  if (forGpu) // It can still be described and saved.
    return *forGpu;
  fail(TJ_ERROR_UNSUPPORTED, "the graph file was compiled for ", file.variants.back()->target, ", and this CPU lacks ",
       missing);
}

void Image::loadCode() {
  const format::Bytes bytes = bytesOf(chosen->code);
  if (!format::isForGpu(*chosen)) {
    code = Mapping::ofCode(bytes);
    return;
  }
  const std::string &level = chosen->cpu;
  const char *end = level.data() + level.size();
  int capability = 0;
  if (!level.starts_with("sm_") || std::from_chars(level.data() + 3, end, capability).ptr != end)
    fail(TJ_ERROR_UNSUPPORTED, "the graph file was compiled for the unknown GPU '", level, "'");
  ptx = std::make_unique<cuda::Code>(capability, [this, bytes](std::size_t kernel) {
    const format::Bytes rest = bytes.subspan(chosen->kernels[kernel]);
    return std::string(rest.begin(), std::ranges::find(rest, 0));
  });
}

bool Image::keepsWeight(std::size_t index) const {
  if (!isForGpu())
    return callsReadWeight(index);
  return index < firstPreparedWeight() &&
         (callsReadWeight(index) ||
          std::ranges::any_of(usages, [&](const format::Usage &usage) { return usage.weightsToPrepare[index]; }));
}

bool Image::callsReadWeight(std::size_t index) const {
  return std::ranges::any_of(usages, [&](const format::Usage &usage) { return usage.weights[index]; });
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
                     .is_borrowed = areWeights && keepsWeight(infos.size())});
  }
  return infos.data();
}

} // namespace tj::runtime
