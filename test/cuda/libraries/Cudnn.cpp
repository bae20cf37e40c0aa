// Convolves and attends as cuDNN's graph API defines it. Its first engine uses tensor cores, and so rounds float32.

#include "test/cuda/libraries/StandIn.h"

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <map>

namespace {

using Words = std::vector<std::int64_t>;

struct Descriptor {
  const Descriptor &child(int name) const { return *std::bit_cast<const Descriptor *>(values.at(name)[0]); }
  std::int64_t word(int name) const { return values.at(name)[0]; }

  cudnnBackendDescriptorType_t kind;
  bool isFinal = false;
  std::map<int, Words> values = {};
  /// Of an engine, and of what holds one.
  const Descriptor *operation = nullptr;
  bool usesTensorCores = false;
};

/// All of a kind's attributes must be set, with these types.
const std::map<int, std::map<int, int>> kAttributes = {
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
     {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
      {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64},
      {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64},
      {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64},
      {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN},
      {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64}}},
    {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
     {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
      {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
      {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64},
      {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64},
      {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64},
      {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64},
      {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64}}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_TYPE_BACKEND_DESCRIPTOR},
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_TYPE_BACKEND_DESCRIPTOR},
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_TYPE_BACKEND_DESCRIPTOR},
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_TYPE_BACKEND_DESCRIPTOR},
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_DOUBLE},
      {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_DOUBLE}}},
    {CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR,
     {{CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR},
      {CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR},
      {CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR},
      {CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, CUDNN_TYPE_BACKEND_DESCRIPTOR},
      {CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR}}},
    {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
     {{CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE},
      {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR}}},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
     {{CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
      {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR}}},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
     {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
      {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR}}},
    {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
     {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64},
      {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR},
      {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR}}},
};

/// Steps the axes from `first` on. False after the last index.
bool advance(Words &index, const Words &shape, std::size_t first) {
  for (std::size_t axis = index.size(); axis-- > first; index[axis] = 0)
    if (++index[axis] < shape[axis])
      return true;
  return false;
}

