// Makes a float32 graph keep its values in float16.
#pragma once

#include "ops/Graph.h"

namespace tj::frontend {

/// Each f32 value that one op or composite hands to another becomes f16. A composite's own arithmetic stays f32, and so
/// do inputs, outputs and what loops carry. Renumbers the values in `tracked`.
Graph toHalfPrecision(const Graph &graph, std::vector<ValueId> &tracked);

} // namespace tj::frontend
