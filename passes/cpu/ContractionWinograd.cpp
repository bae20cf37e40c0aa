// Winograd's convolution in one kernel. A block of squares is transformed into scratch memory. For each group of
// columns, one small matmul for each point follows, and then the transform back, which feeds the epilogue. A task is
// one group of one block.
#include "passes/Winograd.h"
#include "passes/cpu/ContractionKernels.h"
#include "passes/cpu/RegisterTile.h"
#include "passes/cpu/WinogradTransforms.h"

#include <bit>

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;

namespace {

/// Each block streams all weights, which at this height takes about 2 bytes a cycle.
constexpr int kBlockSquares = 30;
constexpr int kUnroll = 4;

/// The height of a register tile that wastes least on the last squares.
int chooseTileRows(const Size &squares) {
  auto cost = [&](int rows) {
    return static_cast<double>(ceilDiv(squares, rows).constant() * rows) * (1 + 0.25 / rows);
  };
  return squares.isConstant() ? std::min({6, 5, 4}, [&](int x, int y) { return cost(x) < cost(y); }) : 6;
}

/// Even counts share out among threads without a block being transformed twice.
Size chooseBlocks(const Size &rowTiles, int tileRows) {
  Size least = ceilDiv(rowTiles, kBlockSquares / tileRows);
  if (!least.isConstant())
    return least;
  const auto count = static_cast<std::uint64_t>(least.constant());
  return min(static_cast<std::int64_t>(std::min(std::bit_ceil(count), llvm::alignTo(count, 8))), rowTiles);
}

class WinogradEmitter {
public:
  WinogradEmitter(Builder &b, const Contraction &product, const ContractionValues &in, Epilogue epilogue);
  ContractionLaunch emit(SizeEmitter emitSize);

private:
  struct Corner {
    Val image, row, column;
  };
  Corner cornerOf(const Val &square) const;
  void transformSquare(const Val &square, const Ptr &to);
  void multiply(const Val &rowTiles, const Val &firstColumn);
  void finishSquare(const Val &square, const Ptr &from, const Val &firstColumn);
  Vals loadLine(const Ptr &first, std::int64_t stride) const;

