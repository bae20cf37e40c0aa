// What depends on what, among the nodes of a tape.
#pragma once

#include "frontend/core/Tape.h"

namespace tj::frontend {

/// 1 where a loop or a branch begins, and -1 where one ends.
int changeOfDepth(Op op);

/// A loop or a branch.
struct Block {
  /// Its first node and its `WhileEnd` or `IfEnd`; and its `WhileTest` or `IfElse`, if it has one.
  ValueId begin, end, middle;
  /// Its `Carry` or `IfResult` nodes.
  std::vector<ValueId> results;

  static Block from(const Trace &trace, ValueId begin);
};

/// For each result of the block and of those inside it: its value at the end of a round, or of each arm.
std::unordered_multimap<ValueId, ValueId> yieldedValuesOf(const Trace &trace, const Block &outermost);

/// The first node of what must be differentiated as one with this node: a whole loop or branch if the node ends one, or
/// all outputs of a rule or a custom call.
ValueId startOfUnit(const TapePart &part, ValueId last);
bool isAbandoned(const Trace &trace, ValueId id);

/// What a gradient passes to from this node: its rule's inputs, or else its operands.
const std::vector<ValueId> &sourcesOf(const TapePart &part, ValueId id);
/// The values from outside that the nodes from `begin` to before `end` use, in order. All inputs count as outside.
std::vector<ValueId> freeValuesOf(const TapePart &part, ValueId begin, ValueId end);
bool hasRuleThatAlwaysRuns(const TapePart &part, ValueId begin, ValueId end);

/// The floating-point values that depend on some leaves.
class Activity {
public:
  /// Nothing before `start` counts.
  Activity(const Tape &tape, TapeValue start, std::span<const TapeValue> leaves);
  bool has(TapeValue value) const { return value.id < std::ssize(marks[value.part]) && marks[value.part][value.id]; }

private:
  void spread(const TapePart &part, TapeValue first);

  std::vector<std::vector<bool>> marks;
};

} // namespace tj::frontend
