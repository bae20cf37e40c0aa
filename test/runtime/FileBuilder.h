// Builds graph files without the compiler. Their kernels are jumps to C++ functions of the test.
#pragma once

#include "runtime/base/ThreadPool.h"
#include "runtime/format/Container.h"
#include "tracejit/runtime.h"

#include <catch2/catch.hpp>

namespace tj::test {

using Bytes = std::vector<std::uint8_t>;
using Slot = std::uint32_t;
using GraphPointer = std::unique_ptr<tj_graph, decltype(&tj_graph_destroy)>;

/// x86-64 code that jumps to `kernel`.
inline Bytes jumpTo(runtime::Kernel kernel) {
  Bytes code = {0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0}; // movabs rax, kernel; jmp rax
  std::memcpy(&code[2], static_cast<const void *>(&kernel), sizeof kernel);
  return code;
}

inline GraphPointer load(const Bytes &bytes) {
  tj_graph *graph = nullptr;
  if (tj_graph_load_memory(bytes.data(), bytes.size(), &graph) != TJ_OK)
    FAIL(tj_last_error());
  return {graph, tj_graph_destroy};
}

inline GraphPointer bind(const GraphPointer &graph, const std::vector<tj_tensor> &weights) {
  tj_graph *bound = nullptr;
  if (tj_graph_bind(graph.get(), weights.data(), weights.size(), &bound) != TJ_OK)
    FAIL(tj_last_error());
  return {bound, tj_graph_destroy};
}

inline Bytes save(const GraphPointer &graph) {
  Bytes bytes;
  auto append = [](void *user, const void *part, std::size_t size) {
    auto *all = static_cast<Bytes *>(user);
    std::copy_n(static_cast<const std::uint8_t *>(part), size, std::back_inserter(*all));
    return 0;
  };
  REQUIRE(tj_graph_write(graph.get(), append, &bytes) == TJ_OK);
  return bytes;
}

/// Copies a result out, and releases it.
template <typename T> std::vector<T> take(const tj_result &result) {
  std::size_t count = 1;
  for (int axis = 0; axis < result.rank; ++axis)
    count *= result.shape[axis];
  std::vector<T> values(static_cast<T *>(result.data), static_cast<T *>(result.data) + count);
  tj_free(result.data);
  return values;
}

/// The one result of a call that must succeed.
template <typename T> std::vector<T> run(const GraphPointer &graph, const std::vector<tj_tensor> &inputs) {
  tj_result result;
  if (tj_run(graph.get(), inputs.data(), inputs.size(), &result, 1, nullptr) != TJ_OK)
    FAIL(tj_last_error());
  return take<T>(result);
}

/// The message of a call that must fail with `expected`.
inline std::string failureOf(const GraphPointer &graph, const std::vector<tj_tensor> &inputs, tj_status expected) {
  std::size_t liveBefore = tj_pool_get_stats().live_bytes;
  tj_context *context = nullptr;
  REQUIRE(tj_context_create(&context) == TJ_OK);
  tj_run_options options = {};
  options.context = context;
  std::vector<tj_result> results(tj_graph_get_info(graph.get())->num_outputs);
  CHECK(tj_run(graph.get(), inputs.data(), inputs.size(), results.data(), results.size(), &options) == expected);
  tj_context_destroy(context);
  CHECK(tj_pool_get_stats().live_bytes == liveBefore);
  return tj_last_error();
}

/// The file of `y = x * scale` for `x: f32[n, 2]` with n at most a million, where `scale` is prepared as twice the
/// weight `w: f32[]`. Tests change it before they take its bytes.
class ScaleFile {
public:
  ScaleFile();
  Bytes bytes();

  format::VariantT &variant() { return *file.variants.front(); }
  format::ProgramT &main() { return *variant().main; }
  format::LaunchT &launch() { return *main().steps.back()->action.AsLaunch(); }

  format::FileT file;
  Bytes code;
};

} // namespace tj::test
