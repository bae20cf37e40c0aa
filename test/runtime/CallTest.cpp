// Binding, calling and saving through the C API.
#include "test/TemporaryFolder.h"
#include "test/runtime/FileBuilder.h"

#include <csignal>
#include <fstream>
#include <sys/resource.h>
#include <thread>

namespace tj::test {
namespace {

using Floats = std::vector<float>;
using Sizes = std::vector<std::int64_t>;
using Catch::Contains;

struct Fixture {
  float weight = 5;
  GraphPointer unbound = load(ScaleFile().bytes());
  GraphPointer graph = bind(unbound, {{&weight, TJ_F32, 0, nullptr, nullptr, TJ_HOST}});
  Floats data = {1, 2, 3, 4, 5, 6};
  Sizes shape = {3, 2};
  tj_tensor x = {data.data(), TJ_F32, 2, shape.data(), nullptr, TJ_HOST};
  const Floats expected = {10, 20, 30, 40, 50, 60};
};

TEST_CASE_METHOD(Fixture, "a graph describes itself") {
  const tj_graph_info &info = *tj_graph_get_info(graph.get());
  REQUIRE((info.num_inputs == 1 && info.num_outputs == 1 && info.num_weights == 1));
  CHECK(std::string(info.inputs[0].name) == "x");
  CHECK(Sizes(info.inputs[0].shape, info.inputs[0].shape + 2) == Sizes{-1, 2});
  CHECK(std::string(info.outputs[0].size_names[0]) == "n");
  CHECK_FALSE(info.weights[0].is_borrowed);
  CHECK(info.num_kernels == 1);
}

TEST_CASE_METHOD(Fixture, "sizes come from the arguments") {
  CHECK(run<float>(graph, {x}) == expected);
  shape[0] = 1;
  CHECK(run<float>(graph, {x}) == Floats{10, 20});
  shape[0] = 0;
  x.data = nullptr;
  CHECK(run<float>(graph, {x}).empty());
}

TEST_CASE_METHOD(Fixture, "a dense input takes any layout") {
  Sizes strides = {1, 3};
  x.strides = strides.data();
  CHECK(run<float>(graph, {x}) == Floats{10, 40, 20, 50, 30, 60});
  strides = {-2, 0};
  x.data = &data[4];
  CHECK(run<float>(graph, {x}) == Floats{50, 50, 30, 30, 10, 10});

  Bytes shifted(1 + sizeof(float) * data.size());
  x.data = std::memcpy(&shifted[1], data.data(), shifted.size() - 1);
  x.strides = nullptr;
  CHECK(run<float>(graph, {x}) == expected);
}

TEST_CASE_METHOD(Fixture, "an input that is written is never copied") {
  ScaleFile file;
  file.file.inputs[0]->isWritten = true;
  graph = bind(load(file.bytes()), {{&weight, TJ_F32, 0, nullptr, nullptr, TJ_HOST}});
  Sizes strides = {1, 3};
  x.strides = strides.data();
  CHECK(failureOf(graph, {x}, TJ_ERROR_LAYOUT) == "argument 'x': expected a dense array, got strides [1, 3]");
  strides = {99, 1};
  shape[0] = 1;
  CHECK(run<float>(graph, {x}) == Floats{10, 20});
  x.data = static_cast<char *>(x.data) + 1;
  CHECK_THAT(failureOf(graph, {x}, TJ_ERROR_LAYOUT), Contains("not aligned"));
}

TEST_CASE_METHOD(Fixture, "a wrong input is named, with what was expected") {
  SECTION("dtype") {
    x.dtype = TJ_F64;
    CHECK(failureOf(graph, {x}, TJ_ERROR_DTYPE) == "argument 'x': expected f32[n, 2], got f64[3, 2]");
    x.dtype = 99;
    CHECK_THAT(failureOf(graph, {x}, TJ_ERROR_DTYPE), Contains("got dtype 99"));
  }
  SECTION("rank") {
    x.rank = 1;
    CHECK(failureOf(graph, {x}, TJ_ERROR_SHAPE) == "argument 'x': expected f32[n, 2], got f32[3]");
    x.rank = -7;
    CHECK_THAT(failureOf(graph, {x}, TJ_ERROR_SHAPE), Contains("of rank -7"));
  }
  SECTION("size") {
    shape = {2, 3};
    CHECK(failureOf(graph, {x}, TJ_ERROR_SHAPE) == "argument 'x': expected f32[n, 2], got f32[2, 3]");
  }
  SECTION("range") {
    shape[0] = 1'000'001;
    CHECK(failureOf(graph, {x}, TJ_ERROR_SHAPE) == "argument 'x', axis 0: n is 1000001, but must be at most 1000000");
    shape[0] = -1;
    CHECK_THAT(failureOf(graph, {x}, TJ_ERROR_SHAPE), Contains("at least 0"));
  }
  SECTION("misuse") {
    CHECK(failureOf(graph, {x, x}, TJ_ERROR_USAGE) == "the graph has 1 input, not 2");
    CHECK_THAT(failureOf(unbound, {x}, TJ_ERROR_USAGE), Contains("not been bound"));
    CHECK(tj_run(nullptr, &x, 1, nullptr, 0, nullptr) == TJ_ERROR_USAGE);
    x.data = nullptr;
    CHECK_THAT(failureOf(graph, {x}, TJ_ERROR_USAGE), Contains("data is null"));
  }
  SECTION("weight") {
    tj_graph *bound = nullptr;
    CHECK(tj_graph_bind(unbound.get(), &x, 1, &bound) == TJ_ERROR_SHAPE);
    CHECK(std::string(tj_last_error()) == "weight 'w': expected f32[], got f32[3, 2]");
  }
}

TEST_CASE_METHOD(Fixture, "sizes that cannot be met are errors") {
  ScaleFile file;
  file.main().symbols[0]->max = INT64_MAX;
  graph = bind(load(file.bytes()), {{&weight, TJ_F32, 0, nullptr, nullptr, TJ_HOST}});
  shape[0] = std::int64_t{1} << 50;
  CHECK_THAT(failureOf(graph, {x}, TJ_ERROR_OUT_OF_MEMORY), Contains("cannot allocate"));
  shape[0] = std::int64_t{1} << 61;
  CHECK_THAT(failureOf(graph, {x}, TJ_ERROR_OVERFLOW), Contains("64 bits"));
}

TEST_CASE_METHOD(Fixture, "binding again leaves the first graph as it was") {
  weight = 50;
  GraphPointer second = bind(graph, {{&weight, TJ_F32, 0, nullptr, nullptr, TJ_HOST}});
  CHECK(run<float>(second, {x})[0] == 100);
  CHECK(run<float>(graph, {x}) == expected);
}

TEST_CASE_METHOD(Fixture, "a result outlives its graph and its thread") {
  tj_result result = {};
  std::thread([&] { tj_run(graph.get(), &x, 1, &result, 1, nullptr); }).join();
  graph.reset();
  unbound.reset();
  CHECK(take<float>(result) == expected);
}

TEST_CASE_METHOD(Fixture, "a warm call asks the system for nothing") {
  run<float>(graph, {x});
  std::uint64_t before = tj_pool_get_stats().system_allocations;
  for (int i = 0; i < 10; ++i)
    run<float>(graph, {x});
  CHECK(tj_pool_get_stats().system_allocations == before);
}

TEST_CASE_METHOD(Fixture, "only a long call says so, and its callback may call again") {
  struct State {
    Fixture &fixture;
    int calls = 0;
  } state{*this};
  auto onLongCall = [](void *user) {
    State &seen = *static_cast<State *>(user);
    ++seen.calls;
    CHECK(run<float>(seen.fixture.graph, {seen.fixture.x}) == seen.fixture.expected);
  };
  tj_run_options options = {};
  options.on_long_call = onLongCall;
  options.user = &state;
  for (std::int64_t rows : {10, 100'000}) {
    Floats ones(2 * rows, 1);
    const Sizes size = {rows, 2};
    const tj_tensor input = {ones.data(), TJ_F32, 2, size.data(), nullptr, TJ_HOST};
    tj_result result;
    REQUIRE(tj_run(graph.get(), &input, 1, &result, 1, &options) == TJ_OK);
    CHECK(take<float>(result) == Floats(2 * rows, 10));
    CHECK(state.calls == (rows == 10 ? 0 : 1));
  }
}

TEST_CASE_METHOD(Fixture, "concurrent callers each get their own result") {
  std::atomic<int> wrong = 0;
  auto call = [&](int id) {
    for (std::int64_t i = 0; i < 300; ++i) {
      const Sizes size = {i % 3 == 0 ? 20'000 : i, 2};
      Floats values(2 * size[0], static_cast<float>(id));
      const tj_tensor input = {values.data(), TJ_F32, 2, size.data(), nullptr, TJ_HOST};
      tj_result result;
      wrong += tj_run(graph.get(), &input, 1, &result, 1, nullptr) != TJ_OK ||
               take<float>(result) != Floats(values.size(), static_cast<float>(10 * id));
    }
  };
  std::vector<std::jthread> threads(8);
  for (int id = 0; std::jthread &thread : threads)
    thread = std::jthread(call, id++);
  threads.clear();
  CHECK(wrong == 0);
}

TEST_CASE_METHOD(Fixture, "a saved file holds its prepared weights") {
  TemporaryFolder folder;
  std::string path = folder.path / "model.tj";
  REQUIRE(tj_graph_save(graph.get(), path.c_str()) == TJ_OK);
  tj_graph *mapped = nullptr;
  REQUIRE(tj_graph_load(path.c_str(), &mapped) == TJ_OK);
  GraphPointer loaded(mapped, tj_graph_destroy);
  CHECK(tj_graph_get_info(mapped)->num_weights == 0);
  CHECK(save(loaded) == save(graph));

  weight = 0;
  REQUIRE(tj_graph_save(bind(graph, {{&weight, TJ_F32, 0, nullptr, nullptr, TJ_HOST}}).get(), path.c_str()) == TJ_OK);
  CHECK(run<float>(loaded, {x}) == expected);
}

TEST_CASE_METHOD(Fixture, "a failed save leaves the old file, and nothing else") {
  TemporaryFolder folder;
  std::string path = folder.path / "model.tj";
  std::ofstream(path) << "old";
  CHECK(tj_graph_save(unbound.get(), path.c_str()) == TJ_ERROR_USAGE);

  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit full = {100, before.rlim_max};
  auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  tj_status status = tj_graph_save(graph.get(), path.c_str());
  int error = errno;
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  CHECK(status == TJ_ERROR_IO);
  CHECK(error == EFBIG);
  CHECK(std::filesystem::file_size(path) == 3);
  CHECK(folder.files().size() == 1);
  CHECK(tj_graph_save(graph.get(), (path + "/below").c_str()) == TJ_ERROR_IO);
  CHECK(tj_graph_write(graph.get(), [](void *, const void *, std::size_t) { return 1; }, nullptr) == TJ_ERROR_IO);
}

} // namespace
} // namespace tj::test
