#include "runtime/OutputBuffers.h"

#include "runtime/Devices.h"
#include "runtime/base/DTypes.h"
#include "runtime/base/Failure.h"

#include <algorithm>

namespace tj::runtime {

/// Unsigned, so that the sizes of a tensor which cannot exist do no harm.
static bool overlaps(const tj_tensor &input, const void *data, std::size_t bytes) {
  std::uint64_t first = reinterpret_cast<std::uintptr_t>(input.data), last = first, denseStride = 1;
  const std::uint64_t width = kDTypes[input.dtype].bytes;
  for (int axis = input.rank; axis-- > 0; denseStride *= input.shape[axis]) {
    const std::int64_t stride = input.strides ? input.strides[axis] : static_cast<std::int64_t>(denseStride);
    (stride < 0 ? first : last) += width * stride * (input.shape[axis] - 1);
  }
  const auto start = reinterpret_cast<std::uintptr_t>(data);
  return denseStride != 0 && first < start + bytes && start < last + width;
}

void *bufferFor(const Call &call, std::uint32_t allocation, std::size_t bytes, std::size_t alignment) {
  const auto &results = call.program.results;
  const auto result = std::ranges::find(results, allocation, [](const auto &each) { return each->allocation; });
  // A swap could leave one result in the buffer of another.
  if (result == results.end() || call.profile.usage.swapped[allocation])
    return nullptr;
  const tj_buffer &buffer = call.options.buffers[result - results.begin()];
  const bool fits = bytes <= buffer.bytes && reinterpret_cast<std::uintptr_t>(buffer.data) % alignment == 0;
  auto isInTheWay = [&](const tj_tensor &input) { return overlaps(input, buffer.data, bytes); };
  return fits && std::ranges::none_of(call.inputs, isInTheWay) ? buffer.data : nullptr;
}

bool isCallersBuffer(const Call &call, const void *data) {
  return std::ranges::count(std::span(call.options.buffers, call.program.results.size()), data, &tj_buffer::data) != 0;
}

void moveToBuffers(const tj_graph_info &info, std::span<tj_result> results, const tj_run_options &options) try {
  auto isMisplaced = [&](std::size_t i) {
    return options.buffers[i].data && results[i].data != options.buffers[i].data;
  };
  auto layoutOf = [&](std::size_t i) {
    return Layout({results[i].data, results[i].dtype, results[i].rank, results[i].shape, nullptr, results[i].device});
  };
  for (std::size_t i = 0; i < results.size(); ++i)
    if (isMisplaced(i) && static_cast<std::size_t>(layoutOf(i).bytes) > options.buffers[i].bytes)
      fail(TJ_ERROR_USAGE, "output ", *info.outputs[i].name ? concat("'", info.outputs[i].name, "'") : concat(i),
           " needs ", layoutOf(i).bytes, " bytes, but its buffer has ", options.buffers[i].bytes);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!isMisplaced(i))
      continue;
    const Layout made = layoutOf(i);
    copyBetweenDevices(made.denseAt(options.buffers[i].data, made.device), made, options.stream);
    releaseOn(made.device, std::exchange(results[i].data, options.buffers[i].data));
  }
} catch (...) {
  for (std::size_t i = 0; i < results.size(); ++i)
    if (results[i].data != options.buffers[i].data)
      releaseOn(results[i].device, results[i].data);
  throw;
}

} // namespace tj::runtime
