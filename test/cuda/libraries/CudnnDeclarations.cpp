// Fails to compile unless the runtime's own declarations of cuDNN agree with NVIDIA's header.

#include "runtime/cuda/CudnnApi.h"
#include "test/cuda/libraries/StandIn.h"

#include <cudnn_graph.h>

namespace tj::runtime::cuda::dnn {

#define TJ_COMPARE(name, ...)                                                                                          \
  static_assert(std::is_same_v<decltype(asPassed(Api{}.cudnn##name)), decltype(asPassed(::cudnn##name))>);
TJ_CUDNN_FUNCTIONS(TJ_COMPARE)
#undef TJ_COMPARE

#define TJ_COMPARE(name, theirs, value) static_assert(k##name == CUDNN_##theirs);
TJ_CUDNN_CONSTANTS(TJ_COMPARE)
#undef TJ_COMPARE

static_assert(CUDNN_STATUS_SUCCESS == 0);

} // namespace tj::runtime::cuda::dnn
