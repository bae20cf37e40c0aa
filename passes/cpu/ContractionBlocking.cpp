// Chooses tile and block sizes from the shape, the registers and the caches.
#include "passes/cpu/ContractionBlocking.h"

#include "passes/cpu/ContractionKernels.h"

#include <bit>
#include <cmath>

namespace tj::cpu {
namespace {

/// 6 x 2 sums, 2 loads and a broadcast use 15 of 16 registers; 6 x 4 use 29 of 32.
constexpr int kTileRows = 6;
/// A narrow tile is taller, as far as there are registers for the rows' addresses.
constexpr int kNarrowTileRows = 8;
/// With 2 vectors, 4 rows still keep two multiply-add units busy, so fewer would be no faster.
constexpr int kShortTileRows = 4;
/// Multiply-adds in one trip of the tile's loop. On Zen 3, 48 run a tenth faster than 12.
constexpr int kUnrolledProducts = 48;
/// Speed is flat from 256 to 512. The depth decides the order of the sums, so it does not depend on the caches.
constexpr std::int64_t kDepth = 384;
constexpr std::int64_t kStripRowBytes = 3072;
constexpr std::int64_t kRowsThatRepayWidening = 48;
/// A live `b` is packed once for each band, and `a` once for each run: about 3% of the time each, at these sizes.
constexpr std::int64_t kBandRows = 528, kRunColumns = 512;
/// The smallest L1 in use. It too bears on the order of the sums.
constexpr std::int64_t kCompactBytes = 32768;
/// Up to here, reading `b` in place beats packing it in deep blocks.
constexpr int kStreamingRows = 3 * kTileRows;
/// Up to here shallow blocks beat both, by a quarter if `b` misses the caches. Only a constant height can use them.
constexpr std::int64_t kShallowRows = 12 * kTileRows, kShallowDepth = 64;
/// AVX-512 outruns L2, so there a shallow block is small enough for L1. On Skylake that gains a fifth.
constexpr std::int64_t kDepthInL1 = 32, kBlockBytesInL1 = 16384;
/// So is one tile's width of weights, for two or three strips. On Zen 5 that gains up to a fifth.
constexpr std::int64_t kPackedDepthInL1 = 96;
constexpr std::int64_t kStreamingRunColumns = 2048;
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
  const int registersPerSum = blocking.terms == Terms::Bytes ? 2 : 1;
  int fullVectors = target.vectorRegisters / 8 / registersPerSum;
  // A symbolic size may outgrow its typical value, so only a constant narrows the tile.
  auto neededVectors = static_cast<unsigned>(atMost(1024, product.n, blocking.lanes) / blocking.lanes);
  int widest = static_cast<int>(std::bit_ceil(neededVectors));
  blocking.tileRows = widest < fullVectors ? kNarrowTileRows : kTileRows;
  // Those take two more registers, for a product and for the ones that add its pairs.
  if (blocking.terms == Terms::SmallBytes && target.vectorRegisters <= 16 && widest >= fullVectors)
    blocking.tileRows = kTileRows - 1;
  blocking.shortTileRows = kShortTileRows;
  if (product.m.size.isConstant()) {
    std::int64_t m = product.m.size.constant();
    blocking.tileRows = static_cast<int>(llvm::divideCeilSigned(m, llvm::divideCeilSigned(m, blocking.tileRows)));
    blocking.shortTileRows = static_cast<int>(m % blocking.tileRows);
  }
  // A low tile is wider, so that it still has 8 independent sums.
  blocking.tileVectors = std::min(widest, std::max(fullVectors, 8 / registersPerSum / blocking.tileRows));

