// What is used of NCCL 2.7 and later. test/cuda/nccl compares it with NVIDIA's header.
#pragma once

#include <cstddef>

namespace tj::collectives::nccl {

struct UniqueId {
  char bytes[128];
};

// clang-format off
/// Each gives 0 or an error. A communicator and a stream are pointers.
#define TJ_NCCL_FUNCTIONS(X)                                                                                           \
  X(GetUniqueId, UniqueId *)                                                                                           \
  X(CommInitRank, void **, int, UniqueId, int)                                                                         \
  X(AllReduce, const void *, void *, std::size_t, int, int, void *, void *)                                            \
  X(Reduce, const void *, void *, std::size_t, int, int, int, void *, void *)                                          \
  X(ReduceScatter, const void *, void *, std::size_t, int, int, void *, void *)                                        \
  X(Broadcast, const void *, void *, std::size_t, int, int, void *, void *)                                            \
  X(AllGather, const void *, void *, std::size_t, int, void *, void *)                                                 \
  X(Send, const void *, std::size_t, int, int, void *, void *)                                                         \
  X(Recv, void *, std::size_t, int, int, void *, void *)                                                               \
  X(GroupStart)                                                                                                        \
  X(GroupEnd)

#define TJ_NCCL_CONSTANTS(X)                                                                                           \
  X(Sum, 0) X(Max, 2) X(Min, 3)                                                                                        \
  X(Int8, 0) X(Uint8, 1) X(Int32, 2) X(Uint32, 3) X(Int64, 4) X(Uint64, 5) X(Float32, 7) X(Float64, 8)
// clang-format on

#define TJ_DEFINE(name, value) constexpr int k##name = value;
TJ_NCCL_CONSTANTS(TJ_DEFINE)
#undef TJ_DEFINE

} // namespace tj::collectives::nccl
