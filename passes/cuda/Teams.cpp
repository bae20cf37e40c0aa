#include "passes/cuda/Teams.h"

namespace tj::cuda {

using emit::Val;

int teamSizeFor(const loops::KernelShape &shape, int index) {
  const KernelBody &body = shape.body();
  if (body.grid().contains(index))
    return 1;
  // A block's barriers pay for a long row, or where a warp for each row would leave most of the device idle.
  constexpr double kLongRow = 1024, kRowsThatFillTheDevice = 2048, kElementsPerThread = 4;
  const double length = shape.extent(index);
  const bool scans = !body.block().getOps<plan::ScanOp>().empty();
  if (!scans && length > (shape.count(body.grid()) < kRowsThatFillTheDevice ? kBlockThreads : kLongRow))
    return kBlockThreads;
  double wanted = std::clamp<double>(scans ? length : length / kElementsPerThread, 2, kWarpThreads);
  return static_cast<int>(llvm::bit_ceil(static_cast<unsigned>(wanted)));
}

/// Every thread takes the first one's result, as a maximum of 0.0 and -0.0 depends on the order of its operands.
static Val combineInWarp(Val value, int threads, emit::Combiner combiner) {
  for (int distance = threads / 2; distance > 0; distance /= 2)
    value = combiner(value, shuffleXor(value, distance, threads));
  return shuffleFrom(value, value.builder().index(0), threads);
}

Val ThreadTeam::combine(const Val &value, emit::Combiner combiner) const {
  Val ofWarp = combineInWarp(value, std::min(threads, kWarpThreads), combiner);
  if (threads <= kWarpThreads)
    return ofWarp;
  const int warps = threads / kWarpThreads;
  emit::Ptr partials = sharedArray(b, value.dtype(), warps);
  b.ifThen((rank() & (kWarpThreads - 1)) == 0, [&] { store(ofWarp, partials + rank() / kWarpThreads); });
  barrier(b);
  partials.isAligned = true;
  Val all = load(partials, {1, warps});
  barrier(b); // The block's next row writes there again.
  return reduceParts(all, combiner);
}

Val ThreadTeam::valueOf(const Val &value, const Val &rank) const {
  assert(threads <= kWarpThreads);
  return shuffleFrom(value, rank, threads);
}

} // namespace tj::cuda