  // A tile of their own for the last columns takes time to compile, so it must save 3% of the work.
  if (product.n.size.isConstant()) {
    std::int64_t vectors = llvm::divideCeilSigned(product.n.size.constant(), blocking.lanes);
    auto last = static_cast<int>(vectors % blocking.tileVectors);
    blocking.narrowTileVectors = (blocking.tileVectors - last) * 32 > vectors ? last : 0;
  }
}

/// True if a matrix with contiguous rows or columns is known to span little enough to stay in L1.
bool isCompact(const Size &lines, const Size &stride, DType dtype) {
  Size span = lines * stride;
  return span.isConstant() && std::abs(span.constant()) <= kCompactBytes / byteWidth(dtype);
}

std::int64_t chooseBandRows(const Contraction &product, const Blocking &blocking) {
  auto tasksPerBand = static_cast<double>(llvm::divideCeilSigned(product.n.estimate(), blocking.tileColumns()));
  for (const Extent &axis : product.batch)
    tasksPerBand *= static_cast<double>(axis.estimate());
  // Each band packs a live `b` again, which is not worth it if the columns can feed a few threads.
  std::int64_t least = !product.isBPacked && tasksPerBand >= 4 ? kBandRows / 4 : kLeastBandRows;
  auto bands = static_cast<std::int64_t>(std::ceil(kEnoughTasks / std::max(tasksPerBand, 1.0)));
  std::int64_t share = bands == 1 ? kBandRows : product.m.estimate() / bands + blocking.tileRows;
  return atMost(std::clamp(share, least, kBandRows), product.m, blocking.tileRows);
}

/// Rows a page apart or more share a set of L1, which has 8 ways. Nearer rows can be more.
std::int64_t chooseStreamingDepth(const Size &rowStride, std::int64_t elementBytes) {
  constexpr std::int64_t kWays = 8, kPageBytes = 4096;
  std::int64_t pitch = rowStride.isConstant() ? std::abs(rowStride.constant()) * elementBytes : kPageBytes;
  return kWays * (kPageBytes / std::clamp<std::int64_t>(pitch, 1, kPageBytes));
}

void chooseTerms(const Contraction &product, const Target &target, Blocking &blocking) {
  const int interleaved =
      product.isBPacked ? interleavedRows(product.a.first.dtype, product.b.first.dtype, product.k.size) : 1;
  if (interleaved == 4)
    blocking.terms = target.hasByteDots                             ? Terms::ByteDots
                     : target.hasBytePairs && product.hasSmallBytes ? Terms::SmallBytes
                                                                    : Terms::Bytes;
  else if (interleaved == 2)
    blocking.terms = target.hasBfloatDots ? Terms::BfloatDots : Terms::Bfloats;
  else
    blocking.terms = product.hasNibbles ? Terms::Nibbles : Terms::Single;
  blocking.storedTerms = blocking.terms;
  blocking.widensB = product.isBPacked && isFloat(product.sumType()) && product.b.first.dtype != product.sumType() &&
                     blocking.terms != Terms::BfloatDots && product.m.estimate() >= kRowsThatRepayWidening;
  if (blocking.widensB)
    blocking.terms = Terms::Single;
  const bool readsWords =
      blocking.terms == Terms::ByteDots || blocking.terms == Terms::SmallBytes || blocking.terms == Terms::BfloatDots;
  const bool hasWords = product.a.columnStride == 1 && exactDiv(product.k.size, interleaved);
  blocking.copiesStrips = product.windows || blocking.terms == Terms::Bytes || (readsWords && !hasWords);
  blocking.stripType = readsWords                       ? product.a.first.dtype
                       : blocking.terms == Terms::Bytes ? DType::I16
                                                        : product.sumType();
  blocking.packsA = !blocking.copiesStrips && !readsWords;
}

/// Integers do not round, so their blocks are as deep as L1 allows.
std::int64_t depthFor(const Contraction &product, const Blocking &blocking) {
  if (product.sumType() == DType::I32)
    return kStripRowBytes / byteWidth(blocking.stripType);
  return product.groupRows != 0                ? roundUp(kDepth, product.groupRows)
         : blocking.terms == Terms::BfloatDots ? 2 * kDepth
                                               : kDepth;
}

} // namespace

