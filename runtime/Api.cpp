// The C API: checks pointers, and turns exceptions into codes.
#include "runtime/Devices.h"
#include "runtime/Executor.h"
#include "runtime/Graph.h"
#include "runtime/PendingCall.h"
#include "runtime/base/DTypes.h"
#include "runtime/base/Failure.h"
#include "runtime/cuda/Branches.h"
#include "runtime/cuda/Memory.h"
#include "runtime/cuda/Tactics.h"
#include "runtime/cuda/TimingCache.h"

#include <algorithm>
#include <cstdio>

using namespace tj;
using namespace tj::runtime;

namespace {

/// A fixed array, so that reporting a lack of memory needs none.
constinit thread_local char lastError[kMaxMessageBytes] = "";

tj_status report(tj_status status, const char *message) {
  std::snprintf(lastError, sizeof lastError, "%s", message);
  return status;
}

/// Not `noexcept`: a thread that is ended inside a callback, as Python does at exit, must be able to unwind.
tj_status guarded(const auto &action) {
  try {
    action();
    return TJ_OK;
  } catch (const Failure &failure) {
    report(failure.status, failure.what());
    if (failure.systemError != 0)
      errno = failure.systemError;
    return failure.status;
  } catch (const std::bad_alloc &) {
    return report(TJ_ERROR_OUT_OF_MEMORY, "out of memory");
  } catch (const std::length_error &) {
    return report(TJ_ERROR_OUT_OF_MEMORY, "out of memory");
  }
}

template <typename T> T *nonNull(T *pointer, const char *name) {
  if (!pointer)
    fail(TJ_ERROR_USAGE, "'", name, "' is null");
  return pointer;
}

template <typename T> std::span<T> spanOf(T *items, std::size_t count, const char *name) {
  return {count == 0 ? items : nonNull(items, name), count};
}

/// Leaves null behind if `create` fails.
template <typename T> tj_status createInto(T **result, const auto &create) {
  return guarded([&] {
    *nonNull(result, "result") = nullptr;
    *result = create();
  });
}

Layout layoutOf(const tj_tensor *given, const char *name) {
  const tj_tensor &tensor = *nonNull(given, name);
  if (!isDType(tensor.dtype))
    fail(TJ_ERROR_DTYPE, "'", name, "' has the unknown dtype ", tensor.dtype);
  if (tensor.rank < 0 || tensor.rank > TJ_MAX_RANK ||
      std::ranges::any_of(spanOf(tensor.shape, tensor.rank, "shape"), [](std::int64_t size) { return size < 0; }))
    fail(TJ_ERROR_SHAPE, "'", name, "' has a negative size, or a rank outside 0 to ", TJ_MAX_RANK);
  const Layout layout(tensor);
  if (layout.bytes != 0)
    nonNull(layout.data, "data");
  return layout;
}

const tj_allocator *checked(const tj_allocator *allocator) {
  if (allocator) {
    nonNull(allocator->allocate, "allocate");
    nonNull(allocator->release, "release");
  }
  return allocator;
}

void checkThreadCount(std::int32_t count) {
  if (count < 0 || count > kMaxThreads)
    fail(TJ_ERROR_USAGE, "the number of threads must be from 0 to ", kMaxThreads, ", not ", count);
}

/// A later release may give these a meaning, which this one would ignore.
void checkReserved(std::span<void *const> reserved) {
  if (std::ranges::any_of(reserved, std::identity()))
    fail(TJ_ERROR_USAGE, "the options' reserved fields must be zero");
}

const tj_run_options &checked(const tj_run_options *options) {
  static constexpr tj_run_options kDefaults = {};
  if (!options)
    return kDefaults;
  checkThreadCount(options->num_threads);
  checkReserved(options->reserved);
  return *options;
}

} // namespace

const char *tj_last_error() { return lastError; }

int32_t tj_get_gpu_count() {
  int32_t count = 0;
  guarded([&] { count = cuda::gpuCount(); });
  return count;
}

tj_status tj_synchronize(tj_device device, tj_stream stream) {
  return guarded([&] {
    if (device != TJ_HOST)
      cuda::Stream(device, stream).synchronize();
  });
}

