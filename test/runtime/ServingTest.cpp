// What a server needs beside plain calls: its own memory, shapes in advance, profiles, refits and asynchronous calls.
#include "test/runtime/FileBuilder.h"
#include "tracejit/runtime.hpp"

#include <atomic>
#include <numeric>
#include <set>
#include <thread>

static std::atomic<std::size_t> heapAllocations = 0;

// These also serve the runtime's library.
void *operator new(std::size_t bytes, const std::nothrow_t &) noexcept {
  ++heapAllocations;
  return std::malloc(std::max<std::size_t>(bytes, 1));
}
void *operator new(std::size_t bytes) {
  if (void *data = operator new(bytes, std::nothrow))
    return data;
  throw std::bad_alloc();
}
void operator delete(void *data) noexcept { std::free(data); }
void operator delete(void *data, std::size_t) noexcept { std::free(data); }

namespace tj::test {
namespace {

using Catch::Contains;
using Floats = std::vector<float>;

/// Multiplies by 10.
Bytes savedScale(ScaleFile file = {}) {
  float weight = 5;
  return save(bind(load(file.bytes()), {{&weight, TJ_F32, 0, nullptr, nullptr, TJ_HOST}}));
}

tracejit::Graph scaleGraph(ScaleFile file = {}) {
  const Bytes bytes = savedScale(std::move(file));
  return tracejit::Graph::load(bytes.data(), bytes.size());
}

tracejit::Tensor rowsOf(const Floats &values) { return {values.data(), {std::ssize(values) / 2, 2}}; }

Floats valuesOf(const std::vector<tracejit::Result> &results) {
  return {results.at(0).data<float>(), results[0].data<float>() + results[0].size()};
}

TEST_CASE("a result goes to the caller's buffer, and an aligned one needs no other memory") {
  const tracejit::Graph graph = scaleGraph();
  alignas(64) float room[8] = {};
  const std::size_t offset = GENERATE(0, 1);
  const tj_buffer buffer = {room + offset, 4 * sizeof(float)};
  tj_run_options options = {};
  options.buffers = &buffer;
  tj_pool_trim();
  const tj_pool_stats before = tj_pool_get_stats();
  const auto results = graph.run({rowsOf({1, 2, 3, 4})}, options);
  CHECK(results[0].data() == buffer.data);
  CHECK(valuesOf(results) == Floats{10, 20, 30, 40});
  CHECK(room[offset + 4] == 0);
  CHECK(tj_pool_get_stats().system_allocations - before.system_allocations == offset);

  CHECK_THROWS_WITH(graph.run({rowsOf(Floats(6))}, options), "output 'y' needs 24 bytes, but its buffer has 16");
  CHECK(tj_pool_get_stats().live_bytes == before.live_bytes);
}

TEST_CASE("a warm call allocates nothing") {
  const tracejit::Graph graph = scaleGraph();
  const Floats values = {1, 2};
  const tracejit::Tensor tensor = rowsOf(values);
  auto countAllocations = [&, input = tensor.view()](std::size_t inputs) {
    const std::size_t before = heapAllocations + tj_pool_get_stats().system_allocations;
    tj_result result;
    if (tj_run(graph.get(), &input, inputs, &result, 1, nullptr) == TJ_OK)
      tj_free(result.data);
    return heapAllocations + tj_pool_get_stats().system_allocations - before;
  };
  countAllocations(1);
  CHECK(countAllocations(1) == 0);
  CHECK(countAllocations(0) > 0); // The message of a failure shows that the runtime's are counted.
}

TEST_CASE("a buffer may overlap an input") {
  alignas(64) float room[48];
  std::iota(std::begin(room), std::end(room), 0.0F);
  const tj_buffer buffer = {room + 16, 32 * sizeof(float)};
  tj_run_options options = {};
  options.buffers = &buffer;
  scaleGraph().run({tracejit::Tensor(room, {16, 2})}, options);
  for (int i = 0; i < 32; ++i)
    REQUIRE(room[16 + i] == 10.0F * i);
}

TEST_CASE("output shapes need no data") {
  const tracejit::Graph graph = scaleGraph();
  CHECK(graph.outputShapes({{nullptr, TJ_F32, {7, 2}}}) == std::vector<tracejit::Shape>{{7, 2}});
  CHECK_THROWS_WITH(graph.outputShapes({{nullptr, TJ_F32, {7, 3}}}), Contains("expected f32[n, 2], got f32[7, 3]"));
}

TEST_CASE("the host's allocator gets each of its blocks back") {
  const tracejit::Graph graph = scaleGraph();
  std::set<void *> live;
  const tj_allocator allocator = {
      [](void *user, tj_device, std::size_t bytes, tj_stream) {
        return bytes > 4096 ? nullptr
                            : *static_cast<std::set<void *> *>(user)->insert(std::aligned_alloc(64, bytes)).first;
      },
      [](void *user, tj_device, void *data, tj_stream) {
        CHECK(static_cast<std::set<void *> *>(user)->erase(data) == 1);
        std::free(data);
      },
      &live};
  REQUIRE(tj_set_host_allocator(&allocator) == TJ_OK);
  auto results = graph.run({rowsOf({1, 2})});
  CHECK_THROWS_WITH(graph.run({rowsOf(Floats(4096))}), Contains("cannot allocate"));
  REQUIRE(tj_set_host_allocator(nullptr) == TJ_OK);
  CHECK(valuesOf(results) == Floats{10, 20});
  CHECK(live.size() == 1);
  results.clear();
  CHECK(live.empty());
}

TEST_CASE("a call takes the first profile that holds its sizes") {
  ScaleFile file;
  file.main().symbols[0]->min = 1;
  file.main().symbols[0]->max = 2;
  ScaleFile wider;
  wider.main().symbols[0]->min = 2;
  wider.main().symbols[0]->max = 4;
  file.file.variants.push_back(std::move(wider.file.variants.front()));
  const tracejit::Graph graph = scaleGraph(std::move(file));
  REQUIRE(graph.info().num_profiles == 2);
  CHECK(graph.info().profiles[1].ranges[0].max == 4);

  std::vector<std::size_t> launches;
  tj_run_options options = {};
  options.user = &launches;
  options.on_launch = [](void *user, std::size_t launch, std::uint64_t, std::uint64_t) {
    static_cast<std::vector<std::size_t> *>(user)->push_back(launch);
  };
  for (std::size_t rows : {1, 2, 3, 4})
    CHECK(valuesOf(graph.run({rowsOf(Floats(2 * rows, 1))}, options)) == Floats(2 * rows, 10));
  CHECK(launches == std::vector<std::size_t>{0, 0, 1, 1});
  CHECK_THROWS_WITH(graph.run({rowsOf(Floats(10))}),
                    "no profile of the graph takes n = 5: they take n from 1 to 2; or n from 2 to 4");
  CHECK_THROWS_WITH(graph.run({{nullptr, TJ_F32, {}}}), Contains("expected f32[n, 2], got f32[]"));
}

TEST_CASE("a refit copies its weights, and leaves the first graph alone") {
  ScaleFile file;
  file.file.isRefittable = true;
  const tracejit::Graph graph = scaleGraph(std::move(file));
  float weight = 7;
  const tracejit::Tensor replacement(&weight, {});
  const tracejit::Graph refitted = graph.refit({{"w", replacement}}).refit({});
  weight = 0;
  CHECK(valuesOf(refitted.run({rowsOf({1, 2})})) == Floats{14, 28});
  CHECK(valuesOf(graph.run({rowsOf({1, 2})})) == Floats{10, 20});

  CHECK_THROWS_WITH(graph.refit({{"v", replacement}}), "the graph has no weight named 'v'");
  CHECK_THROWS_WITH(graph.refit({{"w", replacement}, {"w", replacement}}), "weight 'w' is given twice");
  CHECK_THROWS_WITH(graph.refit({{"w", {&weight, {1}}}}), "weight 'w': expected f32[], got f32[1]");
  CHECK_THROWS_WITH(scaleGraph().refit({{"w", replacement}}), Contains("refittable=True"));
}

TEST_CASE("options pick a target, borrow bytes, and keep their reserve clear") {
  const Bytes bytes = savedScale();
  const std::unique_ptr<void, decltype(&tj_free)> aligned(tj_alloc(bytes.size()), tj_free);
  std::ranges::copy(bytes, static_cast<std::uint8_t *>(aligned.get()));
  tj_load_options options = {};
  options.bytes = aligned.get();
  options.size = bytes.size();
  options.borrows_bytes = 1;
  options.target = "x86-64";
  const std::size_t live = tj_pool_get_stats().live_bytes;
  const auto graph = tracejit::Graph::open(options);
  CHECK(tj_pool_get_stats().live_bytes == live);
  CHECK(valuesOf(graph.run({rowsOf({1, 2})})) == Floats{10, 20});

  options.target = "neon";
  CHECK_THROWS_WITH(tracejit::Graph::open(options), "the graph file has no code for 'neon', only for x86-64");
  options.bytes = static_cast<char *>(aligned.get()) + 8;
  CHECK_THROWS_WITH(tracejit::Graph::open(options), Contains("aligned to 64"));
  options.reserved[3] = &options;
  CHECK_THROWS_WITH(tracejit::Graph::open(options), Contains("reserved"));
}

TEST_CASE("a call keeps to its own number of threads") {
  static std::atomic<bool> hasLeftTheCaller;
  static std::thread::id caller;
  ScaleFile file;
  std::ranges::copy(jumpTo([](void *const *, const std::int64_t *, std::int64_t, std::int64_t, void *) {
                      hasLeftTheCaller = hasLeftTheCaller || std::this_thread::get_id() != caller;
                      std::this_thread::sleep_for(std::chrono::milliseconds(1));
                      return 0;
                    }),
                    file.code.begin());
  const tracejit::Graph graph = scaleGraph(std::move(file));
  caller = std::this_thread::get_id();
  hasLeftTheCaller = false;
  tj_run_options options = {};
  options.num_threads = GENERATE(1, 3);
  REQUIRE(tj_set_num_threads(4 - options.num_threads) == TJ_OK);
  for (int call = 0; call < (options.num_threads == 1 ? 20 : 2000) && !hasLeftTheCaller; ++call)
    graph.run({rowsOf(Floats(400'000))}, options);
  REQUIRE(tj_set_num_threads(0) == TJ_OK);
  CHECK(hasLeftTheCaller == (options.num_threads > 1));
}

TEST_CASE("asynchronous calls run in order, and a failure reaches both the callback and the wait") {
  const tracejit::Graph graph = scaleGraph();
  tracejit::Context context;
  // Each call reads what the one before it wrote.
  alignas(64) float values[2] = {1, 2};
  const tj_buffer buffer = {values, sizeof values};
  tj_run_options options = {};
  options.buffers = &buffer;
  graph.runAsync(context, {{values, {1, 2}}}, options);
  auto failing = graph.runAsync(context, {{values, {2}}}, options);
  auto last = graph.runAsync(context, {{values, {1, 2}}});
  CHECK(valuesOf(last.get()) == Floats{100, 200});
  CHECK_THROWS_WITH(failing.get(), Contains("got f32[2]"));
  CHECK(tj_context_wait(context.get()) == TJ_ERROR_SHAPE);
  CHECK_THAT(tj_last_error(), Contains("got f32[2]"));
  CHECK(tj_context_wait(context.get()) == TJ_OK);
  CHECK(tj_run_async(graph.get(), nullptr, 0, nullptr, 0, nullptr, nullptr) == TJ_ERROR_USAGE);
}

TEST_CASE("a callback cannot wait for itself, and a context outlasts its calls") {
  const tracejit::Graph graph = scaleGraph();
  static tj_status statusOfTheWait;
  tj_run_options options = {};
  REQUIRE(tj_context_create(&options.context) == TJ_OK);
  options.user = options.context;
  auto waitForItself = [](void *user, tj_status) {
    statusOfTheWait = tj_context_wait(static_cast<tj_context *>(user));
  };
  REQUIRE(tj_run_async(graph.get(), nullptr, 0, nullptr, 0, &options, waitForItself) == TJ_OK);
  tj_context_destroy(options.context);
  CHECK(statusOfTheWait == TJ_ERROR_USAGE);
}

} // namespace
} // namespace tj::test
