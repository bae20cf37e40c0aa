#include "frontend/core/Divergence.h"

#include <algorithm>

namespace tj::frontend {

static std::string lineOf(const Graph &graph, const Node &node) {
  return node.location == kNoLocation ? "" : graph.locations()[node.location].str() + ": ";
}

static bool isCallers(const Graph &graph, const Node &node) {
  return node.location != kNoLocation && graph.locations()[node.location].isCaller;
}

/// The ops that the user wrote. A number that becomes an input adds others before them.
static std::vector<const Node *> writtenOps(const Graph &graph) {
  std::vector<const Node *> ops;
  for (const Node &node : graph.nodes())
    if (node.op != Op::Input && node.op != Op::BindSize)
      ops.push_back(&node);
  return ops;
}

std::string describeDivergence(const Graph &before, const Graph &after) {
  const std::vector<const Node *> earlier = writtenOps(before), later = writtenOps(after);
  auto isSameLine = [&](const Node *a, const Node *b) {
    return (isCallers(before, *a) && isCallers(after, *b)) || lineOf(before, *a) == lineOf(after, *b);
  };
  auto [was, is] = std::ranges::mismatch(earlier, later, [&](const Node *a, const Node *b) {
    return a->op == b->op && a->attrs == b->attrs && a->type == b->type && isSameLine(a, b);
  });
  if (is == later.end())
    return was == earlier.end() ? "its ops take or keep other values" : lineOf(before, **was) + "it stops before this";
  std::string line = lineOf(after, **is);
  if (was == earlier.end() || !isSameLine(*was, *is))
    return line + "it takes another path";
  if ((*was)->op == Op::Constant && (*was)->type.dtype == (*is)->type.dtype)
    return line + "a number changed";
  return line + ((*was)->op == (*is)->op ? "a size, an index or a type changed" : "it does other ops");
}

} // namespace tj::frontend
