// Times warm calls, as a whole or by kernel. Both print what they find.
#pragma once

#include "tracejit/runtime.hpp"

namespace tj::tools {

void measureLatency(const tracejit::Graph &graph, const std::vector<tracejit::Tensor> &inputs, double seconds);
/// Also writes a trace in Chrome's format.
void profileKernels(const tracejit::Graph &graph, const std::vector<tracejit::Tensor> &inputs, const std::string &path);

} // namespace tj::tools
