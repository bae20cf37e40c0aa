#include "runtime/PendingCall.h"

namespace tj::runtime {

PendingCall::PendingCall(const tj_graph *graph, std::span<const tj_tensor> given, std::span<tj_result> outputs,
                         const tj_run_options &chosen, tj_done_fn done)
    : graph(graph), inputs(given.begin(), given.end()), outputs(outputs), options(chosen), done(done) {
  for (tj_tensor &input : inputs) {
    input.shape = keep(input.shape, input.rank);
    input.strides = keep(input.strides, input.rank);
  }
  if (options.buffers) {
    buffers.assign(options.buffers, options.buffers + outputs.size());
    options.buffers = buffers.data();
  }
}

/// The call itself reports a rank that cannot be.
const std::int64_t *PendingCall::keep(const std::int64_t *sizes, std::int32_t rank) {
  return sizes && rank > 0 && rank <= TJ_MAX_RANK ? keptSizes.emplace_back(sizes, sizes + rank).data() : nullptr;
}

void PendingCall::run(TaskQueue &queue) const {
  const tj_status status = tj_run(graph, inputs.data(), inputs.size(), outputs.data(), outputs.size(), &options);
  if (status != TJ_OK)
    queue.noteFailure(status, tj_last_error());
  if (done)
    done(options.user, status);
}

} // namespace tj::runtime
