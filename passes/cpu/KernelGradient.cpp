// The gradient of a convolution's kernels. A task has one chunk of images, one group of input channels and one of
// columns. It copies a block of items into scratch memory, and adds their outer products to its sums. An item is a
// pixel; or for Winograd's way a square, with a product for each point, whose sums are transformed at the end.
#include "passes/cpu/KernelGradient.h"

#include "passes/Winograd.h"
#include "passes/cpu/RegisterTile.h"
#include "passes/cpu/WinogradTransforms.h"

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;

namespace {

class KernelGradientEmitter {
public:
  KernelGradientEmitter(Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                        loops::SweepEmitter &sweeps);
  loops::Geometry emit();

private:
  /// The kernel's indices.
  enum : std::uint8_t { kChunk, kRow, kColumn, kImage, kY, kX, kTap, kRun };
  static constexpr int kTallTile = 6, kLowTile = 4, kUnroll = 4;
  struct Task {
    Val chunk, firstInRun, firstColumn;
  };
  struct Pixel {
    Val image, y, x;
  };

  /// The widest of some whole panels that divides the count; else all.
  static std::int64_t groupOf(std::int64_t count);
  const Size &extent(int index) const { return body.extents()[index]; }
  Val length(int index) { return values.evaluate(extent(index)); }
  Ptr allocate(std::int64_t elements);
  Val read(mlir::Value operand, const Pixel &pixel, int along, const Val &first, const Count &count);
  Val readTap(const Task &task, const Pixel &pixel, const Val &tap, const Val &offset);
  Count columnsLeft(const Val &column) const;
  void copyPixel(const Task &task, const Pixel &pixel, const Val &item);
  void transformSquare(const Task &task, const Pixel &corner, const Val &item);
  void multiply(const Val &items);
  void transformSums();
  void finish(const Task &task);

