// A call that runs later.
#pragma once

#include "runtime/base/TaskQueue.h"

#include <span>
#include <vector>

namespace tj::runtime {

/// Holds copies of all that describes the call, so that only the data and the results need outlive its start.
class PendingCall {
public:
  PendingCall(const tj_graph *graph, std::span<const tj_tensor> inputs, std::span<tj_result> outputs,
              const tj_run_options &options, tj_done_fn done);
  PendingCall(const PendingCall &) = delete;
  PendingCall &operator=(const PendingCall &) = delete;

  /// Runs the graph, and then the callback.
  void run(TaskQueue &queue) const;

private:
  const std::int64_t *keep(const std::int64_t *sizes, std::int32_t rank);

  const tj_graph *graph;
  std::vector<tj_tensor> inputs;
  std::span<tj_result> outputs;
  tj_run_options options;
  tj_done_fn done;
  std::vector<std::vector<std::int64_t>> keptSizes;
  std::vector<tj_buffer> buffers;
};

} // namespace tj::runtime
