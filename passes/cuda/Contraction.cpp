// A block has one square of the result at a time. While it multiplies a pair of tiles, the next pair is on its way to
// registers. The sums then pass through shared memory, so that the epilogue is emitted once and its accesses coalesce.
#include "passes/cuda/Contraction.h"

#include "ops/Error.h"
#include "passes/cuda/Multipliers.h"
#include "runtime/format/ProductPhase.h"

namespace tj::cuda {
namespace {

using emit::Ptr;
using emit::Val;
using emit::Vals;
using format::ProductPhase;

/// The largest square that is mostly used, and still leaves a block for each multiprocessor.
int sideFor(const loops::Contraction &product) {
  constexpr std::int64_t kBlocksWanted = 96;
  std::int64_t batch = 1, side = 128;
  for (const loops::Extent &extent : product.batch)
    batch *= extent.estimate();
  const std::int64_t m = product.m.estimate(), n = product.n.estimate();
  while (side > 1 && (2 * std::min(m, n) <= side ||
                      batch * llvm::divideCeilSigned(m, side) * llvm::divideCeilSigned(n, side) < kBlocksWanted))
    side /= 2;
  return static_cast<int>(side);
}

/// No library computes these, so their kernels have no phases.
bool hasBytes(const loops::Contraction &product) {
  return product.a.first.dtype == DType::U8 && product.b.first.dtype == DType::I8;
}

class ProductEmitter {
public:
  ProductEmitter(emit::Builder &b, const loops::Contraction &product, loops::SizeEmitter emitSize,
                 const SharedResults &results)
      : b(b), product(product), results(results),
        multiplier(Multiplier::create(b, product.a.first.dtype, sideFor(product))), sumType(product.sumType()),
        phase(hasBytes(product) ? b.index(static_cast<int>(ProductPhase::Whole)) : b.appendArgument()) {
    auto valueOf = [&](const Size &size) { return size.isConstant() ? b.index(size.constant()) : emitSize(size); };
    auto matrixOf = [&](const Ptr &first, const Size &extent, const Size &outerStride, const Size &depthStride) {
      return OperandMatrix{
          first,           valueOf(extent), valueOf(product.k.size), valueOf(outerStride), valueOf(depthStride),
          outerStride != 1};
    };
    lhs = matrixOf(product.a.first, product.m.size, product.a.rowStride, product.a.columnStride);
    rhs = matrixOf(product.b.first, product.n.size, product.b.columnStride, product.b.rowStride);
    blocks = ceilDiv(product.m.size, multiplier->side) * ceilDiv(product.n.size, multiplier->side);
    for (std::size_t axis = 0; axis < product.batch.size(); ++axis) {
      batchAxes.push_back({valueOf(product.batch[axis].size), valueOf(product.a.batchStrides[axis]),
                           valueOf(product.b.batchStrides[axis])});
      blocks = blocks * product.batch[axis].size;
    }
    numSquares = valueOf(blocks);
  }

  Size run(loops::Epilogue epilogue) {
    if (blocks != 0)
      b.forLoop(blockIndex(b), numSquares, blockCount(b), [&](const Val &number) { emitSquare(number, epilogue); });
    return blocks;
  }

private:
  static constexpr int kChunkDepth = 512;

  struct BatchAxis {
    Val extent, lhsStride, rhsStride;
  };
  struct Square {
    /// `matrix` counts through all batch axes.
    Val matrix, row, column;
    Vals batch;
  };

  Val isPhase(ProductPhase which) const { return phase == static_cast<int>(which); }
  int lineLength() const { return multiplier->side + 8; }

  Square locate(const Val &number) const {
    const int side = multiplier->side;
    const Val down = ceilDiv(lhs.outerExtent, side), across = ceilDiv(rhs.outerExtent, side), strip = number / across;
    Square square{strip / down, strip % down * side, number % across * side, Vals(batchAxes.size())};
    Val rest = square.matrix;
    for (std::size_t axis = batchAxes.size(); axis-- > 0;) {
      square.batch[axis] = axis ? rest % batchAxes[axis].extent : rest;
      rest = rest / batchAxes[axis].extent;
    }
    return square;
  }

  void emitSquare(const Val &number, loops::Epilogue epilogue) {
    const Square square = locate(number);
    OperandMatrix left = lhs, right = rhs;
    left.windows = product.windows;
    left.batch = square.batch;
    for (auto [axis, position] : llvm::zip_equal(batchAxes, square.batch)) {
      left.first = left.first + position * axis.lhsStride;
      right.first = right.first + position * axis.rhsStride;
    }
    SharedTile leftTile = multiplier->tileFor(left), rightTile = multiplier->tileFor(right);
    const std::int64_t bandBytes = std::int64_t{multiplier->bandRows} * lineLength() * byteWidth(sumType);
    const Ptr shared = sharedArray(b, DType::U8, std::max(leftTile.bytes() + rightTile.bytes(), bandBytes));
    leftTile.placeAt(shared);
    rightTile.placeAt(shared + leftTile.bytes());
    finish(square, sum(square, leftTile, rightTile), shared.as(sumType), epilogue);
  }

