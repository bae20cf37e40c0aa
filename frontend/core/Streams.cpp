#include "frontend/core/Streams.h"

#include "frontend/core/RuntimeError.h"

#include <vector>

namespace tj::frontend {

/// By device.
static thread_local std::vector<tj_stream> threadStreams;

tj_stream currentStream(tj_device device) {
  return device != TJ_HOST && device < std::ssize(threadStreams) ? threadStreams[device] : nullptr;
}

tj_stream switchStream(tj_device device, tj_stream stream) {
  tj_stream before = currentStream(device);
  throwIfFailed(tj_stream_wait(device, stream, before));
  if (device >= std::ssize(threadStreams))
    threadStreams.resize(device + 1);
  threadStreams[device] = stream;
  return before;
}

} // namespace tj::frontend
