// Fails to compile unless the runtime's own declarations of cuBLASLt agree with NVIDIA's header.

#include "runtime/cuda/CublasLtApi.h"
#include "test/cuda/libraries/StandIn.h"

#include <cublasLt.h>

namespace tj::runtime::cuda::lt {
namespace {

#define TJ_COMPARE(name, ...)                                                                                          \
  static_assert(std::is_same_v<decltype(asPassed(Api{}.cublasLt##name)), decltype(asPassed(::cublasLt##name))>);
TJ_CUBLASLT_FUNCTIONS(TJ_COMPARE)
#undef TJ_COMPARE

using RealChoice = cublasLtMatmulHeuristicResult_t;
static_assert(sizeof(Choice) == sizeof(RealChoice) && offsetof(RealChoice, algo) == offsetof(Choice, algorithm));
static_assert(offsetof(Choice, workspaceBytes) == offsetof(RealChoice, workspaceSize));
static_assert(offsetof(Choice, status) == offsetof(RealChoice, state) && CUBLAS_STATUS_SUCCESS == 0);

static_assert(kFloat16 == CUDA_R_16F && kBfloat16 == CUDA_R_16BF);
static_assert(kFloat32 == CUDA_R_32F && kFloat64 == CUDA_R_64F);
static_assert(kComputeFloat32 == CUBLAS_COMPUTE_32F && kComputeFloat64 == CUBLAS_COMPUTE_64F);
static_assert(kTransposeA == CUBLASLT_MATMUL_DESC_TRANSA && kTransposeB == CUBLASLT_MATMUL_DESC_TRANSB);
static_assert(kEpilogue == CUBLASLT_MATMUL_DESC_EPILOGUE && kBias == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(kAddBias == CUBLASLT_EPILOGUE_BIAS);
static_assert(CUBLAS_OP_N == 0 && CUBLAS_OP_T == 1);
static_assert(kBatchCount == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(kBatchStride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(kMaxWorkspace == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(kReductionSchemes == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(kReduceInComputeType == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(kAlignmentOfA == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
static_assert(kAlignmentOfA + 1 == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
static_assert(kAlignmentOfA + 2 == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
static_assert(kAlignmentOfA + 3 == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);

} // namespace
} // namespace tj::runtime::cuda::lt
