// Plans written by hand, with C++ functions for kernels, taken to a file and run.
#include "compiler/FileWriter.h"

#include "dialects/plan/Plan.h"
#include "test/runtime/FileBuilder.h"

#include "mlir/Parser/Parser.h"

namespace tj::test {
namespace {

using Integers = std::vector<std::int64_t>;
using Catch::Contains;

std::int64_t *at(void *const *buffers, int index) { return static_cast<std::int64_t *>(buffers[index]); }

/// b0 = the launch's sizes
std::int32_t listSizes(void *const *buffers, const std::int64_t *sizes, std::int64_t begin, std::int64_t end, void *) {
  std::copy(sizes + begin, sizes + end, at(buffers, 0) + begin);
  return 0;
}

/// b0 = b1 + sizes[0]; a negative element fails.
std::int32_t add(void *const *buffers, const std::int64_t *sizes, std::int64_t begin, std::int64_t end, void *) {
  for (std::int64_t i = begin; i < end; ++i) {
    if (at(buffers, 1)[i] < 0)
      return 1;
    at(buffers, 0)[i] = at(buffers, 1)[i] + sizes[0];
  }
  return 0;
}

/// b0 = b1[0] != sizes[0]
std::int32_t differs(void *const *buffers, const std::int64_t *sizes, std::int64_t, std::int64_t, void *) {
  *static_cast<bool *>(buffers[0]) = *at(buffers, 1) != sizes[0];
  return 0;
}

GraphPointer loadPlan(const std::string &text) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<plan::PlanDialect>();
  auto module = mlir::parseSourceString<mlir::ModuleOp>(text, {&context, /*verifyAfterParse=*/false}, "model.py");
  REQUIRE(module);
  return load(compiler::writeFile(*module, Target::lookUp("x86-64"),
                                  {{"sizes", jumpTo(listSizes)}, {"add", jumpTo(add)}, {"differs", jumpTo(differs)}}));
}

tj_tensor scalar(std::int64_t &value) { return {&value, TJ_I64, 0, nullptr, nullptr, TJ_HOST}; }

TEST_CASE("sizes are evaluated as Python would") {
  GraphPointer graph = loadPlan(R"(plan.program @main {
    %a = plan.argument : i64[]
    %b = plan.argument : i64[]
    plan.bind_size %a as v0 : i64[]
    plan.bind_size %b as v1 : i64[]
    %out = plan.alloc : i64[4]
    plan.launch @sizes "" (%out : i64[4]) sizes [floordiv(v0, v1), min(v0, v1), max(v0, 2), 3*v0*v1 - v1 + 7] geometry [4, 0, 1, 0]
    plan.result %out shape [4] : i64[4]
  })");
  auto evaluate = [&](std::int64_t a, std::int64_t b) { return run<std::int64_t>(graph, {scalar(a), scalar(b)}); };
  CHECK(evaluate(7, 2) == Integers{3, 2, 7, 47});
  CHECK(evaluate(-7, 2) == Integers{-4, -7, 2, -37});
  CHECK(evaluate(7, -1) == Integers{-7, -1, 7, -13});
  CHECK(evaluate(-7, -2) == Integers{3, -7, 2, 51});
  CHECK(evaluate(7, 0) == Integers{0, 0, 7, 7});
  std::int64_t lowest = INT64_MIN, minusOne = -1;
  failureOf(graph, {scalar(lowest), scalar(minusOne)}, TJ_ERROR_OVERFLOW);
}

TEST_CASE("arguments bind sizes and strides, and are checked against each other") {
  GraphPointer graph = loadPlan(R"(tj.symbol s0 "rows" typical 8
  plan.program @main {
    %x = plan.argument "x" strides [v1, 1] : i64[s0, 2]
    %y = plan.argument "y" strides [v1, 1] : i64[s0, 2]
    %out = plan.alloc : i64[2]
    plan.launch @sizes "" (%out : i64[2]) sizes [s0, v1] geometry [2, 0, 1, 0]
    plan.result %out shape [2] : i64[2]
  })");
  Integers data(100), shape = {3, 2}, strides = {-4, 1}, otherShape = {4, 2}, otherStrides = {-4, 2};
  const tj_tensor x = {&data[50], TJ_I64, 2, shape.data(), strides.data(), TJ_HOST};
  CHECK(run<std::int64_t>(graph, {x, x}) == Integers{3, -4});
  CHECK(failureOf(graph, {x, {x.data, TJ_I64, 2, otherShape.data(), x.strides, TJ_HOST}}, TJ_ERROR_SHAPE) ==
        "argument 'y': expected i64[rows, 2] with rows = 3, got i64[4, 2]");
  const tj_tensor spread = {x.data, TJ_I64, 2, x.shape, otherStrides.data(), TJ_HOST};
  CHECK(failureOf(graph, {x, spread}, TJ_ERROR_LAYOUT) ==
        "argument 'y': expected strides [-4, 1], got strides [-4, 2]");
  shape[0] = 0;
  CHECK(run<std::int64_t>(graph, {x, spread})[0] == 0);
  shape[0] = 1;
  CHECK(run<std::int64_t>(graph, {x, {x.data, TJ_I64, 2, x.shape, nullptr, TJ_HOST}})[0] == 1);
}

