// The transforms of Winograd's convolution, on runs of 16 channels.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::cpu {

/// Along one axis of a square: from the taps to the points, and from the points to the results.
emit::Vals transformInputs(llvm::ArrayRef<emit::Val> taps, llvm::ArrayRef<double> pairs);
emit::Vals transformResults(llvm::ArrayRef<emit::Val> points, llvm::ArrayRef<double> pairs);
/// The adjoint of `transformResults`.
emit::Vals transformGradients(llvm::ArrayRef<emit::Val> results, llvm::ArrayRef<double> pairs);

/// A transform along both axes, from a square with a side of `from` to one of `to`.
struct SquareTransform {
  int from, to;
  llvm::function_ref<emit::Vals(llvm::ArrayRef<emit::Val>)> alongAxis;
  /// A multiple of 16.
  std::int64_t channels;
  /// Has room for `from * to * (channels + 16)` elements.
  emit::Ptr halfway;

  /// `read` takes a row, a column and a channel. Element `(y, x)` goes to `first + (y * to + x) * pitch`.
  void emit(llvm::function_ref<emit::Val(const emit::Val &, int, const emit::Val &)> read, const emit::Ptr &first,
            std::int64_t pitch) const;
};

} // namespace tj::cpu
