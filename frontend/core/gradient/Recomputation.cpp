#include "frontend/core/gradient/Recomputation.h"

#include "frontend/core/gradient/Dependence.h"

#include <cmath>
#include <numeric>

namespace tj::frontend {

static ValueId belowViews(const Trace &trace, ValueId id) {
  while (infoOf(trace.graph.nodes()[id].op).kind == OpKind::View)
    id = trace.graph.nodes()[id].operands[0];
  return id;
}

/// What it would take to keep it. Inputs and constants take nothing more.
static double bytesOf(const Trace &trace, ValueId id) {
  const Node &node = trace.graph.nodes()[id];
  const OpKind kind = infoOf(node.op).kind;
  if (node.op == Op::Input || kind == OpKind::Source || kind == OpKind::View)
    return 0;
  const std::int64_t count = trace.valueOf(elementCount(node.type.shape)).value_or(SymbolInfo().typical);
  return static_cast<double>(count) * byteWidth(node.type.dtype);
}

std::vector<ValueId> chooseStretches(const TapePart &part, ValueId begin, ValueId end) {
  const Trace &trace = *part.trace;
  // Before each node: the bytes that are live, and all that have been computed.
  std::vector<double> live(end + 1), computed(end + 1);
  std::vector<ValueId> lastUse(end, -1);
  int dearOps = 0;
  for (ValueId id = begin; id < end; ++id) {
    const Node &node = trace.graph.nodes()[id];
    for (ValueId operand : node.operands)
      lastUse[belowViews(trace, operand)] = id;
    computed[id + 1] = computed[id] + bytesOf(trace, id);
    dearOps += infoOf(node.op).kind >= OpKind::Reduce || infoOf(node.op).cost >= infoOf(Op::Exp).cost;
  }
  for (ValueId id = begin; id < end; ++id) {
    live[id + 1] += lastUse[id] < 0 ? 0 : bytesOf(trace, id);
    live[lastUse[id] + 1] -= lastUse[id] < 0 ? 0 : bytesOf(trace, id);
  }
  std::partial_sum(live.begin(), live.end(), live.begin());

  // Each cut is the best of those that are nearest to its share of the bytes.
  const double count = std::floor(std::sqrt(dearOps));
  std::map<double, ValueId> cuts{{0, begin}};
  for (ValueId id = end; computed[end] > 0 && id > begin;) {
    id = startOfUnit(part, id - 1);
    const double share = computed[id] / computed[end] * count, nearest = std::round(share);
    if (nearest == 0 || nearest == count)
      continue;
    auto costOf = [&](ValueId cut) {
      return std::pair(live[cut], std::abs(computed[cut] / computed[end] * count - nearest));
    };
    ValueId &best = cuts.try_emplace(nearest, id).first->second;
    best = costOf(id) < costOf(best) ? id : best;
  }
  std::vector<ValueId> starts;
  for (const auto &[share, id] : cuts)
    starts.push_back(id);
  return starts;
}

void recompute(Replica &stretch, ValueId begin, ValueId end) {
  const Trace &source = *stretch.part.trace;
  for (ValueId id : freeValuesOf(stretch.part, begin, end)) {
    const Node &made = source.graph.nodes()[belowViews(source, id)];
    if (infoOf(made.op).kind != OpKind::Source && !isComplex(source.dtypeOf(id)))
      stretch.define(id, stretch.recorder.trace().add(Op::Again, {stretch.valueOf(id)}));
  }
  stretch.copy(begin, end);
}

} // namespace tj::frontend