/// The host's copy of a tensor.
struct HostTensor {
  explicit HostTensor(const Descriptor &tensor)
      : tensor(tensor), shape(tensor.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        type(tensor.word(CUDNN_ATTR_TENSOR_DATA_TYPE)) {}

  bool download(const Descriptor &arguments, CUstream stream) {
    const Words &identities = arguments.values.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto place = std::ranges::find(identities, tensor.word(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - identities.begin();
    const std::int64_t word = arguments.values.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(place);
    address = std::bit_cast<void *>(word);
    Words last = shape;
    for (std::int64_t &index : last)
      --index;
    bytes.resize(offsetOf(last) + width());
    const bool isOnHost = tensor.word(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0;
    if (isOnHost)
      std::memcpy(bytes.data(), address, bytes.size());
    return word % tensor.word(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0 &&
           (isOnHost || downloadBytes(bytes, address, stream));
  }

  template <typename Use> auto withElement(const Words &index, Use use) {
    void *element = &bytes[offsetOf(index)];
    if (type == CUDNN_DATA_BFLOAT16)
      return use(*static_cast<Bfloat16 *>(element));
    if (type == CUDNN_DATA_HALF)
      return use(*static_cast<_Float16 *>(element));
    return type == CUDNN_DATA_FLOAT ? use(*static_cast<float *>(element)) : use(*static_cast<double *>(element));
  }
  double at(const Words &index) {
    return withElement(index, [](auto element) { return static_cast<double>(element); });
  }

  /// Gives each element its value, here and on the device.
  bool fill(CUstream stream, auto valueAt) {
    Words place(shape.size());
    do
      withElement(place, [&]<typename T>(T &element) {
        element = static_cast<T>(valueAt(place) * (isToldTo("wrong") ? 1.01 : 1));
      });
    while (advance(place, shape, 0));
    return uploadBytes(bytes, address, stream);
  }

  std::size_t width() const { return type == CUDNN_DATA_DOUBLE ? 8 : type == CUDNN_DATA_FLOAT ? 4 : 2; }
  std::size_t offsetOf(const Words &index) const {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis)
      offset += index[axis] * tensor.values.at(CUDNN_ATTR_TENSOR_STRIDES).at(axis);
    return offset * width();
  }

  const Descriptor &tensor;
  Words shape;
  std::int64_t type;
  void *address = nullptr;
  std::vector<std::byte> bytes;
};

struct Convolution {
  explicit Convolution(const Descriptor &operation)
      : windows(operation.child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC)),
        x(operation.child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X)),
        w(operation.child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W)),
        y(operation.child(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y)) {}

  std::int64_t along(int name, std::size_t axis) const { return windows.values.at(name).at(axis - 2); }

  bool isValid() const {
    const std::size_t rank = windows.word(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) + 2;
    bool valid = rank >= 4 && x.shape.size() == rank && w.shape.size() == rank && y.shape.size() == rank &&
                 y.shape[0] == x.shape[0] && y.shape[1] == w.shape[0] && x.shape[1] % w.shape[1] == 0 &&
                 windows.word(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION;
    for (std::size_t axis = 2; valid && axis < rank; ++axis) {
      const std::int64_t before = along(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, axis);
      const std::int64_t after = along(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, axis);
      const std::int64_t reach = (w.shape[axis] - 1) * along(CUDNN_ATTR_CONVOLUTION_DILATIONS, axis);
      const std::int64_t lastStart = before + x.shape[axis] + after - reach - 1;
      valid = before >= 0 && after >= 0 &&
              y.shape[axis] == lastStart / along(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, axis) + 1;
    }
    return valid;
  }

  double sumAt(const Words &place) {
    const std::int64_t group = place[1] / (y.shape[1] / (x.shape[1] / w.shape[1]));
    Words tap(place.size()), pixel = place;
    tap[0] = place[1];
    double sum = 0;
    do {
      pixel[1] = group * w.shape[1] + tap[1];
      bool isInside = true;
      for (std::size_t axis = 2; axis < place.size(); ++axis) {
        pixel[axis] = place[axis] * along(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, axis) +
                      tap[axis] * along(CUDNN_ATTR_CONVOLUTION_DILATIONS, axis) -
                      along(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, axis);
        isInside &= pixel[axis] >= 0 && pixel[axis] < x.shape[axis];
      }
      sum += isInside ? x.at(pixel) * w.at(tap) : 0;
    } while (advance(tap, w.shape, 1));
    return sum;
  }

  const Descriptor &windows;
  HostTensor x, w, y;
};

struct Attention {
  explicit Attention(const Descriptor &operation)
      : q(operation.child(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC)),
        k(operation.child(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC)),
        v(operation.child(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC)),
        o(operation.child(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC)),
        scale(operation.child(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC)) {}

  bool isValid() const {
    const std::int64_t batch = q.shape.at(0), heads = q.shape.at(1), keys = k.shape.at(2);
    return q.width() == 2 && k.shape == Words{batch, heads, keys, q.shape.at(3)} &&
           v.shape == Words{batch, heads, keys, o.shape.at(3)} &&
           o.shape == Words{batch, heads, q.shape[2], v.shape[3]} && scale.shape == Words(4, 1) &&
           scale.type == CUDNN_DATA_FLOAT;
  }

  double at(const Words &place) {
    double sum = 0, total = 0;
    for (std::int64_t key = 0; key < k.shape[2]; ++key) {
      double score = 0;
      for (std::int64_t i = 0; i < q.shape[3]; ++i)
        score += q.at({place[0], place[1], place[2], i}) * k.at({place[0], place[1], key, i});
      const double weight = std::exp(score * scale.at(Words(4)));
      total += weight;
      sum += weight * v.at({place[0], place[1], key, place[3]});
    }
    return sum / total;
  }

  HostTensor q, k, v, o, scale;
};

bool attend(const Descriptor &operation, const Descriptor &arguments, CUstream stream) {
  Attention attention(operation);
  auto &[q, k, v, o, scale] = attention;
  return std::ranges::all_of(std::array{&q, &k, &v, &o, &scale},
                             [&](HostTensor *each) { return each->download(arguments, stream); }) &&
         o.fill(stream, [&](const Words &place) { return attention.at(place); });
}

bool convolve(const Descriptor &operation, const Descriptor &arguments, CUstream stream, bool usesTensorCores) {
  Convolution convolution(operation);
  auto &[windows, x, w, y] = convolution;
  const double scale = std::bit_cast<double>(operation.word(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA)) *
                       (usesTensorCores && x.type == CUDNN_DATA_FLOAT ? 1.0005 : 1);
  return operation.word(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA) == 0 && x.download(arguments, stream) &&
         w.download(arguments, stream) && y.download(arguments, stream) &&
         y.fill(stream, [&](const Words &place) { return scale * convolution.sumAt(place); });
}

std::atomic<std::uint64_t> operationCount;

} // namespace

struct cudnnContext { // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
};

extern "C" std::uint64_t tj_test_cudnn_operations() { return operationCount; }

size_t cudnnGetVersion() { return 91300; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor) {
  *descriptor = new Descriptor{descriptorType};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete static_cast<Descriptor *>(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void *arrayOfElements) {
  auto &self = *static_cast<Descriptor *>(descriptor);
  const std::map<int, int> &known = kAttributes.at(self.kind);
  const bool isFloat = attributeType == CUDNN_TYPE_FLOAT;
  if (self.isFinal || !known.contains(attributeName) ||
      known.at(attributeName) != (isFloat ? CUDNN_TYPE_DOUBLE : attributeType))
    return CUDNN_STATUS_BAD_PARAM;
  Words &words = self.values[attributeName] = Words(elementCount);
  if (isFloat)
    words[0] = std::bit_cast<std::int64_t>(double{*static_cast<const float *>(arrayOfElements)});
  else if (attributeType == CUDNN_TYPE_BOOLEAN)
    words[0] = *static_cast<const bool *>(arrayOfElements);
  else if (attributeType == CUDNN_TYPE_DATA_TYPE || attributeType == CUDNN_TYPE_CONVOLUTION_MODE ||
           attributeType == CUDNN_TYPE_HEUR_MODE)
    words[0] = *static_cast<const int *>(arrayOfElements);
  else
    std::memcpy(words.data(), arrayOfElements, words.size() * sizeof(std::int64_t));
  return attributeType != CUDNN_TYPE_BACKEND_DESCRIPTOR || self.child(attributeName).isFinal
             ? CUDNN_STATUS_SUCCESS
             : CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  auto &self = *static_cast<Descriptor *>(descriptor);
  self.isFinal = self.values.size() == kAttributes.at(self.kind).size() &&
                 (self.kind != CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR || Convolution(self).isValid()) &&
                 (self.kind != CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR || Attention(self).isValid());
  return self.isFinal ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                                       cudnnBackendAttributeName_t attributeName, cudnnBackendAttributeType_t,
                                       int64_t requestedElementCount, int64_t *elementCount, void *arrayOfElements) {
  const auto &self = *static_cast<const Descriptor *>(descriptor);
  if (!self.isFinal)
    return CUDNN_STATUS_NOT_INITIALIZED;
  auto *given = static_cast<Descriptor **>(arrayOfElements);
  *elementCount = 1;
  if (attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    const Descriptor &operation =
        self.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).child(CUDNN_ATTR_OPERATIONGRAPH_OPS);
    *elementCount = isToldTo("refuse") ? 0 : 2;
    for (std::int64_t i = 0; i < std::min(*elementCount, requestedElementCount); ++i)
      *given[i] = {given[i]->kind, true, {}, &operation, i == 0};
  } else if (attributeName == CUDNN_ATTR_ENGINECFG_ENGINE) {
    *given[0] = {given[0]->kind, true, {}, self.operation, self.usesTensorCores};
  } else if (attributeName == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *static_cast<int *>(arrayOfElements) =
        self.usesTensorCores ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE : CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
  } else if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<std::int64_t *>(arrayOfElements) = 1024;
  } else {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  const Descriptor &choice = static_cast<Descriptor *>(executionPlan)->child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const auto &arguments = *static_cast<const Descriptor *>(variantPack);
  ++operationCount;
  const bool isDone = arguments.word(CUDNN_ATTR_VARIANT_PACK_WORKSPACE) &&
                      (choice.operation->kind == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR
                           ? attend(*choice.operation, arguments, handle->stream)
                           : convolve(*choice.operation, arguments, handle->stream, choice.usesTensorCores));
  return isDone ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}
