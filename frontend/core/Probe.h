// Copies of a graph that show its values, for `check=True`. They write no input, and take inputs in any layout.
#pragma once

#include "ops/Graph.h"

namespace tj::frontend {

/// The distance from 1 to the next number of a float type, or of a complex type's parts. 0 for any other.
double epsilonOf(DType dtype);

/// The results of the ops that compute something, in order. A loop or a branch counts as one op.
std::vector<ValueId> computedValues(const Graph &graph);

/// A copy whose outputs are `values`.
Graph probe(const Graph &graph, std::span<const ValueId> values);

/// The same, but each op that rounds moves each element by a few times what another order of evaluation could. One more
/// input, a 0-d f64 below 1, picks the directions; with 0 nothing moves.
Graph nudgedProbe(const Graph &graph, std::span<const ValueId> values);

} // namespace tj::frontend
