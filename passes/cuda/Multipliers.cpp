#include "passes/cuda/Multipliers.h"

#include "passes/cuda/TensorCores.h"

namespace tj::cuda {
namespace {

using emit::Ptr;
using emit::Val;
using emit::Vals;

void storeRun(const Val &sums, int first, int length, const Ptr &to) {
  store(Val(sums.builder(), sums.dtype(), sums.parts().slice(first, length)), aligned(to));
}

/// The threads form a square. Each has a run of rows and of columns in every band, and loads each run at once.
class FmaMultiplier final : public Multiplier {
public:
  FmaMultiplier(emit::Builder &b, DType dtype, int side)
      : Multiplier(side, kBlockThreads * kAccessBytes / byteWidth(dtype) / side, std::min(side, kLongestRun * kSquare)),
        b(b), run(bandRows / kSquare), bands(side / bandRows) {}

  SharedTile tileFor(const OperandMatrix &matrix) const override { return {matrix, side, depth, false}; }

  Val accumulate(const SharedTile &lhs, const SharedTile &rhs, const Val &sums) const override {
    const int owned = run * bands;
    auto loadOwned = [&](const SharedTile &tile, const Val &first, int k) {
      Vals runs;
      for (int band = 0; band < bands; ++band)
        runs.push_back(load(tile.at(first + band * bandRows, k), {1, run}));
      return join(runs);
    };
    Vals rows;
    for (int row = 0; row < owned; ++row)
      rows.emplace_back(b, sums.dtype(), sums.parts().slice(std::size_t{1} * row * owned, owned));
    const Val row = firstRow(), column = firstColumn();
    for (int k = 0; k < depth; ++k) {
      const Val left = loadOwned(lhs, row, k), right = loadOwned(rhs, column, k);
      for (int i = 0; i < owned; ++i)
        rows[i] = fma(left.part(i), right, rows[i]);
    }
    return join(rows);
  }

  void storeBand(int band, const Val &sums, const Ptr &to, int lineLength) const override {
    const Ptr corner = to + (firstRow() * lineLength + firstColumn());
    for (int row = 0; row < run; ++row)
      for (int across = 0; across < bands; ++across)
        storeRun(sums, ((band * run + row) * bands + across) * run, run,
                 corner + (row * lineLength + across * bandRows));
  }

  Val loadForOwnRows(const Ptr &perRow) const override {
    Vals parts;
    for (int row = 0; row < run * bands; ++row)
      parts.append(std::size_t{1} * run * bands, load(perRow + firstRow() + (row / run * bandRows + row % run)));
    return join(parts);
  }

private:
  static constexpr int kSquare = 16, kLongestRun = 4;

  Val firstRow() const { return threadIndex(b) / kSquare * run; }
  Val firstColumn() const { return threadIndex(b) % kSquare * run; }

  emit::Builder &b;
  int run, bands;
};

/// The warps lie two by four. Each has 16 rows of every band, and a quarter of the columns.
class MmaMultiplier final : public Multiplier {
public:
  MmaMultiplier(emit::Builder &b, DType dtype, int side)
      : Multiplier(side, 2 * kMmaDepthBytes / byteWidth(dtype), 2 * kMmaRows), b(b), dtype(dtype), cores(b, dtype),
        bands(side / bandRows), pieces(side / kWarpsAcross / kMmaColumns) {}

  /// `ldmatrix` can transpose 16-bit elements, so a tile of those stays as it lies in memory.
  SharedTile tileFor(const OperandMatrix &matrix) const override {
    OperandMatrix read = matrix;
    read.runsAlongDepth |= !isHalf(dtype);
    return {read, side, depth, read.runsAlongDepth};
  }

  Val accumulate(const SharedTile &lhs, const SharedTile &rhs, const Val &sums) const override {
    llvm::SmallVector<mlir::Value> parts(sums.parts());
    for (int k = 0; k < depth; k += cores.step()) {
      std::vector<Fragments> columns;
      for (int piece = 0; piece < pieces; piece += 2)
        columns.push_back(cores.load(rhs, firstColumn() + piece * kMmaColumns, k));
      for (int band = 0; band < bands; ++band) {
        const Fragments rows = cores.load(lhs, firstRow() + band * bandRows, k);
        for (int piece = 0; piece < pieces; ++piece)
          cores.accumulate(llvm::MutableArrayRef(parts).slice(firstSum(band, piece), 4), rows, columns[piece / 2],
                           piece % 2);
      }
    }
    return {b, sums.dtype(), parts};
  }

  void storeBand(int band, const Val &sums, const Ptr &to, int lineLength) const override {
    const Ptr corner = to + ((firstRow() + cores.lane() / 4) * lineLength + firstColumn() + cores.lane() % 4 * 2);
    for (int piece = 0; piece < pieces; ++piece)
      for (int half = 0; half < 2; ++half)
        storeRun(sums, firstSum(band, piece) + 2 * half, 2,
                 corner + (half * kMmaColumns * lineLength + piece * kMmaColumns));
  }

  Val loadForOwnRows(const Ptr &perRow) const override {
    Vals parts;
    for (int band = 0; band < bands; ++band) {
      const Ptr upper = perRow + (firstRow() + cores.lane() / 4) + band * bandRows;
      const Val first = load(upper), second = load(upper + kMmaColumns);
      for (int piece = 0; piece < pieces; ++piece)
        parts.append({first, first, second, second});
    }
    return join(parts);
  }

private:
  static constexpr int kWarpsAcross = 4;

  Val firstRow() const { return threadIndex(b) / (kWarpThreads * kWarpsAcross) * kMmaRows; }
  Val firstColumn() const { return threadIndex(b) / kWarpThreads % kWarpsAcross * (pieces * kMmaColumns); }
  int firstSum(int band, int piece) const { return (band * pieces + piece) * 4; }

  emit::Builder &b;
  DType dtype;
  TensorCores cores;
  int bands, pieces;
};

} // namespace

std::unique_ptr<Multiplier> Multiplier::create(emit::Builder &b, DType dtype, int wantedSide) {
  if (byteWidth(dtype) <= 2)
    return std::make_unique<MmaMultiplier>(b, dtype, std::clamp(wantedSide, 64, 128));
  // More float64 sums would not fit in a thread's registers.
  return std::make_unique<FmaMultiplier>(b, dtype, std::clamp(wantedSide, 32, dtype == DType::F64 ? 64 : 128));
}

} // namespace tj::cuda
