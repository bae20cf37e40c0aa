#include "passes/cuda/Teams.h"

namespace tj::cuda {

using emit::Val;

/// Every thread takes the first one's result, as a maximum of 0.0 and -0.0 depends on the order of its operands.
Val ThreadTeam::combine(const Val &value, emit::Combiner combiner) const {
  const int columns = sharing.columns, inWarp = std::min(sharing.team * columns, kWarpThreads);
  Val ofWarp = value;
  for (int distance = inWarp / 2; distance >= columns; distance /= 2)
    ofWarp = combiner(ofWarp, shuffleXor(ofWarp, distance, inWarp));
  if (!sharing.isBlockWide())
    return shuffleFrom(ofWarp, b.index(0), inWarp);

  const int group = std::max(columns, kWarpThreads), groups = sharing.blockThreads() / group;
  const Val thread = threadIndex(b);
  emit::Ptr partials = sharedArray(b, value.dtype(), std::int64_t{groups} * columns) + (thread & (columns - 1));
  b.ifThen((thread & (group - 1)) < columns, [&] { store(ofWarp, partials + thread / group * columns); });
  barrier(b);
  partials.isAligned = columns == 1;
  Val all = loadStrided(partials, columns, {1, groups});
  barrier(b); // The block's next row writes there again.
  return reduceParts(all, combiner);
}

Val ThreadTeam::valueOf(const Val &value, const Val &rank) const {
  assert(!sharing.isBlockWide());
  return shuffleFrom(value, rank, sharing.team);
}

} // namespace tj::cuda
