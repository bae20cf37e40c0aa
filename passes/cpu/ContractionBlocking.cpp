// Chooses tile and block sizes from the shape, the registers and the caches.
#include "passes/cpu/ContractionBlocking.h"

#include "passes/cpu/ContractionKernels.h"

#include <bit>

namespace tj::cpu {
namespace {

/// 6 x 2 sums, 2 loads and a broadcast use 15 of 16 registers; 6 x 4 use 29 of 32.
constexpr int kTileRows = 6;
/// A narrow tile is taller, as far as there are registers for the rows' addresses.
constexpr int kNarrowTileRows = 8;
/// With 2 vectors, 4 rows still keep two multiply-add units busy, so fewer would be no faster.
constexpr int kShortTileRows = 4;
/// Bands are made lower until there are about this many tasks, or they fall to `kLeastBandRows`.
constexpr double kEnoughTasks = 32;
constexpr std::int64_t kLeastBandRows = 48;

std::int64_t roundUp(std::int64_t value, std::int64_t unit) { return llvm::divideCeilSigned(value, unit) * unit; }

/// Whole units, at least one: up to `limit`, and no more than the extent is known to need.
std::int64_t atMost(std::int64_t limit, const Extent &extent, std::int64_t unit) {
  limit = std::max(limit / unit, std::int64_t{1}) * unit;
  return extent.size.isConstant() ? std::clamp(roundUp(extent.size.constant(), unit), unit, limit) : limit;
}

void chooseTile(const Contraction &product, const Target &target, Blocking &blocking) {
  int fullVectors = target.vectorRegisters / 8;
  // A symbolic size may outgrow its typical value, so only a constant narrows the tile.
  auto neededVectors = static_cast<unsigned>(atMost(1024, product.n, blocking.lanes) / blocking.lanes);
  int widest = static_cast<int>(std::bit_ceil(neededVectors));
  blocking.tileRows = widest < fullVectors ? kNarrowTileRows : kTileRows;
  blocking.shortTileRows = kShortTileRows;
  if (product.m.size.isConstant()) {
    std::int64_t m = product.m.size.constant();
    blocking.tileRows = static_cast<int>(llvm::divideCeilSigned(m, llvm::divideCeilSigned(m, blocking.tileRows)));
    blocking.shortTileRows = static_cast<int>(m % blocking.tileRows);
  }
  // A low tile is wider, so that it still has 8 independent sums.
  blocking.tileVectors = std::min(widest, std::max(fullVectors, 8 / blocking.tileRows));

  // Padding is wasted work: 80 columns take 128 in tiles of 64, and 96 in tiles of 32.
  auto padded = [&](int vectors) { return roundUp(product.n.size.constant(), std::int64_t{vectors} * blocking.lanes); };
  while (product.n.size.isConstant() && blocking.tileVectors > 2 &&
         padded(blocking.tileVectors) * 7 > padded(blocking.tileVectors / 2) * 8)
    blocking.tileVectors /= 2;
}

/// True if a matrix with contiguous rows or columns is known to span little enough to stay in L1.
bool isCompact(const Size &lines, const Size &stride, DType dtype, const Target &target) {
  Size span = lines * stride;
  return span.isConstant() && std::abs(span.constant()) <= target.l1Bytes / 2 / byteWidth(dtype);
}

} // namespace

Blocking chooseBlocking(const Contraction &product, const Target &target) {
  DType stored = product.a.first.dtype, dtype = accumulatorOf(stored);
  std::int64_t bytes = byteWidth(dtype);
  Blocking blocking{};
  blocking.lanes = target.lanes(dtype);
  chooseTile(product, target, blocking);
  std::int64_t tileColumns = blocking.tileColumns();

  blocking.packsA = stored != dtype || (product.a.columnStride != 1 && product.m.size != 1 &&
                                        !isCompact(product.k.size, product.a.columnStride, dtype, target));
  // The depth decides the order of the sums, so it must not depend on the machine's caches.
  blocking.depth = atMost(384, product.k, 1);
  std::int64_t blockBytes = target.l2Bytes * 6 / 16;
  blocking.blockColumns =
      atMost(std::min(blockBytes / (blocking.depth * bytes), std::int64_t{512}), product.n, tileColumns);
  blocking.runColumns = atMost(blocking.packsA ? 512 : 0, product.n, blocking.blockColumns);

  double tasksPerBand = std::ceil(static_cast<double>(product.n.estimate()) / static_cast<double>(tileColumns));
  for (const Extent &axis : product.batch)
    tasksPerBand *= static_cast<double>(axis.estimate());
  double bandsWanted = std::ceil(kEnoughTasks / std::max(tasksPerBand, 1.0));
  auto evenShare =
      static_cast<std::int64_t>(static_cast<double>(product.m.estimate()) / bandsWanted) + blocking.tileRows;
  std::int64_t bandRows = std::min(std::max(evenShare, kLeastBandRows), std::int64_t{528});
  blocking.bandRows = atMost(bandsWanted > 1 ? bandRows : 528, product.m, blocking.tileRows);

  if (!product.isBPacked && stored == dtype && product.b.columnStride == 1) {
    blocking.isBCompact = isCompact(product.k.size, product.b.rowStride, dtype, target);
    blocking.streamingRows = blocking.isBCompact ? 0 : 2 * kTileRows;
    blocking.streamingDepth = std::min(blocking.depth, std::int64_t{16});
    blocking.streamingRunColumns = atMost(2048, product.n, blocking.blockColumns);
  }
  return blocking;
}

} // namespace tj::cpu
