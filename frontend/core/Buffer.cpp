#include "frontend/core/Buffer.h"

#include "frontend/core/RuntimeError.h"
#include "frontend/core/Streams.h"
#include "ops/Error.h"

#include <cstring>

namespace tj::frontend {

/// Calls `visit(inA, inB, bytes)` for each run that is contiguous in both, until it returns false.
template <typename Visit> static bool forEachRun(const Buffer &a, const Buffer &b, Visit visit) {
  if (a.count() == 0)
    return true;
  const std::int64_t width = byteWidth(a.dtype);
  int outer = a.rank();
  std::int64_t run = 1;
  while (outer > 0 && (a.shape[outer - 1] == 1 || (a.strides[outer - 1] == run && b.strides[outer - 1] == run)))
    run *= a.shape[--outer];

  auto walk = [&](auto &self, int axis, char *inA, char *inB) -> bool {
    if (axis == outer)
      return visit(inA, inB, static_cast<std::size_t>(run * width));
    for (std::int64_t i = 0; i < a.shape[axis]; ++i)
      if (!self(self, axis + 1, inA + i * a.strides[axis] * width, inB + i * b.strides[axis] * width))
        return false;
    return true;
  };
  return walk(walk, 0, a.data, b.data);
}

static std::pair<const char *, const char *> boundsOf(const Buffer &buffer) {
  const std::int64_t width = byteWidth(buffer.dtype);
  const char *low = buffer.data, *high = buffer.data + width;
  for (int axis = 0; axis < buffer.rank(); ++axis) {
    std::int64_t reach = (buffer.shape[axis] - 1) * buffer.strides[axis] * width;
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

namespace {

class GpuStorage : public Storage {
public:
  GpuStorage(tj_device device, void *data)
      : Storage(nullptr, [](void *) {}), device(device), data(data), isOfDefaultStream(!currentStream(device)) {}

  /// Another thread may use the block in the default stream at once.
  ~GpuStorage() override {
    if (tj_stream user = currentStream(device); user && isOfDefaultStream)
      tj_stream_wait(device, nullptr, user);
    tj_device_free(device, data);
  }

private:
  tj_device device;
  void *data;
  bool isOfDefaultStream;
};

} // namespace

static Storage *storageFor(tj_device device, void *data) {
  return device == TJ_HOST ? new Storage(data, tj_free) : new GpuStorage(device, data);
}

Buffer Buffer::allocate(DType dtype, const Dims &shape, tj_device device) {
  Buffer buffer;
  buffer.dtype = dtype;
  buffer.shape = shape;
  buffer.setDenseStrides();
  buffer.device = device;
  void *data = nullptr;
  throwIfFailed(tj_device_alloc(device, buffer.count() * byteWidth(dtype), currentStream(device), &data));
  buffer.data = static_cast<char *>(data);
  buffer.storage = storageFor(device, data);
  return buffer;
}

Buffer Buffer::holding(Scalar value) {
  Buffer buffer = allocate(value.dtype, {});
  std::memcpy(buffer.data, &value.bits, byteWidth(value.dtype));
  return buffer;
}

void Buffer::adopt(const tj_result &result) {
  storage = storageFor(result.device, result.data);
  device = result.device;
  data = static_cast<char *>(result.data);
  dtype = static_cast<DType>(result.dtype);
  shape = Dims(std::span(result.shape, result.rank));
  setDenseStrides();
}

void Buffer::setDenseStrides() {
  strides = shape;
  std::int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
}

std::int64_t Buffer::count() const {
  std::int64_t product = 1;
  for (std::int64_t size : shape)
    product *= size;
  return product;
}

bool Buffer::isDense() const {
  std::int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected)
      return count() == 0;
    expected *= shape[axis];
  }
  return true;
}

bool Buffer::repeatsElements() const {
  for (int axis = 0; axis < rank(); ++axis)
    if (shape[axis] > 1 && strides[axis] == 0)
      return count() != 0;
  return false;
}

bool Buffer::mayOverlap(const Buffer &other) const {
  auto [low, high] = boundsOf(*this);
  auto [otherLow, otherHigh] = boundsOf(other);
  return low < otherHigh && otherLow < high && count() != 0 && other.count() != 0;
}

bool Buffer::hasContentsOf(const Buffer &other) const {
  if (device != TJ_HOST || other.device != TJ_HOST)
    return on(TJ_HOST).hasContentsOf(other.on(TJ_HOST));
  return dtype == other.dtype && shape == other.shape &&
         forEachRun(*this, other, [](char *a, char *b, std::size_t bytes) { return std::memcmp(a, b, bytes) == 0; });
}

Scalar Buffer::firstElement() const {
  if (device != TJ_HOST)
    return on(TJ_HOST).firstElement();
  Scalar value{dtype};
  std::memcpy(&value.bits, data, byteWidth(dtype));
  if (dtype == DType::Bool)
    value.bits = value.bits != 0;
  return value;
}

Buffer Buffer::copyTo(tj_device place) const {
  Buffer copy = allocate(dtype, shape, place);
  copy.fillFrom(*this);
  return copy;
}

void Buffer::fillFrom(const Buffer &source) const {
  const tj_tensor to = describe(), from = source.describe();
  if (device == source.device || device == TJ_HOST || source.device == TJ_HOST)
    return throwIfFailed(tj_copy(&to, &from, currentStream(commonDevice(device, source.device))));
  // Between two GPUs, the copy is ordered in their default streams.
  for (tj_device gpu : {device, source.device})
    throwIfFailed(tj_stream_wait(gpu, nullptr, currentStream(gpu)));
  throwIfFailed(tj_copy(&to, &from, nullptr));
  for (tj_device gpu : {device, source.device})
    throwIfFailed(tj_stream_wait(gpu, currentStream(gpu), nullptr));
}

tj_device commonDevice(tj_device first, tj_device second) {
  if (first != TJ_HOST && second != TJ_HOST && first != second)
    throw Error(ErrorKind::Value, "gpu" + std::to_string(first - TJ_GPU(0)) + " and gpu" +
                                      std::to_string(second - TJ_GPU(0)) +
                                      " meet in one graph; move the Tensors to one of them before it, with `to`");
  return first == TJ_HOST ? second : first;
}

} // namespace tj::frontend
