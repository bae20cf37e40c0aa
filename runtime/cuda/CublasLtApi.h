// The part of cuBLASLt's interface that the runtime calls. It is declared here since the header comes only with the
// library, of several hundred megabytes. The tests' stand-in for the library checks it against that header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tj::runtime::cuda::lt {

/// A handle, a descriptor or a stream.
using Object = void *;
/// 0 for success.
using Status = int;

struct Choice {
  std::uint64_t algorithm[8];
  std::size_t workspaceBytes;
  Status status;
  float waves;
  int reserved[4];
};

constexpr int kFloat32 = 0, kFloat64 = 1, kFloat16 = 2, kBfloat16 = 14, kComputeFloat32 = 68, kComputeFloat64 = 70;
constexpr int kTransposeA = 3, kTransposeB = 4, kEpilogue = 7, kBias = 8;
constexpr std::uint32_t kAddBias = 4;
constexpr int kBatchCount = 5, kBatchStride = 6;
/// The alignments of A, B, C and D have consecutive numbers.
constexpr int kMaxWorkspace = 1, kReductionSchemes = 3, kAlignmentOfA = 5;
constexpr std::uint32_t kReduceInComputeType = 2;

/// Each name follows "cublasLt".
#define TJ_CUBLASLT_FUNCTIONS(X)                                                                                       \
  X(GetVersion, std::size_t())                                                                                         \
  X(Create, Status(Object *))                                                                                          \
  X(MatmulDescCreate, Status(Object *, int, int))                                                                      \
  X(MatmulDescSetAttribute, Status(Object, int, const void *, std::size_t))                                            \
  X(MatmulDescDestroy, Status(Object))                                                                                 \
  X(MatrixLayoutCreate, Status(Object *, int, std::uint64_t, std::uint64_t, std::int64_t))                             \
  X(MatrixLayoutSetAttribute, Status(Object, int, const void *, std::size_t))                                          \
  X(MatrixLayoutDestroy, Status(Object))                                                                               \
  X(MatmulPreferenceCreate, Status(Object *))                                                                          \
  X(MatmulPreferenceSetAttribute, Status(Object, int, const void *, std::size_t))                                      \
  X(MatmulPreferenceDestroy, Status(Object))                                                                           \
  X(MatmulAlgoGetHeuristic, Status(Object, Object, Object, Object, Object, Object, Object, int, Choice *, int *))      \
  X(Matmul, Status(Object, Object, const void *, const void *, Object, const void *, Object, const void *,             \
                   const void *, Object, void *, Object, const void *, void *, std::size_t, Object))

template <typename Signature> using Pointer = Signature *;

struct Api {
#define TJ_DECLARE(name, ...) Pointer<__VA_ARGS__> cublasLt##name;
  TJ_CUBLASLT_FUNCTIONS(TJ_DECLARE)
#undef TJ_DECLARE
};

} // namespace tj::runtime::cuda::lt
