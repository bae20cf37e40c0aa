#include "passes/emit/Transpose.h"

namespace tj::emit {

Vals transposeSquares(Vals vectors) {
  int side = static_cast<int>(vectors.size()), lanes = vectors[0].lanes();
  for (int round = 1; round < side; round *= 2) {
    Vals next;
    for (int i = 0; i < side; ++i) {
      llvm::SmallVector<std::int64_t> interleaved;
      for (int lane = 0; lane < lanes; ++lane)
        interleaved.push_back(lane % 2 * lanes + lane / side * side + i % 2 * (side / 2) + lane % side / 2);
      next.push_back(pickLanes(vectors[i / 2], vectors[i / 2 + side / 2], interleaved));
    }
    vectors = next;
  }
  return vectors;
}

static int squareSide(DType dtype) { return 16 / byteWidth(dtype); }
/// Rows that are too short for a square move as vectors only up to this length, and only with no gaps between them.
constexpr int kLongestInterleavedRow = 8;

bool transposesAsVectors(DType dtype, const Size &length, const Size &stride) {
  constexpr int kLeastSide = 4;
  return !length.isConstant() || length.constant() >= std::max(squareSide(dtype), kLeastSide) ||
         (length.constant() <= kLongestInterleavedRow && (stride == length || stride == -length));
}

namespace {

/// Lane i of the result is lane `picks[i]` of all the sources laid end to end.
Val pickAcross(llvm::ArrayRef<Val> sources, llvm::function_ref<int(int)> picks) {
  int lanes = sources.front().lanes();
  Val result = sources.front();
  llvm::SmallVector<std::int64_t> taken(lanes, -1);
  for (auto [number, source] : llvm::enumerate(sources)) {
    for (int lane = 0; lane < lanes; ++lane)
      taken[lane] = picks(lane) / lanes == static_cast<int>(number) ? lanes + picks(lane) % lanes
                    : taken[lane] < 0                               ? -1
                                                                    : lane;
    result = pickLanes(result, source, taken);
  }
  return result;
}

class Transposer {
public:
  Transposer(const Rows &rows, const Columns &columns, bool toColumns)
      : b(*rows.first.builder), rows(rows), columns(columns), toColumns(toColumns), lanes(rows.width.lanes),
        side(squareSide(rows.first.dtype)) {}
  void emit();

private:
  void moveInterleaved(int length, const Val &firstRow, int atOnce, const Count &count);
  void moveSquares(const Val &firstRow, const Val &column);
  void moveElements(const Val &firstRow);
  Val existingRows() const { return rows.count ? min(*rows.count, rows.width.total()) : b.index(rows.width.total()); }
  Ptr columnAt(const Operand &column, const Val &firstRow) const {
    return columns.first + firstRow + column.resolve(b, DType::I64) * columns.pitch;
  }

