#include "runtime/Profile.h"

#include "runtime/Sizes.h"
#include "runtime/cuda/Code.h"

#include <charconv>

namespace tj::runtime {

static std::unique_ptr<cuda::Code> loadPtx(const format::VariantT &variant, format::Bytes code) {
  const std::string &level = variant.cpu;
  const char *end = level.data() + level.size();
  int capability = 0;
  if (!level.starts_with("sm_") || std::from_chars(level.data() + 3, end, capability).ptr != end)
    fail(TJ_ERROR_UNSUPPORTED, "the graph file was compiled for the unknown GPU '", level, "'");
  return std::make_unique<cuda::Code>(capability, [&variant, code](std::size_t kernel) {
    const format::Bytes rest = code.subspan(variant.kernels[kernel]);
    return std::string(rest.begin(), std::ranges::find(rest, 0));
  });
}

/// Null if the input lacks that axis, which the call then reports.
static const std::int64_t *sizeBoundBy(const format::Binding &binding, std::span<const tj_tensor> inputs) {
  const tj_tensor &input = inputs[binding.input()];
  const bool hasAxis = input.shape && static_cast<std::int64_t>(binding.axis()) < input.rank;
  return binding.kind() == format::BindingKind::Size && hasAxis ? &input.shape[binding.axis()] : nullptr;
}

Profile::Profile(const format::VariantT &variant, const format::Usage &usage, format::Bytes code,
                 std::size_t firstLaunch)
    : variant(variant), usage(usage), firstLaunch(firstLaunch) {
  if (format::isForGpu(variant))
    ptx = loadPtx(variant, code);
  else
    machineCode = Mapping::ofCode(code);
  for (const format::CustomCallT *step : usage.customCalls)
    callees.emplace_back(*step);
  for (const format::SymbolT *symbol : format::rangesOf(*variant.main))
    ranges.push_back({symbol->name.c_str(), symbol->min, symbol->opt, symbol->max});
}

Profile::Profile(Profile &&) noexcept = default;
Profile::~Profile() = default;

bool Profile::covers(std::span<const tj_tensor> inputs) const {
  return std::ranges::all_of(variant.main->bindings, [&](const format::Binding &binding) {
    const std::int64_t *size = sizeBoundBy(binding, inputs);
    return !size || isInRange(*variant.main->symbols[binding.symbol()], *size);
  });
}

void failProfiles(std::span<const Profile> profiles, std::span<const tj_tensor> inputs) {
  std::string sizes, ranges;
  const format::ProgramT &first = *profiles.front().variant.main;
  for (const format::Binding &binding : first.bindings)
    if (const std::int64_t *size = sizeBoundBy(binding, inputs))
      sizes += concat(sizes.empty() ? "" : ", ", first.symbols[binding.symbol()]->name, " = ", *size);
  for (const Profile &profile : profiles) {
    const char *separator = ranges.empty() ? "" : "; or ";
    for (const tj_range &range : profile.ranges)
      ranges += concat(std::exchange(separator, " and "), range.name, " from ", range.min,
                       range.max == INT64_MAX ? " up" : concat(" to ", range.max));
  }
  fail(TJ_ERROR_SHAPE, "no profile of the graph takes ", sizes, ": they take ", ranges);
}

} // namespace tj::runtime
