#include "passes/cuda/SharedTile.h"

#include <numeric>

namespace tj::cuda {

using emit::Ptr;
using emit::Val;
using emit::Vals;

SharedTile::SharedTile(OperandMatrix operand, int outer, int depth, bool linesRunAlongDepth)
    : matrix(std::move(operand)), outerSize(outer), depthSize(depth), linesRunAlongDepth(linesRunAlongDepth),
      word(byteWidth(matrix.first.dtype) < 4 ? DType::U32 : matrix.first.dtype) {
  assert(outer * depth % (runLength() * kBlockThreads) == 0);
}

int SharedTile::runLength() const { return kAccessBytes / byteWidth(matrix.first.dtype); }

/// The padding puts neighbouring lines in different banks.
int SharedTile::lineLength() const { return (linesRunAlongDepth ? depthSize : outerSize) + runLength(); }

std::int64_t SharedTile::bytes() const {
  return std::int64_t{linesRunAlongDepth ? outerSize : depthSize} * lineLength() * byteWidth(matrix.first.dtype);
}

Ptr SharedTile::at(const emit::Operand &outer, const emit::Operand &depth) const {
  const Val line = (linesRunAlongDepth ? outer : depth).resolve(*memory.builder, DType::I64);
  return aligned(memory + (line * lineLength() + (linesRunAlongDepth ? depth : outer)));
}

SharedTile::Place SharedTile::placeOf(int run) const {
  const int runsInLine = (matrix.runsAlongDepth ? depthSize : outerSize) / runLength();
  const Val thread = threadIndex(*matrix.first.builder);
  const Val line = thread / runsInLine + run * (kBlockThreads / runsInLine), start = thread % runsInLine * runLength();
  return matrix.runsAlongDepth ? Place{line, start} : Place{start, line};
}

Val SharedTile::loadWindows(const Place &place, const Val &count) const {
  emit::Builder &b = *matrix.first.builder;
  const std::int64_t run = matrix.windows->run;
  // The most elements that never reach from one tap into the next.
  const emit::Width together{1, static_cast<int>(std::gcd(run, runLength()))};
  Vals parts;
  for (int i = 0; i < runLength(); i += together.parts) {
    const Val k = place.depth + i;
    parts.push_back(b.ifElse(
        count > i,
        [&] { return Vals{matrix.windows->load({matrix.batch, place.outer, k / run, k % run, together, {}})}; },
        [&] { return Vals{b.constant(matrix.first.dtype, 0, together)}; })[0]);
  }
  return join(parts);
}

Val SharedTile::fetchRun(const Place &place) const {
  emit::Builder &b = *matrix.first.builder;
  const bool deep = matrix.runsAlongDepth;
  const Ptr start = matrix.first + (place.outer * matrix.outerStride + place.depth * matrix.depthStride);
  const Val outerLeft = matrix.outerExtent - place.outer, depthLeft = matrix.depthExtent - place.depth;
  const Val count = select((deep ? outerLeft : depthLeft) > 0, deep ? depthLeft : outerLeft, 0);
  const Val &step = deep ? matrix.depthStride : matrix.outerStride;
  const emit::Width words{1, kAccessBytes / byteWidth(word)};
  auto oneByOne = [&] {
    const Val elements = matrix.windows ? loadWindows(place, count) : loadStrided(start, step, {1, runLength()}, count);
    if (word == elements.dtype())
      return Vals{elements};
    const int inWord = runLength() / words.parts;
    const Val fields = cast(bitcast(elements, inWord == 2 ? DType::U16 : DType::U8), word);
    Vals packed;
    for (int i = 0; i < runLength(); ++i) {
      if (i % inWord == 0)
        packed.push_back(fields.part(i));
      else
        packed.back() = packed.back() | fields.part(i) << (i % inWord * 32 / inWord);
    }
    return Vals{join(packed)};
  };
  if (matrix.windows)
    return oneByOne()[0];
  const Val isWhole = (step == 1) & (count >= runLength()) & ((start.number() & (kAccessBytes - 1)) == 0);
  return b.ifElse(isWhole, [&] { return Vals{load(aligned(start.as(word)), words)}; }, oneByOne)[0];
}

Val SharedTile::fetch(const Val &firstOuter, const Val &firstDepth) const {
  Vals runs;
  for (int run = 0; run < outerSize * depthSize / (runLength() * kBlockThreads); ++run) {
    const Place place = placeOf(run);
    runs.push_back(fetchRun({firstOuter + place.outer, firstDepth + place.depth}));
  }
  return join(runs);
}

void SharedTile::keep(const Val &share) const {
  const int words = kAccessBytes / byteWidth(word);
  for (int run = 0; run < share.numParts() / words; ++run) {
    const Val part(share.builder(), word, share.parts().slice(std::size_t{1} * run * words, words));
    const Place place = placeOf(run);
    const Ptr start = at(place.outer, place.depth);
    if (linesRunAlongDepth == matrix.runsAlongDepth)
      store(part, aligned(start.as(word)));
    else
      storeStrided(part, start, lineLength());
  }
}

} // namespace tj::cuda
