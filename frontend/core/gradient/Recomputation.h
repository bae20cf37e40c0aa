// Trades time for memory: the backward pass computes each stretch of the forward pass again, from the few values that
// enter it.
#pragma once

#include "frontend/core/gradient/Replica.h"

namespace tj::frontend {

/// Where stretches of the nodes from `begin` to before `end` start, from `begin` on. For n dear ops there are about the
/// root of n, and they are cut where little is live.
std::vector<ValueId> chooseStretches(const TapePart &part, ValueId begin, ValueId end);

/// Copies a stretch so that the compiler will not take it for the original.
void recompute(Replica &stretch, ValueId begin, ValueId end);

/// A value that the backward pass needs. If it follows cheaply from one that is kept anyway, as from a normalization,
/// it is computed again from that, by nodes from `first` on.
ValueId recall(const Replica &values, ValueId id, ValueId first);

} // namespace tj::frontend
