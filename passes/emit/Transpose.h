// Moves elements between rows in memory and vectors whose lanes are different rows.
#pragma once

#include "ops/Size.h"
#include "passes/emit/Builder.h"

namespace tj::emit {

/// Transposes each square of `vectors.size()` lanes on its own. Shuffles are cheapest for squares 16 bytes wide.
Vals transposeSquares(Vals vectors);

/// False for rows that are known to be so short that they would move one element at a time.
bool transposesAsVectors(DType dtype, const Size &length, const Size &stride);

/// One row for each element of `width`, with `length` consecutive elements in each.
struct Rows {
  Ptr first;
  Val stride, length;
  Width width;
  Count count;
};

/// Element k of every row lies at `first + k * pitch`, in room for whole vectors.
struct Columns {
  Ptr first;
  std::int64_t pitch;
};

/// Both touch no memory between or beyond the rows.
void copyRowsToColumns(const Rows &rows, const Columns &columns);
void copyColumnsToRows(const Columns &columns, const Rows &rows);

} // namespace tj::emit
