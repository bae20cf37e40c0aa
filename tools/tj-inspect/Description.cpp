#include "tools/tj-inspect/Description.h"

#include "runtime/base/DTypes.h"
#include "runtime/base/Host.h"

namespace tj::tools {
namespace {

Json listOf(const auto &items, const auto &describeItem) {
  Json list = Json::array();
  for (const auto &item : items)
    list.push_back(describeItem(item));
  return list;
}

Json describeTensor(const std::unique_ptr<format::TensorT> &tensor) {
  Json shape = Json::array();
  for (std::size_t axis = 0; axis < tensor->shape.size(); ++axis)
    shape.push_back(tensor->shape[axis] < 0 ? Json(tensor->sizeNames[axis]) : Json(tensor->shape[axis]));
  return {{"name", tensor->name}, {"dtype", runtime::kDTypes[tensor->dtype].name}, {"shape", shape}};
}

/// Where a weight is among the file's sections, or null if it is not stored.
Json placeOf(const format::WeightT &weight) { return weight.data ? Json(weight.data->offset()) : Json(); }

Json describeRange(const format::SymbolT *symbol) {
  return {{"name", symbol->name},
          {"min", symbol->min},
          {"opt", symbol->opt},
          {"max", symbol->max == INT64_MAX ? Json() : Json(symbol->max)}};
}

Json describeMemory(const format::ProgramT &program) {
  std::uint64_t arena = 0;
  for (const auto &temporary : program.temporaries)
    arena = std::max(arena, temporary->offset + temporary->bytes);
  return {{"arena_bytes", arena},
          {"other_blocks", program.allocationCount - program.results.size()},
          {"temporaries", listOf(program.temporaries, [](const auto &temporary) -> Json {
             return {{"type", temporary->type},
                     {"offset", temporary->offset},
                     {"bytes", temporary->bytes},
                     {"first_launch", temporary->firstLaunch},
                     {"end_launch", temporary->endLaunch}};
           })}};
}

Json describeVariant(const format::CheckedFile &file, std::size_t index) {
  const format::VariantT &variant = *file.metadata.variants[index];
  const format::Usage &usage = file.usages[index];
  return {{"target", variant.target},
          {"needs", variant.cpu},
          {"runs_here", format::isForGpu(variant) ? Json() : Json(runtime::missingFeatures(variant.cpu).empty())},
          {"profile", file.profileOf(index)},
          {"ranges", listOf(format::rangesOf(*variant.main), describeRange)},
          {"code_bytes", variant.code.size()},
          {"kernels", std::ranges::count(usage.kernels, true)},
          {"launches", listOf(usage.launches,
                              [](const tj_launch_info &launch) -> Json {
                                return {{"kernel", launch.kernel}, {"ops", launch.label}, {"line", launch.location}};
                              })},
          {"custom_calls", listOf(usage.customCalls,
                                  [](const format::CustomCallT *call) -> Json {
                                    return {{"library", call->library}, {"symbol", call->symbol}};
                                  })},
          {"memory", describeMemory(*variant.main)},
          {"derived_weights", listOf(variant.derived, [](const auto &weight) -> Json {
             return {{"bytes", weight->size}, {"offset", placeOf(*weight)}};
           })}};
}

} // namespace

Json describe(const format::CheckedFile &file, std::size_t bytes) {
  const format::FileT &metadata = file.metadata;
  Json weights = listOf(metadata.sources, describeTensor), variants = Json::array();
  for (std::size_t i = 0; i < weights.size(); ++i)
    weights[i].update({{"bytes", metadata.weights[i]->size}, {"offset", placeOf(*metadata.weights[i])}});
  for (std::size_t i = 0; i < metadata.variants.size(); ++i)
    variants.push_back(describeVariant(file, i));
  return {{"format_version", format::kFormatVersion},
          {"bytes", bytes},
          {"is_bound", metadata.isBound || metadata.sources.empty()},
          {"is_refittable", metadata.isRefittable},
          {"inputs", listOf(std::span(metadata.inputs).first(metadata.inputs.size() - metadata.keys), describeTensor)},
          {"outputs", listOf(metadata.outputs, describeTensor)},
          {"random_keys", metadata.keys},
          {"weights", weights},
          {"variants", variants}};
}

} // namespace tj::tools
