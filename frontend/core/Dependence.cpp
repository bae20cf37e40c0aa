#include "frontend/core/Dependence.h"

#include <set>

namespace tj::frontend {

int changeOfDepth(Op op) {
  return (op == Op::WhileBegin || op == Op::IfBegin) - (op == Op::WhileEnd || op == Op::IfEnd);
}

Block Block::from(const Trace &trace, ValueId begin) {
  const std::vector<Node> &nodes = trace.graph.nodes();
  Block block{begin, begin, -1, {}};
  for (int depth = 1; (depth += changeOfDepth(nodes[++block.end].op)) > 0;) {
    const Op op = nodes[block.end].op;
    if (depth == 1 && op == Op::Carry)
      block.results.push_back(block.end);
    if (depth == 1 && (op == Op::WhileTest || op == Op::IfElse))
      block.middle = block.end;
  }
  for (ValueId id = block.end + 1; id < trace.size() && nodes[id].op == Op::IfResult; ++id)
    block.results.push_back(id);
  return block;
}

std::unordered_multimap<ValueId, ValueId> yieldedValuesOf(const Trace &trace, const Block &outermost) {
  const std::vector<Node> &nodes = trace.graph.nodes();
  std::unordered_multimap<ValueId, ValueId> yielded;
  for (ValueId begin = outermost.begin; begin < outermost.end; ++begin) {
    if (changeOfDepth(nodes[begin].op) <= 0)
      continue;
    const Block block = Block::from(trace, begin);
    for (std::size_t i = 0; i < block.results.size(); ++i) {
      yielded.emplace(block.results[i], nodes[block.end].operands[i]);
      if (nodes[begin].op == Op::IfBegin)
        yielded.emplace(block.results[i], nodes[block.middle].operands[i]);
    }
  }
  return yielded;
}

ValueId startOfUnit(const TapePart &part, ValueId last) {
  if (auto rule = part.rules.find(last); rule != part.rules.end())
    return rule->second->outputs.front();
  const std::vector<Node> &nodes = part.trace->graph.nodes();
  while (nodes[last].op == Op::IfResult || nodes[last].op == Op::CallResult)
    --last;
  for (int depth = changeOfDepth(nodes[last].op); depth < 0;)
    depth += changeOfDepth(nodes[--last].op);
  return last;
}

bool isAbandoned(const Trace &trace, ValueId id) {
  return std::ranges::any_of(trace.abandoned, [&](auto nodes) { return nodes.first <= id && id < nodes.second; });
}

const std::vector<ValueId> &sourcesOf(const TapePart &part, ValueId id) {
  auto rule = part.rules.find(id);
  return rule == part.rules.end() ? part.trace->graph.nodes()[id].operands : rule->second->inputs;
}

std::vector<ValueId> freeValuesOf(const TapePart &part, ValueId begin, ValueId end) {
  const std::vector<Node> &nodes = part.trace->graph.nodes();
  std::set<ValueId> found;
  for (ValueId id = begin; id < end; ++id)
    for (const std::vector<ValueId> *used : {&nodes[id].operands, &sourcesOf(part, id)})
      for (ValueId value : *used)
        if (value < begin || nodes[value].op == Op::Input)
          found.insert(value);
  return {found.begin(), found.end()};
}

bool hasRuleThatAlwaysRuns(const TapePart &part, ValueId begin, ValueId end) {
  return std::ranges::any_of(part.rules, [&](const auto &entry) {
    return entry.second->alwaysRuns && begin <= entry.first && entry.first < end;
  });
}

Activity::Activity(const Tape &tape, TapeValue start, std::span<const TapeValue> leaves) : marks(tape.parts.size()) {
  for (int part = start.part; part < std::ssize(marks); ++part)
    marks[part].resize(tape.parts[part].trace->size());
  for (const auto &[part, id] : leaves)
    marks[part][id] = true;
  for (int part = start.part; part < std::ssize(marks); ++part) {
    for (const auto &[input, origin] : tape.parts[part].origins)
      marks[part][input] = has(origin);
    spread(tape.parts[part], {part, part == start.part ? start.id : 0});
  }
}

void Activity::spread(const TapePart &part, TapeValue first) {
  const std::vector<Node> &nodes = part.trace->graph.nodes();
  std::vector<bool> &active = marks[first.part];
  std::vector<Block> blocks;
  for (ValueId id = first.id; id < std::ssize(nodes); ++id) {
    const Node &node = nodes[id];
    if (changeOfDepth(node.op) > 0)
      blocks.push_back(Block::from(*part.trace, id));
    if (node.op == Op::IfElse || changeOfDepth(node.op) < 0) {
      const Block &block = blocks.back();
      bool hasSpread = false;
      for (std::size_t i = 0; i < block.results.size(); ++i)
        if (active[node.operands[i]] && !active[block.results[i]])
          active[block.results[i]] = hasSpread = true;
      if (hasSpread && node.op == Op::WhileEnd)
        id = block.begin; // The next round may spread it further.
      else if (id == block.end)
        blocks.pop_back();
    } else if (isFloat(node.type.dtype) || isComplex(node.type.dtype)) {
      auto rule = part.rules.find(id);
      active[id] = active[id] || (rule != part.rules.end() && rule->second->alwaysRuns) ||
                   std::ranges::any_of(sourcesOf(part, id), [&](ValueId source) { return active[source]; });
    }
  }
}

} // namespace tj::frontend
