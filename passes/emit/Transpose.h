// Moves elements between rows in memory and vectors whose lanes are different rows.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::emit {

/// The lanes of `low`, then those of `high`.
Val concatenate(const Val &low, const Val &high);
/// Transposes each square of `vectors.size()` lanes on its own. Shuffles are cheapest for squares 16 bytes wide.
Vals transposeSquares(Vals vectors);

constexpr int squareSide(DType dtype) { return 16 / byteWidth(dtype); }
/// Rows that are too short for a square move as vectors only up to this length, and only with no gaps between them.
constexpr int kLongestInterleavedRow = 4;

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
