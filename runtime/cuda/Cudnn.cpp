// A convolution or an attention is a graph of one operation. Making its plan takes milliseconds, so plans are kept.
#include "runtime/cuda/CudnnApi.h"
#include "runtime/cuda/Library.h"
#include "runtime/cuda/Memory.h"

#include <algorithm>
#include <array>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

namespace tj::runtime::cuda {
namespace {

using namespace dnn;
using Integers = std::vector<std::int64_t>;

constexpr std::int64_t kAlignmentBytes = 16, kMaxCudnnWorkspaceBytes = 256 << 20;
constexpr int kMaxChoices = 32;
constexpr std::size_t kFirstVersionWithAttention = 91300;
/// A plan may be running, so none is dropped. Further shapes are left to the graph's kernel.
constexpr std::size_t kMaxPlans = 4096;

std::optional<Api> openCudnn() {
  constexpr const char *kName = "libcudnn.so.9";
  void *library = dlopen(kName, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return std::nullopt;
#define TJ_FIND(name, ...) reinterpret_cast<decltype(Api::cudnn##name)>(findFunction(library, kName, "cudnn" #name)),
  return Api{TJ_CUDNN_FUNCTIONS(TJ_FIND)};
#undef TJ_FIND
}

const Api *cudnn() {
  static const std::optional<Api> api = openCudnn();
  return api ? &*api : nullptr;
}

void checkDnn(Status status) {
  if (status != 0)
    fail(TJ_ERROR_DEVICE, "cuDNN has failed with status ", status);
}

struct Attribute {
  Attribute(int name, int type, const void *values, std::size_t count = 1)
      : name(name), type(type), values(values), count(static_cast<std::int64_t>(count)) {}
  Attribute(int name, const Integers &values) : Attribute(name, kOfInteger, values.data(), values.size()) {}

  int name, type;
  const void *values;
  std::int64_t count;
};

/// Descriptors may refer to those before them, so they go together.
class Descriptors {
public:
  Descriptors() = default;
  Descriptors(const Descriptors &) = delete;
  Descriptors &operator=(const Descriptors &) = delete;
  ~Descriptors() { std::for_each(all.rbegin(), all.rend(), cudnn()->cudnnBackendDestroyDescriptor); }

  Object blank(int kind) {
    Object made = nullptr;
    checkDnn(cudnn()->cudnnBackendCreateDescriptor(kind, &made));
    return all.emplace_back(made);
  }

  /// Null if the library refuses it, or an attribute is a descriptor that it refused.
  Object make(int kind, std::initializer_list<Attribute> attributes) {
    Object made = blank(kind);
    for (const auto &[name, type, values, count] : attributes)
      if ((type == kOfDescriptor && !*static_cast<const Object *>(values)) ||
          cudnn()->cudnnBackendSetAttribute(made, name, type, count, values) != 0)
        return nullptr;
    return cudnn()->cudnnBackendFinalize(made) == 0 ? made : nullptr;
  }

private:
  std::vector<Object> all;
};

/// How many values there were; -1 if the library has none to give.
std::int64_t get(Object descriptor, int name, int type, std::int64_t room, void *values) {
  std::int64_t count = 0;
  return descriptor && cudnn()->cudnnBackendGetAttribute(descriptor, name, type, room, &count, values) == 0
             ? std::min(count, room)
             : -1;
}

int cudnnTypeOf(tj_dtype dtype) {
  if (widthOf(dtype) == 2)
    return dtype == TJ_F16 ? kFloat16 : kBfloat16;
  return dtype == TJ_F32 ? kFloat32 : kFloat64;
}

/// Most engines want equal margins. Negative if the places end before the image does.
std::int64_t marginAfter(const WindowAxis &axis) {
  const std::int64_t least =
      (axis.places - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1 - axis.extent - axis.before;
  return least <= axis.before && axis.before < least + axis.stride
             ? axis.before
             : std::min(std::max<std::int64_t>(least, 0), least + axis.stride - 1);
}

Object describeTensor(Descriptors &descriptors, int identity, tj_dtype dtype, const Integers &shape,
                      const Integers &strides) {
  const int code = cudnnTypeOf(dtype);
  const bool isOnHost = identity == kScale;
  return descriptors.make(kTensor, {{kDataType, kOfDataType, &code},
                                    {kShape, shape},
                                    {kStrides, strides},
                                    {kIdentity, Integers{identity}},
                                    {kIsOnHost, kOfBool, &isOnHost},
                                    {kAlignment, Integers{isOnHost ? widthOf(dtype) : kAlignmentBytes}}});
}

/// The shape is [count, channels, space...], but the channels are last in memory.
Object describeImages(Descriptors &descriptors, int identity, tj_dtype dtype, std::int64_t count, std::int64_t channels,
                      Integers shape) {
  shape.insert(shape.begin(), {count, channels});
  Integers strides(shape.size(), 1);
  std::int64_t stride = channels;
  for (std::size_t axis = shape.size() - 1; axis > 1; --axis)
    strides[axis] = std::exchange(stride, stride * shape[axis]);
  strides[0] = stride;
  return describeTensor(descriptors, identity, dtype, shape, strides);
}

/// Of the queries, the keys and the values, each as [batch, head, row, column].
std::array<Integers, 3> stridesOf(const Product &product, const Attention &attention) {
  auto of = [](const Matrices &each, std::int64_t head) {
    return Integers{each.batchStride, head, each.rowStride, each.columnStride};
  };
  return {of(product.lhs, attention.queryHeadStride), of(attention.keys, attention.keyHeadStride),
          of(product.rhs, attention.valueHeadStride)};
}

Object describeAttention(Descriptors &descriptors, const Product &product, const Attention &attention) {
  auto describe = [&](int identity, std::int64_t rows, std::int64_t columns, Integers strides) {
    const Integers shape{product.batch / attention.heads, attention.heads, rows, columns};
    for (std::size_t axis = 2; axis-- > 0;) // The library takes no stride of 0, even for an axis of one.
      strides[axis] = shape[axis] == 1 ? shape[axis + 1] * strides[axis + 1] : strides[axis];
    return describeTensor(descriptors, identity, product.operandType, shape, strides);
  };
  const auto [ofQueries, ofKeys, ofValues] = stridesOf(product, attention);
  const std::int64_t matrix = product.m * product.n;
  Object q = describe(kQueries, product.m, attention.depth, ofQueries),
         k = describe(kKeys, product.k, attention.depth, ofKeys);
  Object v = describe(kValues, product.k, product.n, ofValues);
  Object o = describe(kAttended, product.m, product.n, {attention.heads * matrix, matrix, product.n, 1});
  Object scale = describeTensor(descriptors, kScale, TJ_F32, Integers(4, 1), Integers(4, 1));
  return descriptors.make(kAttention, {{kQueries, kOfDescriptor, &q},
                                       {kKeys, kOfDescriptor, &k},
                                       {kValues, kOfDescriptor, &v},
                                       {kAttended, kOfDescriptor, &o},
                                       {kScale, kOfDescriptor, &scale}});
}

Object describeConvolution(Descriptors &descriptors, const Product &product) {
  std::vector<WindowAxis> axes = product.axes;
  if (axes.size() == 1)
    axes.insert(axes.begin(), {1, 1, 1, 1, 1, 0});
  auto each = [&](auto field) {
    Integers values(axes.size());
    std::ranges::transform(axes, values.begin(), field);
    return values;
  };
  std::int64_t images = product.m, inputs = product.k;
  for (const WindowAxis &axis : axes) {
    images /= axis.places;
    inputs /= axis.size;
  }
  const tj_dtype dtype = product.operandType;
  const std::int64_t outputs = product.batch * product.n;
  Object x = describeImages(descriptors, kImages, dtype, images, product.batch * inputs, each(&WindowAxis::extent));
  Object w = describeImages(descriptors, kKernels, dtype, outputs, inputs, each(&WindowAxis::size));
  Object y = describeImages(descriptors, kResults, dtype, images, outputs, each(&WindowAxis::places));
  const int sumType = cudnnTypeOf(sumTypeOf(dtype));
  Object windows = descriptors.make(kConvolution, {{kSumType, kOfDataType, &sumType},
                                                   {kMode, kOfConvolutionMode, &kCrossCorrelation},
                                                   {kAxesOfSpace, Integers{std::ssize(axes)}},
                                                   {kMarginsBefore, each(&WindowAxis::before)},
                                                   {kMarginsAfter, each(marginAfter)},
                                                   {kDilations, each(&WindowAxis::dilation)},
                                                   {kWindowStrides, each(&WindowAxis::stride)}});
  const double oneDouble = 1, zero = 0; // Zero has the same bytes as a float.
  const float oneFloat = 1;
  const int ofScale = dtype == TJ_F64 ? kOfDouble : kOfFloat;
  return descriptors.make(kForward,
                          {{kImages, kOfDescriptor, &x},
                           {kKernels, kOfDescriptor, &w},
                           {kResults, kOfDescriptor, &y},
                           {kWindows, kOfDescriptor, &windows},
                           {kAlpha, ofScale, dtype == TJ_F64 ? static_cast<const void *>(&oneDouble) : &oneFloat},
                           {kBeta, ofScale, &zero}});
}

/// Other notes tell of rounded inputs or sums, of transforms, or of results that vary. For float32, tensor cores mean
/// TF32.
bool keepsAccuracy(Descriptors &descriptors, Object choice, tj_dtype dtype) {
  Object engine = descriptors.blank(kEngine);
  int notes[32];
  const std::int64_t count = get(choice, kEngineOfChoice, kOfDescriptor, 1, &engine) < 0
                                 ? -1
                                 : get(engine, kNotes, kOfNote, std::ssize(notes), notes);
  return count >= 0 && std::all_of(notes, notes + count, [&](int note) {
           return note == kKeepsNan || (note == kUsesTensorCores && dtype != TJ_F32);
         });
}

struct Plan {
  Plan(Object handle, const Product &product) {
    Object operation = product.attention ? describeAttention(descriptors, product, *product.attention)
                                         : describeConvolution(descriptors, product);
    Object graph =
        descriptors.make(kGraph, {{kHandleOfGraph, kOfHandle, &handle}, {kOperations, kOfDescriptor, &operation}});
    for (int mode : {kQuickHeuristic, kFallbackHeuristic}) {
      Object heuristic = descriptors.make(
          kHeuristic, {{kGraphOfHeuristic, kOfDescriptor, &graph}, {kHeuristicMode, kOfHeuristicMode, &mode}});
      Object choices[kMaxChoices];
      std::ranges::generate(choices, [&] { return descriptors.blank(kChoice); });
      const std::int64_t count = get(heuristic, kChoices, kOfDescriptor, kMaxChoices, choices);
      for (std::int64_t i = 0; i < count; ++i) {
        if (!keepsAccuracy(descriptors, choices[i], product.operandType))
          continue;
        steps =
            descriptors.make(kPlan, {{kHandleOfPlan, kOfHandle, &handle}, {kChoiceOfPlan, kOfDescriptor, &choices[i]}});
        if (get(steps, kWorkspaceBytes, kOfInteger, 1, &workspaceBytes) >= 0 &&
            workspaceBytes <= kMaxCudnnWorkspaceBytes)
          return;
      }
    }
    steps = nullptr;
  }

  Descriptors descriptors;
  /// Null if no engine will do.
  Object steps = nullptr;
  std::int64_t workspaceBytes = 0;
};

/// Of one GPU, for as long as the process lives.
struct Session {
  Object handle = nullptr;
  std::map<Integers, Plan> plans;
};

bool isAligned(const void *address) { return addressOf(address) % kAlignmentBytes == 0; }

bool suitsAttention(const Product &product, const Attention &attention) {
  const std::int64_t unit = kAlignmentBytes / widthOf(product.operandType);
  auto hasAlignedRows = [&](const Integers &strides) {
    return strides[3] == 1 && (strides[0] | strides[1] | strides[2]) % unit == 0 && std::ranges::min(strides) >= 0;
  };
  return widthOf(product.operandType) == 2 && cudnn() && cudnn()->cudnnGetVersion() >= kFirstVersionWithAttention &&
         attention.heads > 0 && attention.depth > 0 && (attention.depth | product.n) % unit == 0 &&
         isAligned(product.lhs.data) && isAligned(attention.keys.data) && isAligned(product.rhs.data) &&
         std::ranges::all_of(stridesOf(product, attention), hasAlignedRows);
}

bool suits(const Product &product) {
  if (product.attention)
    return suitsAttention(product, *product.attention);
  const Matrices &kernels = product.rhs;
  return product.axes.size() <= 3 && kernels.rowStride == 1 && kernels.columnStride == product.k &&
         (product.batch == 1 || kernels.batchStride == product.k * product.n) && isAligned(kernels.data) &&
         isAligned(product.lhs.data) && std::ranges::all_of(product.axes, [](const WindowAxis &axis) {
           return std::min({axis.extent, axis.places, axis.size}) > 0 && axis.before >= 0 && marginAfter(axis) >= 0;
         });
}

bool compute(const Stream &stream, const Product &product, void *result) {
  // A handle has one stream at a time.
  static constinit std::mutex mutex;
  static auto &sessions = *new std::map<const Gpu *, Session>;
  const std::lock_guard guard(mutex);
  auto &[handle, plans] = sessions[&stream.gpu];
  if (!handle)
    checkDnn(cudnn()->cudnnCreate(&handle));
  checkDnn(cudnn()->cudnnSetStream(handle, stream.handle));

  Integers key{product.operandType, product.batch, product.m, product.n, product.k};
  for (const auto &[extent, places, size, stride, dilation, before] : product.axes)
    key.insert(key.end(), {extent, places, size, stride, dilation, before});
  Integers identities{kImages, kKernels, kResults};
  std::vector<const void *> addresses{product.lhs.data, product.rhs.data, result};
  if (const std::optional<Attention> &attention = product.attention) {
    key.insert(key.end(), {attention->heads, attention->depth});
    for (const Integers &strides : stridesOf(product, *attention))
      key.insert(key.end(), strides.begin(), strides.end());
    identities = {kQueries, kValues, kAttended, kKeys, kScale};
    addresses.insert(addresses.end(), {attention->keys.data, &attention->scale});
  }
  if (!isAligned(result) || (plans.size() >= kMaxPlans && !plans.contains(key)))
    return false;
  const Plan &plan = plans.try_emplace(key, handle, product).first->second;
  if (!plan.steps)
    return false;

  const GpuBlock workspace = allocate(stream, plan.workspaceBytes);
  const void *working = workspace.get();
  Descriptors descriptors;
  Object arguments = descriptors.make(kArguments, {{kIdentities, identities},
                                                   {kAddresses, kOfPointer, addresses.data(), addresses.size()},
                                                   {kWorkspace, kOfPointer, &working}});
  if (arguments)
    checkDnn(cudnn()->cudnnBackendExecute(handle, plan.steps, arguments));
  return arguments != nullptr;
}

} // namespace

const Library kCudnn{"cuDNN", TJ_TACTIC_CUDNN, [] { return cudnn() ? cudnn()->cudnnGetVersion() : 0; }, suits, compute};

} // namespace tj::runtime::cuda
