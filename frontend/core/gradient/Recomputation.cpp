#include "frontend/core/gradient/Recomputation.h"

#include "frontend/core/Dependence.h"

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
  starts.reserve(cuts.size());
  for (const auto &[share, id] : cuts)
    starts.push_back(id);
  return starts;
}

void recompute(Replica &stretch, ValueId begin, ValueId end) {
  const Trace &source = *stretch.part.trace;
  std::vector<ValueId> entering = freeValuesOf(stretch.part, begin, end);
  entering.insert(entering.end(), stretch.part.anchors.lower_bound(begin), stretch.part.anchors.lower_bound(end));
  for (ValueId id : entering) {
    const Node &made = source.graph.nodes()[belowViews(source, id)];
    if (infoOf(made.op).kind != OpKind::Source && !isComplex(source.dtypeOf(id)))
      stretch.define(id, stretch.recorder.trace().add(Op::Again, {stretch.valueOf(id)}));
  }
  stretch.copy(begin, end);
}

ValueId recall(const Replica &values, ValueId id, ValueId first) {
  constexpr int kCheapOp = 2;
  constexpr std::size_t kMostSteps = 10;
  const TapePart &part = values.part;
  std::set<ValueId> steps, kept;
  bool computes = false;
  for (std::vector pending{id}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    const Node &node = part.trace->graph.nodes()[next];
    auto rule = part.rules.find(next);
    if (rule != part.rules.end() && rule->second->keepsOutputs) {
      kept.insert(next);
    } else if (node.op != Op::Broadcast && infoOf(node.op).kind != OpKind::Source) {
      const bool isCheap = node.op == Op::Reshape || node.op == Op::Transpose ||
                           (isPointwise(node.op) && infoOf(node.op).cost <= kCheapOp);
      if (!isCheap || rule != part.rules.end() || part.anchors.contains(next) || next < first ||
          steps.size() == kMostSteps)
        return values.valueOf(id);
      computes |= isPointwise(node.op);
      if (steps.insert(next).second)
        pending.insert(pending.end(), node.operands.begin(), node.operands.end());
    }
  }
  if (kept.size() != 1 || !computes)
    return values.valueOf(id);
  Replica again(&values);
  again.define(*kept.begin(), values.recorder.trace().add(Op::Again, {values.valueOf(*kept.begin())}));
  for (ValueId step : steps)
    again.copy(step, step + 1);
  return again.valueOf(id);
}

} // namespace tj::frontend
