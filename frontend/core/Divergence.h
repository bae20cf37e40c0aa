// Tells the user why a call needed another graph.
#pragma once

#include "ops/Graph.h"

namespace tj::frontend {

/// The first difference, such as "model.py:12: a number changed".
std::string describeDivergence(const Graph &before, const Graph &after);

} // namespace tj::frontend