TEST_CASE("failures name the user's line, and a requirement on the arguments comes before any write") {
  GraphPointer graph = loadPlan(R"(tj.symbol s0 "n" typical 8
  plan.program @main arena 8*s0 {
    %x = plan.argument written : i64[s0]
    %sum = plan.alloc at 0 : i64[s0]
    plan.launch @add "" (%sum, %x : i64[s0], i64[s0]) sizes [1] geometry [s0, 0, 1, 0]
    plan.copy %sum to %x : i64[s0] to i64[s0]
    tj.require s0 <= 2
  })");
  Integers data = {1, 2, -3};
  std::int64_t size = 3;
  const tj_tensor x = {data.data(), TJ_I64, 1, &size, nullptr, TJ_HOST};
  CHECK(failureOf(graph, {x}, TJ_ERROR_CONDITION) ==
        "model.py:7: the graph requires n <= 2, but the two sides are 3 and 2");
  size = 2;
  CHECK(failureOf(graph, {{&data[1], TJ_I64, 1, &size, nullptr, TJ_HOST}}, TJ_ERROR_INDEX) ==
        "model.py:5: index out of range");
  REQUIRE(tj_run(graph.get(), &x, 1, nullptr, 0, nullptr) == TJ_OK);
  CHECK(data == Integers{2, 3, -3});
  CHECK(tj_graph_arena_bytes(graph.get()) == 16);
}

TEST_CASE("a loop may allocate by its data, and can be interrupted") {
  GraphPointer graph = loadPlan(R"(plan.program @main arena 128 {
    %start = plan.argument : i64[]
    %count = plan.alloc at 0 : i64[]
    %flag = plan.alloc at 64 : bool[]
    plan.copy %start to %count : i64[] to i64[]
    plan.bind_size %start as v0 : i64[]
    plan.while {
      plan.launch @differs "" (%flag, %count : bool[], i64[]) sizes [5] geometry [1, 0, 1, 0]
      plan.test %flag : bool[]
      plan.bind_size %count as s1 : i64[]
      %next = plan.alloc : i64[s1]
      plan.launch @sizes "" (%count : i64[]) sizes [s1 + 1, 2*v0] geometry [1, 0, 1, 0]
    }
    %out = plan.alloc : i64[]
    plan.launch @add "" (%out, %count : i64[], i64[]) sizes [2*v0] geometry [1, 0, 1, 0]
    plan.result %out shape [] : i64[]
  })");
  std::int64_t start = 1;
  CHECK(run<std::int64_t>(graph, {scalar(start)}) == Integers{7});
  start = 5; // The body never runs, so it must not be what computes 2*v0.
  CHECK(run<std::int64_t>(graph, {scalar(start)}) == Integers{15});
  start = -1;
  CHECK_THAT(failureOf(graph, {scalar(start)}, TJ_ERROR_SHAPE), Contains("model.py:10") && Contains("at least 0"));

  start = 6;
  const tj_tensor input = scalar(start);
  tj_run_options options = {};
  options.should_stop = [](void *) { return 1; };
  std::size_t live = tj_pool_get_stats().live_bytes;
  tj_result result;
  CHECK(tj_run(graph.get(), &input, 1, &result, 1, &options) == TJ_ERROR_INTERRUPTED);
  CHECK(tj_pool_get_stats().live_bytes == live);
}

TEST_CASE("a saved file holds the weights that calls read, source or derived") {
  GraphPointer unbound = loadPlan(R"(plan.program @prepare {
    %b = plan.weight 1 : i64[]
    %derived = plan.alloc : i64[]
    plan.launch @add "" (%derived, %b : i64[], i64[]) sizes [100] geometry [1, 0, 1, 0]
    plan.result %derived shape [] : i64[]
  }
  plan.program @main {
    %b = plan.weight 1 "b" : i64[]
    %a = plan.weight 0 "a" : i64[]
    %derived = plan.weight derived 0 : i64[]
    plan.bind_size %a as v0 : i64[]
    %out = plan.alloc : i64[]
    plan.launch @add "" (%out, %derived : i64[], i64[]) sizes [v0] geometry [1, 0, 1, 0]
    plan.result %out shape [] : i64[]
  })");
  const tj_tensor_info *weights = tj_graph_get_info(unbound.get())->weights;
  CHECK((weights[0].is_borrowed && !weights[1].is_borrowed));
  std::int64_t a = 1, b = 20;
  GraphPointer graph = bind(unbound, {scalar(a), scalar(b)});
  GraphPointer saved = load(save(graph));
  a = b = 0;
  CHECK(run<std::int64_t>(graph, {}) == Integers{120});
  CHECK(run<std::int64_t>(saved, {}) == Integers{121});
}

TEST_CASE("a plan that cannot run is refused") {
  CHECK_THROWS_WITH(loadPlan("plan.program @main { %x = plan.alloc : i64[s3] }"),
                    Contains("nothing gives the symbol s3"));
  CHECK_THROWS_WITH(loadPlan("plan.program @main { %w = plan.weight 1 : i64[] }"),
                    Contains("source weight 0 is missing"));
  CHECK_THROWS_WITH(loadPlan(R"(plan.program @main {
    %x = plan.alloc : i64[]
    plan.launch @add "" (%x : i64[]) sizes []
  })"),
                    Contains("model.py:3") && Contains("geometry"));
}

} // namespace
} // namespace tj::test
