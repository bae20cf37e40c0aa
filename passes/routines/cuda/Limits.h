// The sizes that the GPU's routines and the kernels that call them agree on.
#pragma once

namespace tj::routines::cuda {

constexpr int kThreads = 256;
/// The items that are sorted at once, in shared memory. A longer row is merged in scratch memory.
constexpr int kTile = 2048;
/// Up to this many are found in a row of any length without scratch memory.
constexpr int kMaxSieved = kTile / 4;

} // namespace tj::routines::cuda
