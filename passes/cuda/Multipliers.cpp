#include "passes/cuda/Multipliers.h"

namespace tj::cuda {
namespace {

namespace LLVM = mlir::LLVM;
using emit::Ptr;
using emit::Val;
using emit::Vals;

void storeRun(const Val &sums, int first, int length, Ptr to) {
  to.isAligned = true;
  store(Val(sums.builder(), sums.dtype(), sums.parts().slice(first, length)), to);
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

/// `mma.sync`, on 32 bytes of k at a time: 16-bit floats, or unsigned by signed bytes. The warps lie two by four. Each
/// has 16 rows of every band and a quarter of the columns, and a thread has two columns of two rows in each 16 by 8 of
/// them.
class MmaMultiplier final : public Multiplier {
public:
  MmaMultiplier(emit::Builder &b, DType dtype, int side)
      : Multiplier(side, 2 * kStepBytes / byteWidth(dtype), 2 * kRows), b(b), dtype(dtype),
        step(kStepBytes / byteWidth(dtype)), bands(side / bandRows), pieces(side / kWarpsAcross / kPiece) {}

  /// `ldmatrix` can transpose 16-bit elements, so a tile of those stays as it lies in memory.
  SharedTile tileFor(const OperandMatrix &matrix) const override {
    OperandMatrix read = matrix;
    read.runsAlongDepth |= !isHalf(dtype);
    return {read, side, depth, read.runsAlongDepth};
  }

  Val accumulate(const SharedTile &lhs, const SharedTile &rhs, const Val &sums) const override {
    llvm::SmallVector<mlir::Value> parts(sums.parts());
    for (int k = 0; k < depth; k += step) {
      std::vector<Fragments> columns;
      for (int piece = 0; piece < pieces; piece += 2)
        columns.push_back(loadSquare(rhs, firstColumn() + piece * kPiece, k));
      for (int band = 0; band < bands; ++band) {
        const Fragments rows = loadSquare(lhs, firstRow() + band * bandRows, k);
        for (int piece = 0; piece < pieces; ++piece) {
          const Fragments &pair = columns[piece / 2];
          mlir::Value *own = &parts[firstSum(band, piece)];
          const Fragments next = call(instruction(), b.typeOf(sums.dtype()),
                                      {rows[0], rows[1], rows[2], rows[3], pair[piece % 2], pair[2 + piece % 2], own[0],
                                       own[1], own[2], own[3]});
          llvm::copy(next, own);
        }
      }
    }
    return {b, sums.dtype(), parts};
  }

  void storeBand(int band, const Val &sums, const Ptr &to, int lineLength) const override {
    const Ptr corner = to + ((firstRow() + lane() / 4) * lineLength + firstColumn() + lane() % 4 * 2);
    for (int piece = 0; piece < pieces; ++piece)
      for (int half = 0; half < 2; ++half)
        storeRun(sums, firstSum(band, piece) + 2 * half, 2, corner + (half * kPiece * lineLength + piece * kPiece));
  }

  Val loadForOwnRows(const Ptr &perRow) const override {
    Vals parts;
    for (int band = 0; band < bands; ++band) {
      const Ptr upper = perRow + (firstRow() + lane() / 4) + band * bandRows;
      const Val first = load(upper), second = load(upper + kPiece);
      for (int piece = 0; piece < pieces; ++piece)
        parts.append({first, first, second, second});
    }
    return join(parts);
  }

private:
  static constexpr int kRows = 16, kStepBytes = 32, kPiece = 8, kWarpsAcross = 4;
  using Fragments = std::array<mlir::Value, 4>;

  Val lane() const { return threadIndex(b) % kWarpThreads; }
  Val firstRow() const { return threadIndex(b) / (kWarpThreads * kWarpsAcross) * kRows; }
  Val firstColumn() const { return threadIndex(b) / kWarpThreads % kWarpsAcross * (pieces * kPiece); }
  int firstSum(int band, int piece) const { return (band * pieces + piece) * 4; }

  const char *instruction() const {
    if (!isHalf(dtype))
      return "mma.m16n8k32.row.col.u8.s8";
    return dtype == DType::BF16 ? "mma.m16n8k16.row.col.bf16" : "mma.m16n8k16.row.col.f32.f32";
  }

  Fragments call(const llvm::Twine &intrinsic, mlir::Type element, llvm::ArrayRef<mlir::Value> operands) const {
    Fragments results;
    auto type = LLVM::LLVMStructType::getLiteral(element.getContext(), llvm::SmallVector(results.size(), element));
    mlir::Value all = callIntrinsic(b, intrinsic, type, operands);
    for (auto [place, result] : llvm::enumerate(results))
      result = b.create<LLVM::ExtractValueOp>(all, static_cast<std::int64_t>(place));
    return results;
  }

  /// One step of 16 outer elements, in four quarters: the outer index changes first, and then k.
  Fragments loadSquare(const SharedTile &tile, const Val &outer, int k) const {
    const Val line = lane() % kPiece, firstOuter = outer + lane() / kPiece % 2 * kPiece,
              firstDepth = lane() / kRows * (step / 2) + k;
    const bool deep = tile.hasLinesAlongDepth();
    const Ptr start = deep ? tile.at(firstOuter + line, firstDepth) : tile.at(firstOuter, firstDepth + line);
    mlir::MLIRContext *context = start.address.getContext();
    mlir::Value shared =
        b.create<LLVM::AddrSpaceCastOp>(LLVM::LLVMPointerType::get(context, kSharedSpace), start.address);
    Fragments fragments = call(deep ? "ldmatrix.sync.aligned.m8n8.x4.b16" : "ldmatrix.sync.aligned.m8n8.x4.trans.b16",
                               b.typeOf(DType::U32), shared);
    if (dtype != DType::F16) // Their intrinsics take plain words.
      return fragments;
    for (mlir::Value &pair : fragments)
      pair = b.create<LLVM::BitcastOp>(mlir::VectorType::get(2, mlir::Float16Type::get(context)), pair);
    return fragments;
  }

  emit::Builder &b;
  DType dtype;
  int step, bands, pieces;
};

} // namespace

std::unique_ptr<Multiplier> Multiplier::create(emit::Builder &b, DType dtype, int wantedSide) {
  if (byteWidth(dtype) <= 2)
    return std::make_unique<MmaMultiplier>(b, dtype, std::clamp(wantedSide, 64, 128));
  // More float64 sums would not fit in a thread's registers.
  return std::make_unique<FmaMultiplier>(b, dtype, std::clamp(wantedSide, 32, dtype == DType::F64 ? 64 : 128));
}

} // namespace tj::cuda
