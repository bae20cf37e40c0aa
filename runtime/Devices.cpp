#include "runtime/Devices.h"

#include "runtime/base/Pool.h"
#include "runtime/cuda/Memory.h"
#include "runtime/cuda/Transfer.h"

namespace tj::runtime {

void copyBetweenDevices(const Layout &to, const Layout &from, tj_stream stream) {
  if (to.device == TJ_HOST && from.device == TJ_HOST)
    return copyOnHost(to, from);
  if (to.device == TJ_HOST || from.device == TJ_HOST || to.device == from.device)
    return cuda::transfer({to.device == TJ_HOST ? from.device : to.device, stream}, to, from);
  if (stream)
    fail(TJ_ERROR_USAGE, "a stream belongs to one GPU, so a copy between two takes none");
  const Block block = allocateBlock(to.bytes);
  const Layout between = to.denseAt(block.get(), TJ_HOST);
  copyBetweenDevices(between, from, nullptr);
  copyBetweenDevices(to, between, nullptr);
}

void releaseOn(tj_device device, void *data) noexcept { device == TJ_HOST ? poolRelease(data) : cuda::release(data); }

} // namespace tj::runtime
