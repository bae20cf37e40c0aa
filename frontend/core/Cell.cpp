#include "frontend/core/Cell.h"

#include "frontend/core/Recorder.h"

namespace tj::frontend {

std::uint32_t symbolicAxesOf(const TensorType &type) {
  std::uint32_t axes = 0;
  for (int axis = 0; axis < type.rank(); ++axis)
    axes |= static_cast<std::uint32_t>(!type.shape[axis].isConstant()) << axis;
  return axes;
}

Cell::~Cell() {
  if (writer)
    writer->forget(*this);
}

DType Cell::dtype() const { return writer ? writer->trace().dtypeOf(pendingValue) : buffer.dtype; }

int Cell::rank() const { return writer ? writer->trace().typeOf(pendingValue).rank() : buffer.rank(); }

tj_device Cell::device() const { return writer ? writer->trace().deviceOf(pendingValue) : buffer.device; }

void Cell::assign(Buffer value) {
  if (isShared() && !isReadOnly && buffer.dtype == value.dtype && buffer.shape == value.shape) {
    buffer.fillFrom(value);
    return;
  }
  if (!isShared())
    Recorder::keepOldValue(*this);
  buffer = std::move(value);
  isPinned = isReadOnly = false;
}

void Cell::makeWritable() {
  if (isShared())
    return;
  Recorder::keepOldValue(*this);
  if (buffer.storage->useCount() > 1 || buffer.repeatsElements())
    buffer = buffer.denseCopy();
}

} // namespace tj::frontend
