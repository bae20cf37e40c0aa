#include "passes/emit/Pairs.h"

#include "passes/emit/Builder.h"

namespace tj::emit {

static Count doubled(const Count &count) { return count ? Count(*count * 2) : count; }

Val pairOf(const Val &real, const Val &imaginary) {
  Width width = commonWidth({real, imaginary});
  return join({broadcast(real, width), broadcast(imaginary, width)});
}

Val halfOf(const Val &pair, int half) {
  std::size_t parts = pair.numParts() / 2;
  return {pair.builder(), pair.dtype(), pair.parts().slice(half * parts, parts)};
}

Val loadPairs(const Ptr &from, Width width, const Count &count) {
  Val mixed = load(from, {width.lanes, 2 * width.parts}, doubled(count));
  Vals parts;
  for (int half : {0, 1}) {
    llvm::SmallVector<std::int64_t> picks;
    for (int lane = 0; lane < width.lanes; ++lane)
      picks.push_back(2 * lane + half);
    for (int part = 0; part < width.parts; ++part)
      parts.push_back(pickLanes(mixed.part(2 * part), mixed.part(2 * part + 1), picks));
  }
  return join(parts);
}

void storePairs(const Val &pair, const Ptr &to, Width width, const Count &count) {
  Val real = broadcast(halfOf(pair, 0), width), imaginary = broadcast(halfOf(pair, 1), width);
  Vals mixed;
  for (int part = 0; part < width.parts; ++part) {
    for (int first : {0, width.lanes / 2}) {
      llvm::SmallVector<std::int64_t> picks;
      for (int lane = first; lane < first + width.lanes / 2; ++lane)
        picks.append({lane, width.lanes + lane});
      mixed.push_back(pickLanes(real.part(part), imaginary.part(part), picks));
    }
  }
  store(join(mixed), to, doubled(count));
}

} // namespace tj::emit
