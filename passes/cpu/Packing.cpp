// Packs panels by copying vectors or by transposing them, whichever the block's strides allow.
#include "passes/cpu/Packing.h"

#include "passes/emit/Transpose.h"

namespace tj::cpu {

using namespace emit;

namespace {

/// Shuffles are cheapest within 16 bytes.
constexpr int kShuffleBytes = 16;
/// Transposing 64 bytes would take more addresses than there are registers.
constexpr int kMaxTransposedBytes = 32;
/// This many rows of the source are copied side by side, so that both it and the panels are walked in runs.
constexpr int kRowsPerSweep = 8;

void packByCopying(const MatrixBlock &from, const Panels &to) {
  Builder &b = *to.first.builder;
  int lanes = std::min(to.pitch, b.target().lanes(to.first.dtype));
  b.forLoop(0, from.depth, kRowsPerSweep, [&](const Val &firstK) {
    b.forLoop(0, ceilDiv(from.count, to.width), 1, [&](const Val &panel) {
      Val remaining = from.count - panel * to.width;
      auto copy = [&](const Val &offset, Width width, const Count &count) {
        Ptr source = from.first + (panel * to.width + offset) * from.stride;
        Ptr destination = to.first + (panel * to.panelStride + offset);
        b.forLoop(firstK, min(firstK + kRowsPerSweep, from.depth), 1, [&](const Val &k) {
          Ptr row = source + k * from.depthStride;
          store(cast(loadStrided(row, from.stride, width, count), to.first.dtype), destination + k * to.pitch);
        });
      };
      b.ifThen(
          remaining >= to.pitch, [&] { copy(b.index(0), {lanes, to.pitch / lanes}, {}); },
          [&] {
            b.forLoop(0, to.pitch, lanes, [&](const Val &offset) { copy(offset, {lanes}, remaining - offset); });
          });
    });
  });
}

void packByTransposing(const MatrixBlock &from, const Panels &to) {
  Builder &b = *to.first.builder;
  DType dtype = to.first.dtype;
  int side = kShuffleBytes / byteWidth(dtype);
  int lanes = std::min(to.pitch, std::min(b.target().vectorBytes, kMaxTransposedBytes) / byteWidth(dtype));
  int groups = to.pitch / lanes;
  Val whole = from.depth & -side;
  b.forLoop(0, ceilDiv(from.count, to.width) * groups, 1, [&](const Val &group) {
    Val panel = group >> llvm::Log2_32(groups), offset = (group & (groups - 1)) * lanes;
    Ptr destination = to.first + (panel * to.panelStride + offset);
    auto sourceOf = [&](const Operand &lane) {
      return from.first + min(panel * to.width + offset + lane, from.count - 1) * from.stride;
    };
    llvm::SmallVector<Ptr> sources;
    for (int lane = 0; lane < lanes; ++lane)
      sources.push_back(sourceOf(lane));

    b.forLoop(0, whole, side, [&](const Val &k) {
      auto read = [&](int lane) { return cast(load(sources[lane] + k, {side}), dtype); };
      Vals vectors;
      for (int i = 0; i < side; ++i) {
        Val low = read(i);
        vectors.push_back(lanes == side ? low : concatenate({low, read(i + side)}));
      }
      vectors = transposeSquares(vectors);
      for (int i = 0; i < side; ++i)
        store(vectors[i], destination + k * to.pitch + i * to.pitch);
    });
    b.forLoop(whole, from.depth, 1, [&](const Val &k) {
      b.forLoop(0, lanes, 1, [&](const Val &lane) {
        store(cast(load(sourceOf(lane) + k), dtype), destination + (k * to.pitch + lane));
      });
    });
  });
}

} // namespace

void emitPacking(const MatrixBlock &from, const Panels &to) {
  bool fitsShuffles = to.pitch * byteWidth(to.first.dtype) >= kShuffleBytes;
  if (from.depthStride.constantInt() == 1 && from.stride.constantInt() != 1 && fitsShuffles)
    packByTransposing(from, to);
  else
    packByCopying(from, to);
}

} // namespace tj::cpu