  Builder &b;
  const Contraction &product;
  const ContractionValues &in;
  Epilogue epilogue;
  const int side, points;
  const std::vector<double> pairs;
  /// In scratch memory, channels are padded to whole panels.
  const std::int64_t inputs, paddedInputs, outputs;
  const Width panel;
  const Size numSquares;
  const int tileRows;
  int tilePanels, groupColumns;
  std::int64_t blockRows, inputsPitch, sumsPitch, scratchElements = 0;
  /// [point][square][input], [point][square][column], and a square between its two transforms.
  Ptr transformed, sums, halfway;
};

WinogradEmitter::WinogradEmitter(Builder &b, const Contraction &product, const ContractionValues &in, Epilogue epilogue)
    : b(b), product(product), in(in), epilogue(epilogue), side(product.windows->winogradSide), points(side + 2),
      pairs(winogradPairs(side)), inputs(product.windows->run), paddedInputs(inWholePanels(inputs)),
      outputs(inWholePanels(product.n.size.constant())),
      panel{b.target().lanes(DType::F32), kPanelColumns / b.target().lanes(DType::F32)},
      numSquares(product.batch[0].size * ceilDiv(product.batch[1].size, side) * ceilDiv(product.m.size, side)),
      tileRows(chooseTileRows(numSquares)), tilePanels(std::max(1, b.target().vectorRegisters / 8 / panel.parts)) {
  while (outputs / kPanelColumns % tilePanels != 0)
    --tilePanels;
  groupColumns = tilePanels * kPanelColumns;
  if (tilePanels == 1 && outputs % (std::int64_t{2} * groupColumns) == 0)
    groupColumns *= 2;
  blockRows = numSquares.isConstant()
                  ? std::min<std::int64_t>(ceilDiv(numSquares, tileRows).constant() * tileRows, kBlockSquares)
                  : kBlockSquares;
  // One line more keeps the points out of each other's cache sets.
  inputsPitch = blockRows * paddedInputs + kPanelColumns;
  sumsPitch = blockRows * groupColumns + kPanelColumns;
  auto allocate = [&](std::int64_t pitch) {
    return b.scratch(DType::F32) + std::exchange(scratchElements, scratchElements + pitch * points * points);
  };
  transformed = allocate(inputsPitch);
  sums = allocate(sumsPitch);
  halfway = allocate(std::max<std::int64_t>(paddedInputs, groupColumns) + kPanelColumns);
}

ContractionLaunch WinogradEmitter::emit(SizeEmitter emitSize) {
  const Size allRowTiles = ceilDiv(numSquares, tileRows), allBlocks = chooseBlocks(allRowTiles, tileRows);
  const Val squares = emitSize(numSquares), rowTiles = emitSize(allRowTiles), blocks = emitSize(allBlocks);
  const std::int64_t groups = outputs / groupColumns;
  b.forLoop(b.begin() / groups, ceilDiv(b.end(), groups), 1, [&](const Val &block) {
    const Val firstTile = block * rowTiles / blocks, tiles = (block + 1) * rowTiles / blocks - firstTile;
    const Val first = firstTile * tileRows;
    // Squares past the end repeat the last one.
    b.forLoop(0, tiles * tileRows, 1,
              [&](const Val &i) { transformSquare(min(first + i, squares - 1), transformed + i * paddedInputs); });
    b.forLoop(max(b.begin() - block * groups, 0), min(b.end() - block * groups, groups), 1, [&](const Val &group) {
      multiply(tiles, group * groupColumns);
      b.forLoop(0, min(tiles * tileRows, squares - first), 1,
                [&](const Val &i) { finishSquare(first + i, sums + i * groupColumns, group * groupColumns); });
    });
  });
  const Size work = numSquares * (inputs * outputs * points * points / (std::int64_t{2} * panel.lanes));
  return {allBlocks * groups, work, groups, scratchElements * byteWidth(DType::F32)};
}

WinogradEmitter::Corner WinogradEmitter::cornerOf(const Val &square) const {
  const Val across = ceilDiv(in.m, side), down = ceilDiv(in.batch[1], side), line = square / across;
  return {line / down, line % down * side, square % across * side};
}

Vals WinogradEmitter::loadLine(const Ptr &first, std::int64_t stride) const {
  Vals line;
  for (int i = 0; i < points; ++i)
    line.push_back(load(first + i * stride, panel));
  return line;
}

void WinogradEmitter::transformSquare(const Val &square, const Ptr &to) {
  const Corner corner = cornerOf(square);
  auto read = [&](const Val &y, int x, const Val &channel) {
    return product.windows->load({{corner.image, corner.row},
                                  corner.column,
                                  y * points + x,
                                  channel,
                                  panel,
                                  inputs == paddedInputs ? Count() : inputs - channel});
  };
  auto alongAxis = [&](ArrayRef<Val> taps) { return transformInputs(taps, pairs); };
  SquareTransform{points, points, alongAxis, paddedInputs, halfway}.emit(read, to, inputsPitch);
}

void WinogradEmitter::multiply(const Val &rowTiles, const Val &firstColumn) {
  const std::int64_t depth = inputs * points * points, tileColumns = std::int64_t{tilePanels} * kPanelColumns;
  const std::int64_t share = inputs * kPanelColumns / kUnroll;
  const auto linesPerTile = static_cast<int>(llvm::divideCeil(kUnroll, blockRows / tileRows));
  b.forLoop(0, points * points, 1, [&](const Val &point) {
    b.forLoop(0, groupColumns, tileColumns, [&](const Val &column) {
      const Ptr weights = in.b.first + ((firstColumn + column) * depth + point * (inputs * kPanelColumns));
      b.forLoop(0, rowTiles, 1, [&](const Val &rowTile) {
        RegisterTile tile{{}, {}, b.index(1), b.index(kPanelColumns), kUnroll, {}};
        for (int row = 0; row < tileRows; ++row)
          tile.rows.push_back(transformed + (point * inputsPitch + rowTile * (tileRows * paddedInputs)) +
                              row * paddedInputs);
        for (int offset = 0; offset < tileColumns; offset += panel.lanes)
          tile.columns.push_back(weights + ((offset & -kPanelColumns) * depth + offset % kPanelColumns));
        // The next point's weights follow these, and each tile of rows brings a share of them.
        for (int offset = 0; offset < tileColumns; offset += kPanelColumns)
          for (int line = 0; line < linesPerTile; ++line)
            tile.upcoming.push_back(
                {weights + (offset * depth + (kUnroll + min(rowTile * linesPerTile + line, kUnroll - 1)) * share),
                 b.index(kPanelColumns / kUnroll)});
        const Vals zeros(tileRows, b.constant(DType::F32, 0, {panel.lanes, tilePanels * panel.parts}));
        const Ptr to = sums + (point * sumsPitch + rowTile * (tileRows * groupColumns) + column);
        for (auto [row, sum] : llvm::enumerate(accumulateTile(tile, b.index(inputs), inputs % kUnroll == 0, zeros)))
          store(sum, to + row * groupColumns);
      });
    });
  });
}

void WinogradEmitter::finishSquare(const Val &square, const Ptr &from, const Val &firstColumn) {
  const Corner corner = cornerOf(square);
  b.forLoop(0, points, 1, [&](const Val &x) {
    b.forLoop(0, groupColumns, kPanelColumns, [&](const Val &column) {
      const Vals line = loadLine(from + (x * sumsPitch + column), points * sumsPitch);
      for (auto [y, value] : llvm::enumerate(transformResults(line, pairs)))
        store(value, halfway + (x * groupColumns + column) + y * points * groupColumns);
    });
  });
  b.forLoop(0, min(in.batch[1] - corner.row, side), 1, [&](const Val &y) {
    const Ptr row = halfway + y * (points * groupColumns);
    b.forLoop(0, groupColumns, kPanelColumns, [&](const Val &column) {
      for (auto [x, value] : llvm::enumerate(transformResults(loadLine(row + column, groupColumns), pairs)))
        store(value, row + column + x * groupColumns);
    });
    b.forLoop(0, min(in.m - corner.column, side), 1, [&](const Val &x) {
      auto finish = [&](int columns) {
        const Val values = load(row + x * groupColumns, {panel.lanes, llvm::divideCeilSigned(columns, panel.lanes)});
        epilogue({{corner.image, corner.row + y},
                  corner.column + x,
                  firstColumn,
                  values,
                  columns % panel.lanes == 0 ? Count() : b.index(columns)});
      };
      const auto lastColumns = static_cast<int>(product.n.size.constant() - outputs + groupColumns);
      if (lastColumns == groupColumns || outputs == groupColumns)
        finish(lastColumns);
      else
        b.ifThen(firstColumn + groupColumns < outputs, [&] { finish(groupColumns); }, [&] { finish(lastColumns); });
    });
  });
}

} // namespace

ContractionLaunch emitWinogradContraction(Builder &b, const Contraction &product, const ContractionValues &in,
                                          SizeEmitter emitSize, Epilogue epilogue) {
  return WinogradEmitter(b, product, in, epilogue).emit(emitSize);
}

} // namespace tj::cpu
