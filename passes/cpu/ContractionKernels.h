// The ways to emit a contraction, and what they share.
#pragma once

#include "passes/cpu/Contraction.h"

namespace tj::cpu {

/// A contraction with its sizes as values.
struct ContractionValues {
  struct Side {
    emit::Ptr first;
    emit::Vals batchStrides;
    emit::Val rowStride, columnStride;

    emit::Ptr matrixAt(llvm::ArrayRef<emit::Val> batchIndices) const;
  };

  emit::Vals batch;
  emit::Val m, n, k;
  Side a, b;

  /// Splits the place of a matrix in the batch into an index for each axis.
  emit::Vals batchIndices(emit::Val place) const;
};

Size batchCount(const Contraction &product);

/// Outer products in a tile of registers, blocked for the caches: vectors run along the columns. Takes any contraction.
ContractionLaunch emitTiledContraction(emit::Builder &b, const Contraction &product, const ContractionValues &in,
                                       Epilogue epilogue);

/// For windows with a `winogradSide`.
ContractionLaunch emitWinogradContraction(emit::Builder &b, const Contraction &product, const ContractionValues &in,
                                          SizeEmitter emitSize, Epilogue epilogue);

/// The most rows that `emitDotContraction` takes.
constexpr int kMaxDotRows = 4;
/// Dot products: vectors run along k. For a few rows, a constant number, by a `b` that is contiguous along k.
ContractionLaunch emitDotContraction(emit::Builder &b, const Contraction &product, const ContractionValues &in,
                                     Epilogue epilogue);

} // namespace tj::cpu
