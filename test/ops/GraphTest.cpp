#include "ops/Graph.h"
#include "ops/Error.h"

#include <catch2/catch.hpp>

using namespace tj;

TEST_CASE("a shape error names the op and both types, and leaves the graph as it was") {
  Graph graph;
  ValueId a = graph.addInput({DType::F32, {8, 64}}), b = graph.addInput({DType::F32, {32, 10}});
  Hash before = graph.hash();
  CHECK_THROWS_WITH(graph.append(Op::Matmul, {a, b}), "matmul: inner sizes differ: f32[8, 64] and f32[32, 10]");
  CHECK(graph.hash() == before);
  CHECK(graph.nodes().size() == 2);
}

TEST_CASE("symbolic sizes flow through the shape rules") {
  Graph graph;
  Size rows(graph.addSymbol(Symbol::Kind::Extent));
  ValueId x = graph.addInput({DType::F32, {rows, 4}});
  ValueId joined = graph.append(Op::Concat, {x, x}, {.axes = {0}});
  CHECK(graph.typeOf(graph.append(Op::Transpose, {joined}, {.axes = {1, 0}})).str() == "f32[4, 2*s0]");
  CHECK(graph.typeOf(graph.append(Op::ReduceSum, {joined}, {.axes = {1}})).str() == "f32[2*s0]");
  CHECK(graph.typeOf(graph.append(Op::Lt, {x, x})).str() == "bool[s0, 4]");
}

TEST_CASE("the hash tells apart all that changes the code or its messages") {
  auto hashOf = [](Op op, std::uint64_t bits, int line, bool isWeight) {
    Graph graph;
    TensorType type{DType::F32, {4}};
    ValueId x = graph.addInput(type, {.isWeight = isWeight});
    ValueId constant = graph.append(Op::Constant, {}, {.type = type, .bits = bits});
    graph.addOutput({graph.append(op, {x, constant}, {}, graph.addLocation({"f.py", line}))});
    return graph.hash();
  };
  Hash base = hashOf(Op::Add, 1, 1, false);
  CHECK(base == hashOf(Op::Add, 1, 1, false));
  CHECK(base != hashOf(Op::Sub, 1, 1, false));
  CHECK(base != hashOf(Op::Add, 2, 1, false));
  CHECK(base != hashOf(Op::Add, 1, 2, false));
  CHECK(base != hashOf(Op::Add, 1, 1, true));
}

TEST_CASE("a loop keeps the types that it carries") {
  Graph graph;
  ValueId x = graph.addInput({DType::F32, {}});
  graph.append(Op::WhileBegin, {});
  ValueId carried = graph.append(Op::Carry, {x}, {.type = graph.typeOf(x)});
  CHECK_THROWS_AS(graph.append(Op::WhileTest, {carried}), Error);
  ValueId less = graph.append(Op::Lt, {carried, x});
  graph.append(Op::WhileTest, {less});
  CHECK_THROWS_WITH(graph.append(Op::WhileEnd, {less}), "while: value 0 is carried as f32[], but is given as bool[]");
}
