// The routines that `plan.call` names. Each takes its primitive's operands and result, then sizes, then scratch memory:
// see passes/plan/RoutineCall.cpp. They are linked into kernels, so they may call no library and have no static data
// but constants.
#include "passes/routines/Ordering.h"
#include "passes/routines/Selection.h"

using namespace tj::routines;

#define TJ_ORDERING_ROUTINES(name, T)                                                                                  \
  void tj_sort_##name(const T *row, T *values, Index length, Index wanted, Index isDescending, Index *scratch) {       \
    if (wanted > 0)                                                                                                    \
      RowSorter(row, length, wanted, isDescending != 0).writeValues(values, scratch);                                  \
  }                                                                                                                    \
  void tj_arg_sort_##name(const T *row, Index *places, Index length, Index wanted, Index isDescending,                 \
                          Index *scratch) {                                                                            \
    if (wanted > 0)                                                                                                    \
      RowSorter(row, length, wanted, isDescending != 0).writePlaces(places, scratch);                                  \
  }                                                                                                                    \
  void tj_search_sorted_##name(const T *table, const T *values, Index *result, Index length, Index count,              \
                               Index isRight, void *) {                                                                \
    if (isRight != 0)                                                                                                  \
      searchSorted<true>(table, values, result, length, count);                                                        \
    else                                                                                                               \
      searchSorted<false>(table, values, result, length, count);                                                       \
  }

#define TJ_FLOAT_ROUTINES(name, T)                                                                                     \
  TJ_ORDERING_ROUTINES(name, T)                                                                                        \
  void tj_nms_##name(const T *boxes, const T *threshold, bool *isKept, Index count, Index limit, T *scratch) {         \
    suppressOverlaps(boxes, *threshold, isKept, count, limit, scratch);                                                \
  }

extern "C" {

TJ_ORDERING_ROUTINES(i32, std::int32_t)
TJ_ORDERING_ROUTINES(i64, std::int64_t)
TJ_ORDERING_ROUTINES(u32, std::uint32_t)
TJ_ORDERING_ROUTINES(u64, std::uint64_t)
TJ_FLOAT_ROUTINES(f32, float)
TJ_FLOAT_ROUTINES(f64, double)

void tj_compact_bool(const std::uint8_t *mask, Index *places, Index length, Index limit, void *) {
  compact(mask, places, length, limit);
}
}