  Builder &b;
  const Rows &rows;
  const Columns &columns;
  bool toColumns;
  int lanes, side;
};

/// Short rows with no gaps between them fill whole vectors. They may follow each other backward. Each group of lanes
/// has rows of its own, so no shuffle crosses groups.
void Transposer::moveInterleaved(int length, const Val &firstRow, int atOnce, const Count &count) {
  const int group = shuffledLanes(rows.first.dtype, atOnce);
  auto turned = [&](int row) { return rows.stride.constantInt() < 0 ? group - 1 - row : row; };
  auto rowsAt = [&](int vector, int start) {
    return rows.first + firstRow * rows.stride + rows.stride * (start + turned(0)) + vector * group;
  };
  auto countAt = [&](int vector, int start) {
    return count ? (*count - firstRow - start) * length - vector * group : Count();
  };
  Vals sources;
  for (int i = 0; i < length; ++i) {
    Vals pieces;
    for (int start = 0; toColumns && start < atOnce; start += group)
      pieces.push_back(load(rowsAt(i, start), {group}, countAt(i, start)));
    sources.push_back(toColumns ? concatenate(pieces) : load(columnAt(i, firstRow), {atOnce}));
  }
  for (int i = 0; i < length; ++i) {
    const Val picked = pickAcross(sources, [&](int lane) {
      const int start = lane / group * group;
      const int element = toColumns ? turned(lane % group) * length + i : i * group + lane % group;
      return start + (toColumns ? element / group * atOnce + element % group
                                : element % length * atOnce + turned(element / length));
    });
    if (toColumns)
      store(picked, columnAt(i, firstRow));
    for (int start = 0; !toColumns && start < atOnce; start += group)
      store(lanesOf(picked, start, group), rowsAt(i, start), countAt(i, start));
  }
}

/// `side` columns of one vector's rows. Each 16 bytes of a register hold one row, so no shuffle crosses them.
void Transposer::moveSquares(const Val &firstRow, const Val &column) {
  auto rowAt = [&](int row) { return rows.first + (firstRow * rows.stride + column) + rows.stride * row; };
  Vals vectors;
  for (int i = 0; i < side; ++i) {
    Vals pieces;
    for (int row = i; toColumns && row < lanes; row += side)
      pieces.push_back(load(rowAt(row), {side}));
    vectors.push_back(toColumns ? concatenate(pieces) : load(columnAt(column + i, firstRow), {lanes}));
  }
  vectors = transposeSquares(vectors);
  for (int i = 0; toColumns && i < side; ++i)
    store(vectors[i], columnAt(column + i, firstRow));
  for (int row = 0; !toColumns && row < lanes; ++row)
    store(lanesOf(vectors[row % side], row / side * side, side), rowAt(row));
}

void Transposer::moveElements(const Val &firstRow) {
  b.forLoop(firstRow, existingRows(), 1, [&](const Val &row) {
    b.forLoop(0, rows.length, 1, [&](const Val &column) {
      Ptr inRow = rows.first + row * rows.stride + column, inColumn = columnAt(column, row);
      store(load(toColumns ? inRow : inColumn), toColumns ? inColumn : inRow);
    });
  });
}

void Transposer::emit() {
  const auto length = static_cast<int>(std::min<std::int64_t>(rows.length.constantInt().value_or(0), INT_MAX));
  const bool fitsSquares = side <= lanes;
  if (length > 0 && length <= kLongestInterleavedRow && (length < side || !fitsSquares) &&
      std::abs(rows.stride.constantInt().value_or(0)) == length) {
    const int atOnce = rows.count ? shuffledLanes(rows.first.dtype, lanes) : lanes;
    const bool allowsCount = !rows.count || (rows.stride.constantInt() > 0 && b.target().hasMasked(rows.first.dtype));
    const Val end = allowsCount ? existingRows() : existingRows() & -atOnce;
    b.forLoop(0, end, atOnce, [&](const Val &firstRow) {
      moveInterleaved(length, firstRow, atOnce, allowsCount ? rows.count : Count());
    });
    if (!allowsCount)
      moveElements(end);
    return;
  }
  if (rows.count || !fitsSquares)
    return moveElements(b.index(0));
  b.ifThen(
      rows.length >= side,
      [&] {
        // The last square overlaps the one before it, so it needs no mask.
        b.forLoop(0, rows.width.total(), lanes, [&](const Val &firstRow) {
          b.forLoop(0, rows.length, side,
                    [&](const Val &column) { moveSquares(firstRow, min(column, rows.length - side)); });
        });
      },
      [&] { moveElements(b.index(0)); });
}

} // namespace

void copyRowsToColumns(const Rows &rows, const Columns &columns) {
  // Spare lanes would otherwise hold stale bits, which as subnormal numbers can be very slow.
  if (rows.count)
    rows.first.builder->forLoop(0, rows.length, 1, [&](const Val &column) {
      store(rows.first.builder->constant(rows.first.dtype, 0, rows.width), columns.first + column * columns.pitch);
    });
  Transposer(rows, columns, /*toColumns=*/true).emit();
}

void copyColumnsToRows(const Columns &columns, const Rows &rows) {
  Transposer(rows, columns, /*toColumns=*/false).emit();
}

} // namespace tj::emit
