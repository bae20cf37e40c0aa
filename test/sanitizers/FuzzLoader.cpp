// Loads any bytes, and does all with them that runs none of their code.
#include "runtime/Graph.h"
#include "runtime/base/Failure.h"

#include <algorithm>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker and libFuzzer choose these names.
extern "C" void *__real_dlopen(const char *name, int flags);
/// No library that the bytes name is opened.
extern "C" void *__wrap_dlopen(const char * /*name*/, int flags) { return __real_dlopen("/dev/null/none.so", flags); }

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *bytes, std::size_t size) try {
  using namespace tj::runtime;
  tj_load_options options = {};
  options.bytes = bytes;
  options.size = size;
  const auto image = std::make_shared<Image>(Mapping(), options);
  auto prepares = [](const Profile &profile) { return profile.variant.prepare != nullptr; };
  if (!image->isForGpu() && std::ranges::any_of(image->profiles(), prepares))
    return 0;

  const Graph graph(image);
  const tj_graph_info &info = graph.info();
  std::vector<std::vector<std::int64_t>> shapes;
  std::vector<tj_tensor> inputs;
  for (const tj_tensor_info &input : std::span(info.inputs, info.num_inputs)) {
    std::vector<std::int64_t> &shape = shapes.emplace_back(input.shape, input.shape + input.rank);
    std::ranges::replace(shape, -1, 3);
    inputs.push_back({nullptr, input.dtype, input.rank, shape.data(), nullptr, TJ_HOST});
  }
  std::vector<tj_result> outputs(info.num_outputs);
  graph.write([](tj::format::Bytes) {});
  graph.findOutputShapes(inputs, outputs);
  return 0;
} catch (const tj::runtime::Failure &) {
  return 0;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
