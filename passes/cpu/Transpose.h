// Moves elements between rows in memory and vectors whose lanes are different rows.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::cpu {

/// The lanes of `low`, then those of `high`.
emit::Val concatenate(const emit::Val &low, const emit::Val &high);
/// Transposes each square of `vectors.size()` lanes on its own. Shuffles are cheapest for squares 16 bytes wide.
emit::Vals transposeSquares(emit::Vals vectors);

/// One row for each element of `width`, with `length` consecutive elements in each.
struct Rows {
  emit::Ptr first;
  emit::Val stride, length;
  emit::Width width;
  emit::Count count;
};

/// Element k of every row lies at `first + k * pitch`, in room for whole vectors.
struct Columns {
  emit::Ptr first;
  std::int64_t pitch;
};

/// Both touch no memory between or beyond the rows.
void copyRowsToColumns(const Rows &rows, const Columns &columns);
void copyColumnsToRows(const Columns &columns, const Rows &rows);

} // namespace tj::cpu