  Builder &b;
  const KernelBody &body;
  loops::ValueEmitter &values;
  loops::SweepEmitter &sweeps;
  plan::ContractOp product;
  const DType dtype;
  const Width panel;
  /// Of the pixels that an item has, and of its points.
  const int side, points;
  const std::vector<double> pairs;
  const std::int64_t taps, run, outputs, inGroup, columns;
  /// Those of a point's sums: its channels, for all taps unless transformed. They are filled up to whole tiles.
  std::int64_t rows, blockItems, leftLine, leftPitch, rightPitch, sumsPitch, scratchElements = 0;
  /// [point][item][row], [point][item][column], [point][row][column], and a square between its two transforms.
  Ptr left, right, sums, halfway;
};

std::int64_t KernelGradientEmitter::groupOf(std::int64_t count) {
  for (std::int64_t panels : {4, 3, 2, 1})
    if (count % (panels * kPanelColumns) == 0)
      return panels * kPanelColumns;
  return count;
}

KernelGradientEmitter::KernelGradientEmitter(Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                                             loops::SweepEmitter &sweeps)
    : b(b), body(shape.body()), values(values), sweeps(sweeps), product(body.contraction()),
      dtype(ir::dtypeOf(product)), panel{b.target().lanes(dtype), kPanelColumns / b.target().lanes(dtype)},
      side(static_cast<int>(product.getWinograd().value_or(1))), points(side > 1 ? side + 2 : 1),
      pairs(winogradPairs(side)), taps(extent(kTap).constant()), run(extent(kRun).constant()),
      outputs(extent(kColumn).constant()), inGroup(groupOf(run)), columns(groupOf(inWholePanels(outputs))) {
  constexpr std::int64_t kBlockBytes = 256 << 10, kLeastItems = 32, kMostItems = 128;
  rows = std::max<std::int64_t>(static_cast<std::int64_t>(llvm::alignTo(side > 1 ? inGroup : taps * inGroup, 2)),
                                kLowTile);
  // A run's last store may pass its end.
  leftLine = rows + (inGroup % kPanelColumns == 0 ? 0 : kPanelColumns);
  const std::int64_t numPoints = std::int64_t{points} * points,
                     itemBytes = numPoints * (leftLine + columns) * byteWidth(dtype);
  blockItems = std::clamp(kBlockBytes / itemBytes / kLeastItems * kLeastItems, kLeastItems, kMostItems);
  // One line more keeps the points out of each other's cache sets.
  leftPitch = blockItems * leftLine + kPanelColumns;
  rightPitch = blockItems * columns + kPanelColumns;
  sumsPitch = rows * columns + kPanelColumns;
  left = allocate(numPoints * leftPitch);
  right = allocate(numPoints * rightPitch);
  sums = allocate(numPoints * sumsPitch);
  halfway = allocate(numPoints * (std::max(inGroup, columns) + kPanelColumns));
}

Ptr KernelGradientEmitter::allocate(std::int64_t elements) {
  const auto size = static_cast<std::int64_t>(llvm::alignTo(elements, kPanelColumns));
  return b.scratch(dtype) + std::exchange(scratchElements, scratchElements + size);
}

Val KernelGradientEmitter::read(mlir::Value operand, const Pixel &pixel, int along, const Val &first,
                                const Count &count) {
  loops::ValueEmitter::Scope ofPixel(values, {kImage, kY, kX}, {pixel.image, pixel.y, pixel.x});
  loops::ValueEmitter::Scope ofLanes(values, along, first, loops::Lanes{along, panel, count});
  return cast(broadcast(sweeps.compute(operand), panel), dtype);
}

Val KernelGradientEmitter::readTap(const Task &task, const Pixel &pixel, const Val &tap, const Val &offset) {
  loops::ValueEmitter::Scope ofTap(values, kTap, tap);
  return read(product.getLhs(), pixel, kRun, task.firstInRun + offset,
              inGroup % kPanelColumns == 0 ? Count() : inGroup - offset);
}

Count KernelGradientEmitter::columnsLeft(const Val &column) const {
  return outputs % kPanelColumns == 0 ? Count() : outputs - column;
}

void KernelGradientEmitter::copyPixel(const Task &task, const Pixel &pixel, const Val &item) {
  b.forLoop(0, taps, 1, [&](const Val &tap) {
    b.forLoop(0, inGroup, kPanelColumns, [&](const Val &offset) {
      store(readTap(task, pixel, tap, offset), left + (item * leftLine + tap * inGroup + offset));
    });
  });
  b.forLoop(0, columns, kPanelColumns, [&](const Val &offset) {
    const Val column = task.firstColumn + offset;
    store(read(product.getRhs(), pixel, kColumn, column, columnsLeft(column)), right + (item * columns + offset));
  });
}

void KernelGradientEmitter::transformSquare(const Task &task, const Pixel &corner, const Val &item) {
  auto readImage = [&](const Val &y, int x, const Val &channel) {
    return readTap(task, corner, y * points + x, channel);
  };
  auto readGradient = [&](const Val &down, int across, const Val &offset) {
    const Val y = corner.y + down, x = corner.x + across;
    auto at = [&] {
      return Vals{read(product.getRhs(), {corner.image, y, x}, kColumn, task.firstColumn + offset, {})};
    };
    if (exactDiv(extent(kY), side) && exactDiv(extent(kX), side))
      return at()[0];
    return b.ifElse((y < length(kY)) & (x < length(kX)), at, [&] { return Vals{b.constant(dtype, 0, panel)}; })[0];
  };
  auto ofImage = [&](ArrayRef<Val> line) { return transformInputs(line, pairs); };
  auto ofGradient = [&](ArrayRef<Val> line) { return transformGradients(line, pairs); };
  SquareTransform{points, points, ofImage, inGroup, halfway}.emit(readImage, left + item * leftLine, leftPitch);
  SquareTransform{side, points, ofGradient, columns, halfway}.emit(readGradient, right + item * columns, rightPitch);
}

void KernelGradientEmitter::multiply(const Val &items) {
  int vectors = b.target().vectorRegisters / 8;
  while (columns % (std::int64_t{vectors} * panel.lanes) != 0)
    --vectors;
  const Width width{panel.lanes, vectors};
  std::int64_t tallRows = rows;
  while (tallRows % kTallTile != 0)
    tallRows -= kLowTile;
  b.forLoop(0, points * points, 1, [&](const Val &point) {
    b.forLoop(0, columns, width.total(), [&](const Val &column) {
      auto emitTiles = [&](std::int64_t first, std::int64_t end, int height) {
        b.forLoop(first, end, height, [&](const Val &top) {
          RegisterTile tile{{}, {}, b.index(leftLine), b.index(columns), kUnroll, {}};
          for (int row = 0; row < height; ++row)
            tile.rows.push_back(left + (point * leftPitch + top) + row);
          for (int offset = 0; offset < width.total(); offset += width.lanes)
            tile.columns.push_back(right + (point * rightPitch + column) + offset);
          const Ptr to = sums + (point * sumsPitch + top * columns + column);
          for (auto [row, sum] :
               llvm::enumerate(accumulateTile(tile, items, false, Vals(height, b.constant(dtype, 0, width)))))
            store(sum + load(to + row * columns, width), to + row * columns);
        });
      };
      if (tallRows > 0)
        emitTiles(0, tallRows, kTallTile);
      if (tallRows < rows)
        emitTiles(tallRows, rows, kLowTile);
    });
  });
}

/// The taps' sums take the places of the first points'.
void KernelGradientEmitter::transformSums() {
  const std::vector<double> matrix = evaluationMatrix(side);
  auto ofPoints = [&](ArrayRef<Val> line) {
    Vals results(kWinogradTaps);
    for (auto [place, entry] : llvm::enumerate(matrix)) {
      Val &result = results[place % kWinogradTaps];
      const Val &point = line[place / kWinogradTaps];
      if (entry != 0)
        result = result.isNull() ? point * entry : fma(point, entry, result);
    }
    return results;
  };
  b.forLoop(0, inGroup, 1, [&](const Val &row) {
    const Ptr first = sums + row * columns;
    auto readSums = [&](const Val &y, int x, const Val &column) {
      return load(first + ((y * points + x) * sumsPitch + column), panel);
    };
    SquareTransform{points, kWinogradTaps, ofPoints, columns, halfway}.emit(readSums, first, sumsPitch);
  });
}

void KernelGradientEmitter::finish(const Task &task) {
  if (side > 1)
    transformSums();
  b.forLoop(0, extent(kRow).constant() / run, 1, [&](const Val &tap) {
    b.forLoop(0, inGroup, 1, [&](const Val &row) {
      const Ptr line = sums + (tap * (side > 1 ? sumsPitch : inGroup * columns) + row * columns);
      b.forLoop(0, columns, kPanelColumns, [&](const Val &offset) {
        const Val column = task.firstColumn + offset;
        loops::emitEpilogue(
            body, values, sweeps,
            {task.chunk, tap * run + task.firstInRun + row, column, load(line + offset, panel), columnsLeft(column)});
      });
    });
  });
}

loops::Geometry KernelGradientEmitter::emit() {
  const std::int64_t runGroups = run / inGroup, columnGroups = llvm::divideCeilSigned(outputs, columns);
  const Size across = ceilDiv(extent(kX), side), down = ceilDiv(extent(kY), side),
             allItems = extent(kImage) * down * across;
  const Val numAcross = values.evaluate(across), numDown = values.evaluate(down);
  b.forLoop(b.begin(), b.end(), 1, [&](const Val &number) {
    const Task task{number / (runGroups * columnGroups), number / columnGroups % runGroups * inGroup,
                    number % columnGroups * columns};
    // Rows that only fill up a tile stay zeros, which are never slow to multiply.
    for (auto [first, count] :
         {std::pair(left, side > 1 ? 0 : leftPitch), std::pair(sums, sumsPitch * points * points)})
      b.forLoop(0, count, kPanelColumns,
                [&](const Val &offset) { store(b.constant(dtype, 0, panel), first + offset); });
    auto startOf = [&](const Val &chunk) { return chunk * length(kImage) / length(kChunk) * numDown * numAcross; };
    const Val end = startOf(task.chunk + 1);
    b.forLoop(startOf(task.chunk), end, blockItems, [&](const Val &first) {
      const Val items = min(end - first, blockItems);
      b.forLoop(0, items, 1, [&](const Val &item) {
        const Val line = (first + item) / numAcross;
        const Pixel pixel{line / numDown, line % numDown * side, (first + item) % numAcross * side};
        side > 1 ? transformSquare(task, pixel, item) : copyPixel(task, pixel, item);
      });
      multiply(items);
    });
    finish(task);
  });
  const std::int64_t groups = runGroups * columnGroups, products = rows * columns * points * points * groups;
  return {extent(kChunk) * groups, allItems * (products / (std::int64_t{2} * panel.lanes) + 1), 1,
          scratchElements * byteWidth(dtype)};
}

} // namespace

loops::Geometry emitKernelGradient(Builder &b, const loops::KernelShape &shape, loops::ValueEmitter &values,
                                   loops::SweepEmitter &sweeps) {
  return KernelGradientEmitter(b, shape, values, sweeps).emit();
}

} // namespace tj::cpu
