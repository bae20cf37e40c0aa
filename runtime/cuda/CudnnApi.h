// The part of cuDNN's graph API that the runtime calls. As for cuBLASLt, the tests' stand-in checks it against the real
// header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tj::runtime::cuda::dnn {

/// A handle, a descriptor or a stream.
using Object = void *;
/// 0 for success.
using Status = int;

/// Our name, NVIDIA's after "CUDNN_", and the value.
#define TJ_CUDNN_CONSTANTS(X)                                                                                          \
  X(Float32, DATA_FLOAT, 0)                                                                                            \
  X(Float64, DATA_DOUBLE, 1)                                                                                           \
  X(Float16, DATA_HALF, 2)                                                                                             \
  X(Bfloat16, DATA_BFLOAT16, 9)                                                                                        \
  X(CrossCorrelation, CROSS_CORRELATION, 1)                                                                            \
  X(FallbackHeuristic, HEUR_MODE_FALLBACK, 2)                                                                          \
  X(QuickHeuristic, HEUR_MODE_A, 3)                                                                                    \
  X(UsesTensorCores, NUMERICAL_NOTE_TENSOR_CORE, 0)                                                                    \
  X(KeepsNan, NUMERICAL_NOTE_STRICT_NAN_PROP, 9)                                                                       \
  X(OfHandle, TYPE_HANDLE, 0)                                                                                          \
  X(OfDataType, TYPE_DATA_TYPE, 1)                                                                                     \
  X(OfBool, TYPE_BOOLEAN, 2)                                                                                           \
  X(OfInteger, TYPE_INT64, 3)                                                                                          \
  X(OfFloat, TYPE_FLOAT, 4)                                                                                            \
  X(OfDouble, TYPE_DOUBLE, 5)                                                                                          \
  X(OfPointer, TYPE_VOID_PTR, 6)                                                                                       \
  X(OfConvolutionMode, TYPE_CONVOLUTION_MODE, 7)                                                                       \
  X(OfHeuristicMode, TYPE_HEUR_MODE, 8)                                                                                \
  X(OfNote, TYPE_NUMERICAL_NOTE, 11)                                                                                   \
  X(OfDescriptor, TYPE_BACKEND_DESCRIPTOR, 15)                                                                         \
  X(Convolution, BACKEND_CONVOLUTION_DESCRIPTOR, 1)                                                                    \
  X(SumType, ATTR_CONVOLUTION_COMP_TYPE, 100)                                                                          \
  X(Mode, ATTR_CONVOLUTION_CONV_MODE, 101)                                                                             \
  X(Dilations, ATTR_CONVOLUTION_DILATIONS, 102)                                                                        \
  X(WindowStrides, ATTR_CONVOLUTION_FILTER_STRIDES, 103)                                                               \
  X(MarginsAfter, ATTR_CONVOLUTION_POST_PADDINGS, 104)                                                                 \
  X(MarginsBefore, ATTR_CONVOLUTION_PRE_PADDINGS, 105)                                                                 \
  X(AxesOfSpace, ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                                                                   \
  X(Engine, BACKEND_ENGINE_DESCRIPTOR, 2)                                                                              \
  X(Notes, ATTR_ENGINE_NUMERICAL_NOTE, 1303)                                                                           \
  X(Choice, BACKEND_ENGINECFG_DESCRIPTOR, 3)                                                                           \
  X(EngineOfChoice, ATTR_ENGINECFG_ENGINE, 300)                                                                        \
  X(Heuristic, BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                                                                       \
  X(HeuristicMode, ATTR_ENGINEHEUR_MODE, 200)                                                                          \
  X(GraphOfHeuristic, ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                                                            \
  X(Choices, ATTR_ENGINEHEUR_RESULTS, 202)                                                                             \
  X(Plan, BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                                                                        \
  X(HandleOfPlan, ATTR_EXECUTION_PLAN_HANDLE, 400)                                                                     \
  X(ChoiceOfPlan, ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                                                              \
  X(WorkspaceBytes, ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                                                           \
  X(Forward, BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10)                                                     \
  X(Alpha, ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)                                                              \
  X(Beta, ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701)                                                                \
  X(Windows, ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702)                                                        \
  X(Kernels, ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)                                                                \
  X(Images, ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)                                                                 \
  X(Results, ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)                                                                \
  X(Attention, BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, 41)                                                              \
  X(Queries, ATTR_OPERATION_SDPA_FWD_QDESC, 2800)                                                                      \
  X(Keys, ATTR_OPERATION_SDPA_FWD_KDESC, 2801)                                                                         \
  X(Values, ATTR_OPERATION_SDPA_FWD_VDESC, 2802)                                                                       \
  X(Attended, ATTR_OPERATION_SDPA_FWD_ODESC, 2803)                                                                     \
  X(Scale, ATTR_OPERATION_SDPA_FWD_SCALEDESC, 2805)                                                                    \
  X(Graph, BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                                                                      \
  X(HandleOfGraph, ATTR_OPERATIONGRAPH_HANDLE, 800)                                                                    \
  X(Operations, ATTR_OPERATIONGRAPH_OPS, 801)                                                                          \
  X(Arguments, BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                                                                    \
  X(Identities, ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                                                                    \
  X(Addresses, ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                                                                  \
  X(Workspace, ATTR_VARIANT_PACK_WORKSPACE, 1003)                                                                      \
  X(Tensor, BACKEND_TENSOR_DESCRIPTOR, 17)                                                                             \
  X(Alignment, ATTR_TENSOR_BYTE_ALIGNMENT, 900)                                                                        \
  X(DataType, ATTR_TENSOR_DATA_TYPE, 901)                                                                              \
  X(Shape, ATTR_TENSOR_DIMENSIONS, 902)                                                                                \
  X(Strides, ATTR_TENSOR_STRIDES, 903)                                                                                 \
  X(IsOnHost, ATTR_TENSOR_IS_BY_VALUE, 908)                                                                            \
  X(Identity, ATTR_TENSOR_UNIQUE_ID, 906)

#define TJ_DEFINE(name, theirs, value) constexpr int k##name = value;
TJ_CUDNN_CONSTANTS(TJ_DEFINE)
#undef TJ_DEFINE

/// Each name follows "cudnn".
#define TJ_CUDNN_FUNCTIONS(X)                                                                                          \
  X(GetVersion, std::size_t())                                                                                         \
  X(Create, Status(Object *))                                                                                          \
  X(SetStream, Status(Object, Object))                                                                                 \
  X(BackendCreateDescriptor, Status(int, Object *))                                                                    \
  X(BackendDestroyDescriptor, Status(Object))                                                                          \
  X(BackendSetAttribute, Status(Object, int, int, std::int64_t, const void *))                                         \
  X(BackendGetAttribute, Status(Object, int, int, std::int64_t, std::int64_t *, void *))                               \
  X(BackendFinalize, Status(Object))                                                                                   \
  X(BackendExecute, Status(Object, Object, Object))

template <typename Signature> using Pointer = Signature *;

struct Api {
#define TJ_DECLARE(name, ...) Pointer<__VA_ARGS__> cudnn##name;
  TJ_CUDNN_FUNCTIONS(TJ_DECLARE)
#undef TJ_DECLARE
};

} // namespace tj::runtime::cuda::dnn