Blocking chooseBlocking(const Contraction &product, const Target &target) {
  DType stored = product.a.first.dtype, dtype = product.sumType();
  Blocking blocking{};
  blocking.lanes = target.lanes(dtype);
  chooseTerms(product, target, blocking);
  chooseTile(product, target, blocking);
  const bool isDoubled = blocking.terms == Terms::Bfloats || blocking.terms == Terms::Nibbles;
  unsigned steps = kUnrolledProducts / (blocking.tileRows * blocking.tileVectors * (isDoubled ? 2 : 1));
  // LLVM regroups the integer sums of unrolled steps, and then spills them.
  blocking.unroll = blocking.terms == Terms::Bytes || blocking.terms == Terms::SmallBytes
                        ? 1
                        : std::min(static_cast<int>(std::bit_floor(steps | 1)), kMaxUnroll);

  const bool isAStrided =
      product.a.columnStride != 1 && product.m.size != 1 && !isCompact(product.k.size, product.a.columnStride, dtype);
  blocking.packsA &= stored != dtype || isAStrided;
  bool hasLiveRows = !product.isBPacked && stored == dtype && product.b.columnStride == 1;
  blocking.isBCompact = hasLiveRows && isCompact(product.k.size, product.b.rowStride, dtype);
  bool isBLarge = hasLiveRows && !blocking.isBCompact && !product.windows;
  std::int64_t m = product.m.size.isConstant() ? product.m.size.constant() : 0;
  blocking.prefetchesLiveB = isBLarge && m > blocking.tileRows && m <= kShallowRows;
  const bool staysInL1 = blocking.prefetchesLiveB && target.vectorBytes == 64;
  const bool keepsWeightsInL1 = product.isBPacked && product.b.first.dtype == DType::F32 && !product.windows &&
                                target.vectorBytes == 64 && m > kTileRows && m <= kStreamingRows;
  blocking.depth = atMost(staysInL1                  ? kDepthInL1
                          : keepsWeightsInL1         ? kPackedDepthInL1
                          : blocking.prefetchesLiveB ? kShallowDepth
                                                     : depthFor(product, blocking),
                          product.k, 1);
  // A block of packed weights shares L2 with the next one.
  std::int64_t blockBytes = staysInL1 ? kBlockBytesInL1 : target.l2Bytes * (product.isBPacked ? 2 : 3) / 8;
  std::int64_t blockElements =
      blockBytes / byteWidth(product.isBPacked && !blocking.widensB ? product.b.first.dtype : dtype);
  blocking.blockColumns =
      atMost(std::min(blockElements / blocking.depth, kRunColumns), product.n, blocking.tileColumns());
  // Nothing prefetches a call's first block, and its last prefetches in vain. So where all of `a` stays in L2 and costs
  // nothing to pass again, blocks are as narrow as can be.
  const double bytesOfA =
      static_cast<double>(product.m.estimate()) * static_cast<double>(product.k.estimate()) * byteWidth(stored);
  if (product.isBPacked && !blocking.copiesStrips && !blocking.packsA &&
      bytesOfA <= static_cast<double>(target.l2Bytes) / 8)
    blocking.blockColumns = blocking.tileColumns();
  blocking.runColumns = atMost(blocking.packsA ? kRunColumns : 0, product.n, blocking.blockColumns);
  blocking.bandRows = chooseBandRows(product, blocking);

  if (isBLarge && !blocking.prefetchesLiveB) {
    blocking.streamingRows = kStreamingRows;
    blocking.streamingDepth = std::min(blocking.depth, chooseStreamingDepth(product.b.rowStride, byteWidth(dtype)));
    blocking.streamingRunColumns = atMost(kStreamingRunColumns, product.n, blocking.blockColumns);
  }
  return blocking;
}

} // namespace tj::cpu
