// What a GPU's thread can ask about itself, and how it talks to the others of its block. Blocks and grids are 1-d.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::cuda {

constexpr int kWarpThreads = 32, kBlockThreads = 256;
/// The most that a thread loads or stores at once.
constexpr int kAccessBytes = 16;
constexpr unsigned kSharedSpace = 3;

/// `name` follows "llvm.nvvm.".
mlir::Value callIntrinsic(emit::Builder &b, const llvm::Twine &name, mlir::Type result, mlir::ValueRange operands);
/// A limit that the assembler picks registers by. `name` follows "nvvm.".
void tellAssembler(emit::Builder &b, const llvm::Twine &name, std::int64_t value);

/// The caller's word that a run which starts there is aligned to its size, or to `kAccessBytes`.
inline emit::Ptr aligned(emit::Ptr address) {
  address.isAligned = true;
  return address;
}

// All I64.
emit::Val threadIndex(emit::Builder &b);
emit::Val blockIndex(emit::Builder &b);
emit::Val blockCount(emit::Builder &b);

/// Waits for all threads of the block, whose writes are then seen.
void barrier(emit::Builder &b);
/// New, uninitialized memory of the block, aligned to 16 bytes.
emit::Ptr sharedArray(emit::Builder &b, DType dtype, std::int64_t count);

// A shuffle moves scalars within each group of `threads` neighbours, a power of two. All of a group must reach it.

/// The value of the thread whose number differs from this one's in the bits of `distance`.
emit::Val shuffleXor(const emit::Val &value, int distance, int threads = kWarpThreads);
/// The value of the thread with the I64 `rank` in the group.
emit::Val shuffleFrom(const emit::Val &value, const emit::Val &rank, int threads = kWarpThreads);

} // namespace tj::cuda