  Val sum(const Square &square, const SharedTile &left, const SharedTile &right) const {
    const Val zeros = b.constant(sumType, 0, {1, multiplier->side * multiplier->side / kBlockThreads});
    const Val end = select(isPhase(ProductPhase::EpilogueOnly), 0, lhs.depthExtent);
    auto fetch = [&](const Val &k) { return Vals{left.fetch(square.row, k), right.fetch(square.column, k)}; };
    // Each takes and gives the next pair of tiles, and then the sums.
    auto sumRange = [&](const Val &from, const Val &to, llvm::ArrayRef<Val> tiles) {
      return b.forLoop(from, to, multiplier->depth, Vals{tiles[0], tiles[1], zeros},
                       [&](const Val &k, llvm::ArrayRef<Val> carried) {
                         left.keep(carried[0]);
                         right.keep(carried[1]);
                         barrier(b);
                         Vals next = fetch(k + multiplier->depth);
                         next.push_back(multiplier->accumulate(left, right, carried[2]));
                         barrier(b);
                         return next;
                       });
    };
    Vals initial = fetch(b.index(0));
    if (!sumsInChunks())
      return sumRange(b.index(0), end, initial).back();
    initial.push_back(zeros);
    return b
        .forLoop(0, end, kChunkDepth, initial,
                 [&](const Val &from, llvm::ArrayRef<Val> carried) {
                   Vals next = sumRange(from, emit::min(from + kChunkDepth, end), carried);
                   next.back() = next.back() + carried.back();
                   return next;
                 })
        .back();
  }

  /// One running sum of a long row drifts. That costs a second set of registers, which 16-bit results and integers
  /// do not need.
  bool sumsInChunks() const {
    const Size &k = product.k.size;
    return byteWidth(product.a.first.dtype) > 2 && (!k.isConstant() || k.constant() > 2 * kChunkDepth);
  }

  void finish(const Square &square, const Val &sums, const Ptr &shared, loops::Epilogue epilogue) const {
    const int side = multiplier->side, rows = multiplier->bandRows;
    b.forLoop(0, side / rows, 1, [&](const Val &band) {
      for (int each = 0; each < side / rows; ++each)
        b.ifThen(band == each, [&] { multiplier->storeBand(each, sums, shared, lineLength()); });
      barrier(b);
      const Val top = square.row + band * rows;
      const Val lines = emit::min(lhs.outerExtent - top, rows);
      results.forEachRun(
          lines, side, rhs.outerExtent - square.column, [&](const Val &line, const Val &inLine, emit::Width width) {
            const Val row = top + line, column = square.column + inLine;
            // A library keeps a convolution's groups within its rows, and gives its sums the type of its operands.
            const Val numGroups = batchAxes.empty() ? b.index(1) : batchAxes[0].extent;
            const Val run = product.windows ? row * numGroups + square.matrix : square.matrix * lhs.outerExtent + row;
            const Val offset = run * rhs.outerExtent + column;
            const Ptr given = b.scratch(product.windows ? product.a.first.dtype : sumType) + offset;
            const Val value = b.ifElse(
                isPhase(ProductPhase::EpilogueOnly), [&] { return Vals{cast(load(aligned(given), width), sumType)}; },
                [&] { return Vals{load(aligned(shared + (line * lineLength() + inLine)), width)}; })[0];
            b.ifThen(
                isPhase(ProductPhase::SumsOnly), [&] { store(value, aligned(b.scratch(sumType) + offset)); },
                [&] { epilogue({square.batch, row, column, value, std::nullopt, width.parts}); });
          });
      barrier(b);
    });
  }

  emit::Builder &b;
  const loops::Contraction &product;
  const SharedResults &results;
  std::unique_ptr<Multiplier> multiplier;
  DType sumType;
  Val phase, numSquares;
  OperandMatrix lhs, rhs;
  std::vector<BatchAxis> batchAxes;
  Size blocks;
};

} // namespace

loops::ContractionLaunch emitContraction(emit::Builder &b, const loops::Contraction &product,
                                         loops::SizeEmitter emitSize, loops::Epilogue epilogue,
                                         const SharedResults &results) {
  if (product.isBPacked)
    throw Error(ErrorKind::Value, "a GPU takes no matrix that is packed for a CPU");
  if (product.a.first.dtype != product.b.first.dtype && !hasBytes(product))
    throw Error(ErrorKind::Value, "a GPU multiplies matrices of one dtype, or u8 by i8");
  return {.tasks = ProductEmitter(b, product, emitSize, results).run(epilogue),
          .work = 0,
          .grain = kBlockThreads,
          .scratchBytes = 0};
}

} // namespace tj::cuda
