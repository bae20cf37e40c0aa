#include "frontend/core/CallEffects.h"

#include "frontend/core/Dependence.h"
#include "ops/CustomCall.h"

namespace tj::frontend {

std::optional<Unrepeatable> unrepeatableFrom(const Trace &trace, ValueId id) {
  const std::vector<Node> &nodes = trace.graph.nodes();
  auto hasEffectsAt = [&](ValueId at) { return hasEffects(nodes[at].op, nodes[at].attrs) && !isAbandoned(trace, at); };
  if (hasEffectsAt(id)) {
    Unrepeatable call{id, {}};
    while (call.last + 1 < trace.size() && nodes[call.last + 1].op == Op::CallResult)
      call.results.push_back(++call.last);
    return call;
  }
  if (changeOfDepth(nodes[id].op) <= 0)
    return std::nullopt;
  Block block = Block::from(trace, id);
  for (ValueId inner = id; inner < block.end; ++inner)
    if (hasEffectsAt(inner))
      return Unrepeatable{std::max(block.end, block.results.empty() ? id : block.results.back()), block.results};
  return std::nullopt;
}

std::vector<ValueId> resultsToKeep(const Trace &trace) {
  std::vector<ValueId> kept;
  for (ValueId id = 0; id < trace.size(); ++id) {
    if (const std::optional<Unrepeatable> found = unrepeatableFrom(trace, id)) {
      kept.insert(kept.end(), found->results.begin(), found->results.end());
      id = found->last;
    }
  }
  return kept;
}

bool isOutOfScope(const Trace &trace, ValueId id) {
  int depth = 0;
  for (const Node &node : std::span(trace.graph.nodes()).subspan(id)) {
    depth += changeOfDepth(node.op);
    if (depth < 0 || (depth == 0 && node.op == Op::IfElse))
      return true;
  }
  return false;
}

} // namespace tj::frontend