tj_status tj_stream_wait(tj_device device, tj_stream waiter, tj_stream stream) {
  return guarded([&] {
    if (device == TJ_HOST)
      return;
    const cuda::Stream first(device, stream), second(device, waiter);
    if (first.id != second.id)
      cuda::Event(first, cuda::CU_EVENT_DISABLE_TIMING).holdBack(second);
  });
}

tj_status tj_copy(const tj_tensor *to, const tj_tensor *from, tj_stream stream) {
  return guarded([&] {
    const Layout target = layoutOf(to, "to"), source = layoutOf(from, "from");
    if (to->dtype != from->dtype)
      fail(TJ_ERROR_DTYPE, "cannot copy ", kDTypes[from->dtype].name, " to ", kDTypes[to->dtype].name);
    if (target.rank != source.rank || target.shape != source.shape)
      fail(TJ_ERROR_SHAPE, "cannot copy between tensors of different shapes");
    copyBetweenDevices(target, source, stream);
  });
}

const char *tj_dtype_name(int32_t dtype) { return isDType(dtype) ? kDTypes[dtype].name : nullptr; }
size_t tj_dtype_size(int32_t dtype) { return isDType(dtype) ? kDTypes[dtype].bytes : 0; }

void *tj_alloc(size_t bytes) { return poolAllocate(bytes); }
void tj_free(void *data) { poolRelease(data); }
tj_pool_stats tj_pool_get_stats() { return poolStats(); }

void tj_pool_trim() {
  poolTrim();
  cuda::trimPools();
}

tj_status tj_device_alloc(tj_device device, size_t bytes, tj_stream stream, void **data) {
  return createInto(data, [&] {
    return device == TJ_HOST ? allocateBlock(bytes).release() : cuda::allocate({device, stream}, bytes).release();
  });
}

void tj_device_free(tj_device device, void *data) { releaseOn(device, data); }
tj_pool_stats tj_device_get_stats(tj_device device) { return device == TJ_HOST ? poolStats() : cuda::statsOf(device); }

tj_status tj_set_host_allocator(const tj_allocator *allocator) {
  return guarded([&] { setHostAllocator(checked(allocator)); });
}

tj_status tj_set_gpu_allocator(const tj_allocator *allocator) {
  return guarded([&] { cuda::setAllocator(checked(allocator)); });
}

tj_status tj_graph_open(const tj_load_options *options, tj_graph **graph) {
  return createInto(graph, [&] {
    checkReserved(nonNull(options, "options")->reserved);
    if (!options->path) {
      spanOf(static_cast<const uint8_t *>(options->bytes), options->size, "bytes");
      return new tj_graph(std::make_shared<Image>(Mapping(), *options));
    }
    if (options->bytes)
      fail(TJ_ERROR_USAGE, "the options have both a path and bytes");
    Mapping file = Mapping::ofFile(options->path);
    try {
      return new tj_graph(std::make_shared<Image>(std::move(file), *options));
    } catch (const Failure &failure) {
      fail(failure.status, options->path, ": ", failure.what());
    }
  });
}

tj_status tj_graph_load(const char *path, tj_graph **graph) {
  tj_load_options options = {};
  options.path = path;
  return path ? tj_graph_open(&options, graph) : createInto(graph, [&] { return nonNull<tj_graph>(nullptr, "path"); });
}

tj_status tj_graph_load_memory(const void *bytes, size_t size, tj_graph **graph) {
  tj_load_options options = {};
  options.bytes = bytes;
  options.size = size;
  return tj_graph_open(&options, graph);
}

void tj_graph_destroy(tj_graph *graph) { delete graph; }

int tj_is_graph_file(const void *bytes, size_t size) {
  return bytes && size >= format::kMagic.size() &&
         std::memcmp(bytes, format::kMagic.data(), format::kMagic.size()) == 0;
}

const tj_graph_info *tj_graph_get_info(const tj_graph *graph) { return graph ? &graph->info() : nullptr; }
size_t tj_graph_arena_bytes(const tj_graph *graph) { return graph ? graph->arenaBytes() : 0; }

tj_status tj_graph_bind(const tj_graph *graph, const tj_tensor *weights, size_t num_weights, tj_graph **bound) {
  return createInto(bound,
                    [&] { return new tj_graph(*nonNull(graph, "graph"), spanOf(weights, num_weights, "weights")); });
}

