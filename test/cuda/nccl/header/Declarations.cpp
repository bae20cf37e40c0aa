// Fails to compile unless our own declarations of NCCL agree with NVIDIA's header. That comes only with the library, of
// some 200 MB, so the comparison is made where it happens to be installed.
#ifdef TJ_HAS_NCCL_HEADER

#include "runtime/collectives/NcclApi.h"
#include "test/cuda/libraries/StandIn.h"

#include <nccl.h>

namespace tj::collectives::nccl {

template <typename T> using Ours = std::conditional_t<std::is_same_v<T, ncclUniqueId>, UniqueId, T>;
template <typename Result, typename... Parameters>
auto withOurId(Result (*)(Parameters...)) -> Result (*)(Ours<Parameters>...);

#define TJ_COMPARE(name, ...)                                                                                          \
  static_assert(std::is_same_v<decltype(asPassed(std::declval<int (*)(__VA_ARGS__)>())),                               \
                               decltype(asPassed(withOurId(::nccl##name)))>);
TJ_NCCL_FUNCTIONS(TJ_COMPARE)
#undef TJ_COMPARE

#define TJ_COMPARE(name, value) static_assert(k##name == nccl##name);
TJ_NCCL_CONSTANTS(TJ_COMPARE)
#undef TJ_COMPARE

static_assert(sizeof(UniqueId) == sizeof(ncclUniqueId) && ncclSuccess == 0);

} // namespace tj::collectives::nccl

#endif
