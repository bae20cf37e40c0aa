#include "passes/cuda/RoutineScratch.h"

#include "passes/cuda/Threads.h"
#include "passes/routines/cuda/Limits.h"

namespace tj::cuda {

static_assert(routines::cuda::kThreads == kBlockThreads);

Size scratchFor(plan::CallOp call) {
  auto number = [&](int argument) { return *KernelBody::addressIn(call.getArguments()[argument].getDefiningOp()); };
  auto exceeds = [](const Size &size, int limit) { return min(max(size - limit, 0), 1); };
  const llvm::StringRef name = call.getRoutine();
  const std::int64_t elementBytes = byteWidth(ir::dtypeOf(call.getArguments()[0]));
  if (name.starts_with("nms_"))
    return number(3) * (4 * elementBytes);
  if (!name.starts_with("sort_") && !name.starts_with("arg_sort_"))
    return 0;
  constexpr std::int64_t kKeyAndPlaceBytes = 16;
  const Size length = number(2), wanted = number(3);
  return exceeds(length, routines::cuda::kTile) * exceeds(wanted, routines::cuda::kMaxSieved) * length *
         (2 * (name.starts_with("sort_") ? elementBytes : kKeyAndPlaceBytes));
}

} // namespace tj::cuda