tj_status tj_graph_refit(const tj_graph *graph, const tj_named_tensor *weights, size_t num_weights,
                         tj_graph **refitted) {
  return createInto(refitted,
                    [&] { return new tj_graph(*nonNull(graph, "graph"), spanOf(weights, num_weights, "weights")); });
}

tj_status tj_graph_output_shapes(const tj_graph *graph, const tj_tensor *inputs, size_t num_inputs, tj_result *outputs,
                                 size_t num_outputs) {
  return guarded([&] {
    nonNull(graph, "graph")
        ->findOutputShapes(spanOf(inputs, num_inputs, "inputs"), spanOf(outputs, num_outputs, "outputs"));
  });
}

tj_status tj_graph_save(const tj_graph *graph, const char *path) {
  return guarded([&] {
    AtomicFile file(nonNull(path, "path"));
    nonNull(graph, "graph")->write([&](format::Bytes bytes) { file.write(bytes); });
    file.commit();
  });
}

tj_status tj_graph_write(const tj_graph *graph, tj_write_fn write, void *user) {
  return guarded([&] {
    nonNull(write, "write");
    nonNull(graph, "graph")->write([&](format::Bytes bytes) {
      if (write(user, bytes.data(), bytes.size()) != 0)
        fail(TJ_ERROR_IO, "the write callback failed");
    });
  });
}

tj_status tj_context_create(tj_context **context) {
  return createInto(context, [] { return new tj_context; });
}

void tj_context_destroy(tj_context *context) { delete context; }

tj_status tj_run(const tj_graph *graph, const tj_tensor *inputs, size_t num_inputs, tj_result *outputs,
                 size_t num_outputs, const tj_run_options *options) {
  return guarded([&] {
    nonNull(graph, "graph")
        ->run(spanOf(inputs, num_inputs, "inputs"), spanOf(outputs, num_outputs, "outputs"), checked(options));
  });
}

tj_status tj_run_async(const tj_graph *graph, const tj_tensor *inputs, size_t num_inputs, tj_result *outputs,
                       size_t num_outputs, const tj_run_options *options, tj_done_fn done) {
  return guarded([&] {
    const auto call = std::make_shared<PendingCall>(nonNull(graph, "graph"), spanOf(inputs, num_inputs, "inputs"),
                                                    spanOf(outputs, num_outputs, "outputs"), checked(options), done);
    TaskQueue &calls = nonNull(checked(options).context, "context")->calls;
    calls.add([call, &calls] { call->run(calls); });
  });
}

tj_status tj_context_wait(tj_context *context) {
  return guarded([&] { nonNull(context, "context")->calls.wait(); });
}

tj_status tj_set_auxiliary_streams(int32_t count) {
  return guarded([&] {
    if (count < 0 || count > TJ_MAX_AUXILIARY_STREAMS)
      fail(TJ_ERROR_USAGE, "the number of auxiliary streams must be from 0 to ", TJ_MAX_AUXILIARY_STREAMS, ", not ",
           count);
    cuda::setAuxiliaryStreams(count);
  });
}

int32_t tj_get_auxiliary_streams() { return cuda::auxiliaryStreams(); }

tj_status tj_set_tactic_sources(uint32_t sources) {
  return guarded([&] {
    if (sources == 0 || sources > (TJ_TACTIC_GENERATED | TJ_TACTIC_CUBLASLT | TJ_TACTIC_CUDNN))
      fail(TJ_ERROR_USAGE, "the tactic sources must be known ones, and at least one");
    cuda::setTacticSources(sources);
  });
}

uint32_t tj_get_tactic_sources() { return cuda::tacticSources(); }

tj_status tj_timing_cache_save(const char *path) {
  return guarded([&] { cuda::saveTimings(nonNull(path, "path")); });
}

tj_status tj_timing_cache_load(const char *path) {
  return guarded([&] { cuda::loadTimings(nonNull(path, "path")); });
}

void tj_timing_cache_clear() { cuda::clearTimings(); }

int32_t tj_get_num_threads() {
  int32_t count = 1;
  guarded([&] { count = threadCount(); });
  return count;
}

tj_status tj_set_num_threads(int32_t count) {
  return guarded([&] {
    checkThreadCount(count);
    setThreadCount(count);
  });
}
