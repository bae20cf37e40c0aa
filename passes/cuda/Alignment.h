// Whether a thread can take several consecutive elements with one load or store.
#pragma once

#include "passes/loops/ValueEmitter.h"

namespace tj::cuda {

class Alignment {
public:
  Alignment(const KernelBody &body, int index, int longest);

  /// The elements of the index that a thread takes at once: 1 if there are no runs, or they can never be aligned.
  int runLength() const { return length; }
  /// True in a launch whose buffers and sizes make every run whole and aligned.
  emit::Val test(emit::Builder &b, loops::ValueEmitter &values) const;

private:
  void requireMultiple(const Size &size);

  int length = 1;
  llvm::SmallVector<std::pair<int, DType>> buffers;
  /// Sizes, the same for all threads, that must be multiples of `length`.
  std::vector<Size> multiples;
};

} // namespace tj::cuda
