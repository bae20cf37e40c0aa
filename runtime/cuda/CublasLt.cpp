// The library's matrices are column-major, so it is asked for the transposed product, with the operands swapped.
#include "runtime/cuda/CublasLtApi.h"
#include "runtime/cuda/Library.h"
#include "runtime/cuda/Memory.h"

#include <algorithm>
#include <bit>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <optional>

namespace tj::runtime::cuda {
namespace {

/// What NVIDIA recommends for Hopper, which wants the most.
constexpr std::uint64_t kMaxWorkspaceBytes = 32 << 20;

std::optional<lt::Api> openCublasLt() {
  constexpr const char *kName = "libcublasLt.so.13";
  void *library = dlopen(kName, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return std::nullopt;
#define TJ_FIND(name, ...)                                                                                             \
  reinterpret_cast<decltype(lt::Api::cublasLt##name)>(findFunction(library, kName, "cublasLt" #name)),
  using namespace lt;
  return Api{TJ_CUBLASLT_FUNCTIONS(TJ_FIND)};
#undef TJ_FIND
}

const lt::Api *cublasLt() {
  static const std::optional<lt::Api> api = openCublasLt();
  return api ? &*api : nullptr;
}

void checkLt(lt::Status status) {
  if (status != 0)
    fail(TJ_ERROR_DEVICE, "cuBLASLt has failed with status ", status);
}

class Descriptor {
public:
  using Set = decltype(lt::Api::cublasLtMatmulDescSetAttribute);
  using Destroy = decltype(lt::Api::cublasLtMatmulDescDestroy);

  Descriptor(auto create, Set setAttribute, Destroy destroy, auto... arguments)
      : setAttribute(setAttribute), owner(nullptr, destroy) {
    lt::Object made = nullptr;
    checkLt(create(&made, arguments...));
    owner.reset(made);
  }

  void set(int attribute, auto value) const { checkLt(setAttribute(get(), attribute, &value, sizeof value)); }
  lt::Object get() const { return owner.get(); }

private:
  Set setAttribute;
  std::unique_ptr<void, Destroy> owner;
};

/// A matrix as it lies in memory, in lines of consecutive elements.
struct Lines {
  Lines(const Matrices &matrices, std::int64_t rows, std::int64_t columns)
      : areColumns(matrices.columnStride != 1), length(areColumns ? rows : columns), count(areColumns ? columns : rows),
        stride(areColumns ? matrices.columnStride : matrices.rowStride),
        isValid((!areColumns || matrices.rowStride == 1) && stride >= length && stride <= INT32_MAX &&
                matrices.batchStride >= 0) {}

  bool areColumns;
  std::int64_t length, count, stride;
  bool isValid;
};

int codeOf(tj_dtype dtype) {
  if (widthOf(dtype) == 2)
    return dtype == TJ_F16 ? lt::kFloat16 : lt::kBfloat16;
  return dtype == TJ_F32 ? lt::kFloat32 : lt::kFloat64;
}

std::uint32_t commonAlignment(const Matrices &matrices, tj_dtype dtype) {
  return 1U << std::countr_zero(addressOf(matrices.data) | matrices.batchStride * widthOf(dtype) | 256);
}

bool suitsCublasLt(const Product &product) {
  return Lines(product.lhs, product.m, product.k).isValid && Lines(product.rhs, product.k, product.n).isValid &&
         std::max({product.batch, product.m, product.n, product.k}) <= INT32_MAX;
}

Matrices denseAt(void *result, const Product &product) {
  return {static_cast<char *>(result), product.batch > 1 ? product.m * product.n : 0, product.n, 1};
}

/// Describing a product and asking for its algorithm take the host longer than a small product takes the GPU.
struct MatmulPlan {
  MatmulPlan(lt::Object handle, const Product &product, void *result)
      : operation(api().cublasLtMatmulDescCreate, api().cublasLtMatmulDescSetAttribute, api().cublasLtMatmulDescDestroy,
                  product.operandType == TJ_F64 ? lt::kComputeFloat64 : lt::kComputeFloat32,
                  codeOf(sumTypeOf(product.operandType))),
        wishes(api().cublasLtMatmulPreferenceCreate, api().cublasLtMatmulPreferenceSetAttribute,
               api().cublasLtMatmulPreferenceDestroy),
        a(describe(0, product.batch, product.rhs, product.operandType, product.k, product.n)),
        b(describe(1, product.batch, product.lhs, product.operandType, product.m, product.k)),
        c(describe(2, product.batch, denseAt(result, product), product.resultType, product.m, product.n)) {
    wishes.set(lt::kAlignmentOfA + 3, commonAlignment(denseAt(result, product), product.resultType));
    wishes.set(lt::kMaxWorkspace, kMaxWorkspaceBytes);
    wishes.set(lt::kReductionSchemes, lt::kReduceInComputeType);
    if (product.bias) {
      operation.set(lt::kEpilogue, lt::kAddBias);
      operation.set(lt::kBias, product.bias);
    }
    int found = 0;
    hasChoice = api().cublasLtMatmulAlgoGetHeuristic(handle, operation.get(), a.get(), b.get(), c.get(), c.get(),
                                                     wishes.get(), 1, &choice, &found) == 0 &&
                found != 0 && choice.status == 0;
  }

  static const lt::Api &api() { return *cublasLt(); }

  Descriptor describe(int place, std::int64_t batch, const Matrices &matrices, tj_dtype dtype, std::int64_t rows,
                      std::int64_t columns) const {
    const Lines lines(matrices, rows, columns);
    Descriptor layout(api().cublasLtMatrixLayoutCreate, api().cublasLtMatrixLayoutSetAttribute,
                      api().cublasLtMatrixLayoutDestroy, codeOf(dtype), lines.length, lines.count, lines.stride);
    layout.set(lt::kBatchCount, static_cast<std::int32_t>(batch));
    layout.set(lt::kBatchStride, matrices.batchStride);
    wishes.set(lt::kAlignmentOfA + place, commonAlignment(matrices, dtype));
    if (place < 2)
      operation.set(place == 0 ? lt::kTransposeA : lt::kTransposeB, std::int32_t{lines.areColumns});
    return layout;
  }

  Descriptor operation, wishes, a, b, c;
  lt::Choice choice = {};
  bool hasChoice = false;
};

/// All that a plan depends on.
std::vector<std::int64_t> planKeyOf(const Product &product, void *result) {
  const tj_dtype dtype = product.operandType;
  std::vector<std::int64_t> key{dtype,
                                product.resultType,
                                product.batch,
                                product.m,
                                product.n,
                                product.k,
                                commonAlignment(denseAt(result, product), product.resultType),
                                product.bias ? commonAlignment({product.bias, 0, 0, 1}, dtype) : 0};
  for (const Matrices &each : {product.lhs, product.rhs})
    key.insert(key.end(), {each.batchStride, each.rowStride, each.columnStride, commonAlignment(each, dtype)});
  return key;
}

/// Of one GPU, for as long as the process lives.
struct MatmulSession {
  lt::Object handle = nullptr;
  std::map<std::vector<std::int64_t>, MatmulPlan> plans;
};

bool multiplyByCublasLt(const Stream &stream, const Product &product, void *result) {
  constexpr std::size_t kMaxMatmulPlans = 4096;
  // A plan has one bias at a time.
  static constinit std::mutex mutex;
  static auto &sessions = *new std::map<const Gpu *, MatmulSession>;
  const std::lock_guard guard(mutex);
  auto &[handle, plans] = sessions[&stream.gpu];
  if (!handle)
    checkLt(cublasLt()->cublasLtCreate(&handle));
  if (plans.size() == kMaxMatmulPlans)
    plans.clear();
  const MatmulPlan &plan = plans.try_emplace(planKeyOf(product, result), handle, product, result).first->second;
  if (!plan.hasChoice)
    return false;
  if (product.bias)
    plan.operation.set(lt::kBias, product.bias);
  const GpuBlock workspace = allocate(stream, plan.choice.workspaceBytes);
  const double oneDouble = 1, zero = 0; // Zero has the same bytes as a float.
  const float oneFloat = 1;
  checkLt(cublasLt()->cublasLtMatmul(
      handle, plan.operation.get(), product.operandType == TJ_F64 ? static_cast<const void *>(&oneDouble) : &oneFloat,
      product.rhs.data, plan.a.get(), product.lhs.data, plan.b.get(), &zero, result, plan.c.get(), result, plan.c.get(),
      plan.choice.algorithm, workspace.get(), plan.choice.workspaceBytes, stream.handle));
  return true;
}

} // namespace

const Library kCublasLt{"cuBLASLt", TJ_TACTIC_CUBLASLT,
                        [] { return cublasLt() ? cublasLt()->cublasLtGetVersion() : 0; }, suitsCublasLt,
                        multiplyByCublasLt};

} // namespace tj::runtime::cuda
