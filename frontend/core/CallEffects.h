// Custom calls with effects run once. So a replica takes their results as they are, and does not record them again.
#pragma once

#include "frontend/core/Trace.h"

namespace tj::frontend {

/// The nodes that a replica leaves out.
struct Unrepeatable {
  ValueId last;
  std::vector<ValueId> results;
};

/// Of a node that is such a call, or begins a loop or a branch with one inside.
std::optional<Unrepeatable> unrepeatableFrom(const Trace &trace, ValueId id);
/// The results of all that are in no loop or branch.
std::vector<ValueId> resultsToKeep(const Trace &trace);
/// True if the node's value is gone, as it is in a loop or an arm that has ended.
bool isOutOfScope(const Trace &trace, ValueId id);

} // namespace tj::frontend
