// Shares memory with other libraries.
#include "frontend/core/Streams.h"
#include "frontend/python/Builtins.h"
#include "frontend/python/Objects.h"
#include "ops/Error.h"

#include <dlpack/dlpack.h>

namespace tj::frontend {
namespace {

/// What DLPack 1.0 added, since Debian's header is older.
struct VersionedTensor {
  std::uint32_t major = 1, minor = 0;
  void *manager_ctx = nullptr; // NOLINT(readability-identifier-naming): as in `DLManagedTensor`.
  void (*deleter)(VersionedTensor *) = nullptr;
  std::uint64_t flags = 0;
  DLTensor dl_tensor; // NOLINT(readability-identifier-naming)
};
constexpr std::uint64_t kReadOnlyFlag = 1;
constexpr std::uint8_t kBoolCode = 6;

template <typename Managed> constexpr bool kIsVersioned = std::same_as<Managed, VersionedTensor>;
template <typename Managed>
constexpr const char *kCapsuleName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";

std::uint8_t typeCodeOf(DType dtype) {
  if (dtype == DType::Bool)
    return kBoolCode;
  if (dtype == DType::BF16)
    return kDLBfloat;
  return isComplex(dtype) ? kDLComplex : isFloat(dtype) ? kDLFloat : isSigned(dtype) ? kDLInt : kDLUInt;
}

DType dtypeWithCode(DLDataType type) {
  for (int i = 0; i < kNumDTypes; ++i)
    if (auto dtype = static_cast<DType>(i);
        type.code == typeCodeOf(dtype) && type.bits == 8 * byteWidth(dtype) && type.lanes == 1)
      return dtype;
  throw Error(ErrorKind::Type, "tracejit has no dtype with the DLPack code " + std::to_string(type.code) + " and " +
                                   std::to_string(type.bits) + " bits");
}

template <typename Managed> py::object consume(py::handle capsule) {
  auto *managed = static_cast<Managed *>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName<Managed>));
  if (!managed)
    throw py::error_already_set();
  Ref<Cell> cell = new Cell;
  cell->isPinned = cell->isReadOnly = true; // As in NumPy, memory is writable only if its owner can say that it is not.
  if constexpr (kIsVersioned<Managed>) {
    if (managed->major != 1)
      throw py::buffer_error("the array has DLPack version " + std::to_string(managed->major) + ", not 1");
    cell->isReadOnly = managed->flags & kReadOnlyFlag;
  }
  const DLTensor &tensor = managed->dl_tensor;
  const DLDeviceType kind = tensor.device.device_type;
  if (kind != kDLCUDA && kind != kDLCPU && kind != kDLCUDAHost && kind != kDLCUDAManaged)
    throw py::buffer_error("the array is neither in the host's memory nor on a CUDA device");
  if (tensor.ndim > kMaxRank)
    throw Error(ErrorKind::Value, "a Tensor has at most " + std::to_string(kMaxRank) + " axes");
  Buffer &buffer = cell->buffer;
  buffer.dtype = dtypeWithCode(tensor.dtype);
  buffer.device = kind == kDLCUDA ? TJ_GPU(tensor.device.device_id) : TJ_HOST;
  buffer.data = static_cast<char *>(tensor.data) + tensor.byte_offset;
  if (reinterpret_cast<std::uintptr_t>(buffer.data) % byteWidth(realOf(buffer.dtype)) != 0)
    throw Error(ErrorKind::Type, "a Tensor can share only memory that is aligned to its elements");
  buffer.shape = Dims(std::span(tensor.shape, tensor.ndim));
  if (tensor.strides)
    buffer.strides = Dims(std::span(tensor.strides, tensor.ndim));
  else
    buffer.setDenseStrides();
  PyCapsule_SetName(capsule.ptr(), kIsVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor");
  buffer.storage = new Storage(managed, [](void *owner) {
    if (auto *lent = static_cast<Managed *>(owner); lent->deleter)
      lent->deleter(lent);
  });
  return makeTensor(cell);
}

template <typename Managed> py::object produce(const Cell &cell) {
  struct Loan {
    Buffer buffer;
    Managed managed;
  };
  auto loan = std::make_unique<Loan>();
  Buffer &buffer = loan->buffer = cell.buffer;
  Managed &managed = loan->managed;
  managed.dl_tensor = {buffer.data,
                       buffer.device == TJ_HOST ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, buffer.device - TJ_GPU(0)},
                       buffer.rank(),
                       {typeCodeOf(buffer.dtype), static_cast<std::uint8_t>(8 * byteWidth(buffer.dtype)), 1},
                       &buffer.shape[0],
                       &buffer.strides[0],
                       0};
  managed.manager_ctx = loan.get();
  managed.deleter = [](Managed *self) {
    if (!Py_IsInitialized())
      return;
    const py::gil_scoped_acquire lock;
    delete static_cast<Loan *>(self->manager_ctx);
  };
  if constexpr (kIsVersioned<Managed>)
    managed.flags = cell.isReadOnly ? kReadOnlyFlag : 0;
  return steal(PyCapsule_New(&loan.release()->managed, kCapsuleName<Managed>, [](PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, kCapsuleName<Managed>))
      return;
    auto *unused = static_cast<Managed *>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
    unused->deleter(unused);
  }));
}

/// `stream` is the consumer's; -1 if it orders the work itself.
py::object exportCapsule(py::handle tensor, std::intptr_t stream, bool isVersioned) {
  const Cell &cell = pinForExport(tensor);
  // A stream's number is its handle: 1 and 2 are the driver's own names for the two default streams.
  if (stream != -1 && cell.buffer.device != TJ_HOST)
    throwIfFailed(
        tj_stream_wait(cell.buffer.device, reinterpret_cast<tj_stream>(stream), currentStream(cell.buffer.device)));
  return isVersioned ? produce<VersionedTensor>(cell) : produce<DLManagedTensor>(cell);
}

} // namespace

void addDLPack(py::module_ &module) {
  module.def("import_capsule", [](py::handle capsule) {
    return PyCapsule_IsValid(capsule.ptr(), kCapsuleName<VersionedTensor>) ? consume<VersionedTensor>(capsule)
                                                                           : consume<DLManagedTensor>(capsule);
  });
  module.def("export_capsule", exportCapsule);
}

} // namespace tj::frontend
