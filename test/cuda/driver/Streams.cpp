// The API for streams and events.

#include "test/cuda/driver/Driver.h"

#include <chrono>

namespace tj::driver {
namespace {

using Clock = std::chrono::steady_clock;

struct Event {
  Context *context;
  bool timed;
  Queue::Mark mark{};
  /// Null until it is recorded.
  std::shared_ptr<Clock::time_point> time{};
};

Handles<Event, CUevent> &events() {
  static auto *handles = new Handles<Event, CUevent>;
  return *handles;
}

void createStream(CUstream *handle, unsigned flags) {
  Context &context = currentContext();
  *handle = driver().streams.add({.context = &context, .blocking = !(flags & CU_STREAM_NON_BLOCKING)});
  context.queues.push_back(driver().streams[*handle].queue);
}

void destroyStream(CUstream handle) { driver().streams.remove(handle); }

/// Turns the names of the default streams into handles.
CUstream resolveStream(CUstream handle) {
  if (handle == CU_STREAM_PER_THREAD) {
    thread_local std::array<CUstream, Driver::kNumDevices> ownStreams;
    CUstream &own = ownStreams[currentContext().device];
    if (!own)
      createStream(&own, 0);
    return own;
  }
  if (handle && handle != CU_STREAM_LEGACY)
    return handle;
  Context &context = currentContext();
  if (!context.legacyStream)
    createStream(&context.legacyStream, 0);
  return context.legacyStream;
}

/// The stream, made to wait for the streams that it implicitly follows.
Stream &orderedStream(CUstream handle) {
  Stream &stream = streamOf(handle), &legacy = streamOf(CU_STREAM_LEGACY);
  if (&stream != &legacy) {
    if (stream.blocking && !stream.capture)
      stream.await(legacy.end());
    return stream;
  }
  for (auto &[_, other] : driver().streams.objects) {
    if (&other == &legacy || other.context != legacy.context || !other.blocking)
      continue;
    if (other.capture) {
      other.captureIsInvalid = true;
      fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream is unusable while a blocking stream captures");
    }
    legacy.await(other.end());
  }
  return legacy;
}

void synchronizeStream(CUstream handle) {
  Stream &stream = orderedStream(handle);
  refuseDuringCapture(stream);
  stream.end().reach();
}

void getStreamId(CUstream handle, unsigned long long *id) {
  streamOf(handle);
  *id = reinterpret_cast<uintptr_t>(resolveStream(handle));
}

Stream &streamForEvent(CUstream handle) {
  Stream &stream = orderedStream(handle);
  if (stream.capture)
    fail(CUDA_ERROR_NOT_SUPPORTED, "the stand-in does not capture events");
  return stream;
}

void awaitEvent(CUstream stream, CUevent event, unsigned) { streamForEvent(stream).await(events()[event].mark); }

void createEvent(CUevent *handle, unsigned flags) {
  *handle = events().add({&currentContext(), !(flags & CU_EVENT_DISABLE_TIMING)});
}

void destroyEvent(CUevent handle) { events().remove(handle); }

void recordEvent(CUevent handle, CUstream streamHandle) {
  Event &event = events()[handle];
  Stream &stream = streamForEvent(streamHandle);
  if (event.context != stream.context)
    fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream are of different contexts");
  event.time = std::make_shared<Clock::time_point>();
  stream.queue->push([time = event.time] { *time = Clock::now(); });
  event.mark = stream.end();
}

void synchronizeEvent(CUevent handle) {
  Event &event = events()[handle];
  if (event.context->fault)
    throw Error(*event.context->fault);
  event.mark.reach();
}

void getElapsedTime(float *milliseconds, CUevent startHandle, CUevent endHandle) {
  const Event &start = events()[startHandle], &end = events()[endHandle];
  if (!start.timed || !end.timed || !start.time || !end.time)
    fail(CUDA_ERROR_INVALID_HANDLE, "an event has no timing, or was never recorded");
  if (!start.mark.isReached() || !end.mark.isReached())
    fail(CUDA_ERROR_NOT_READY, "an event has not completed");
  *milliseconds = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
}

} // namespace

Stream &streamOf(CUstream handle) {
  Stream &stream = driver().streams[resolveStream(handle)];
  if (stream.context != &currentContext())
    fail(CUDA_ERROR_INVALID_HANDLE, "the stream is not of the current context");
  return stream;
}

void submit(CUstream handle, Work work) {
  Stream &stream = orderedStream(handle);
  if (!stream.capture)
    return stream.queue->push(std::move(work));
  if (stream.captureIsInvalid)
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call spoiled the capture");
  std::vector<Graph::Node> &nodes = stream.capture->nodes;
  nodes.push_back({std::move(work), nodes.empty() ? std::vector<size_t>() : std::vector{nodes.size() - 1}});
}

void synchronize(Context &context) {
  refuseDuringAnyCapture();
  // Newest first, since code that forgets to order two streams tends to work in the order that it was written.
  for (size_t i = context.queues.size(); i-- > 0;)
    Queue::endOf(context.queues[i]).reach();
  std::erase_if(context.queues, [](const std::shared_ptr<Queue> &queue) { return queue.use_count() == 1; });
}

void offerStreamApi(EntryPoints &table) {
  TJ_OFFER(table, cuStreamCreate, 2000, createStream);
  TJ_OFFER(table, cuStreamDestroy, 4000, destroyStream);
  TJ_OFFER(table, cuStreamSynchronize, 2000, synchronizeStream);
  TJ_OFFER(table, cuStreamGetId, 12000, getStreamId);
  TJ_OFFER(table, cuStreamWaitEvent, 3020, awaitEvent);
  TJ_OFFER(table, cuEventCreate, 2000, createEvent);
  TJ_OFFER(table, cuEventDestroy, 4000, destroyEvent);
  TJ_OFFER(table, cuEventRecord, 2000, recordEvent);
  TJ_OFFER(table, cuEventSynchronize, 2000, synchronizeEvent);
  TJ_OFFER(table, cuEventElapsedTime, 2000, getElapsedTime);
}

} // namespace tj::driver
