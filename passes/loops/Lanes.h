// The elements of one index that the current code handles at once, and how they reach memory.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::loops {

/// They begin at the index's value.
struct Lanes {
  int index;
  emit::Width width;
  emit::Count count;
  /// If not 0, they come in runs of `run` whose starts are `spacing` apart, as other threads take those between.
  /// `count` is then a whole number of runs, and a run that is consecutive in memory is aligned to its size.
  int run = 0, spacing = 0;

  /// Of each from the first.
  emit::Val offsets(emit::Builder &b, DType dtype) const;
  /// Where `mask` is given and false, nothing is read and the value is 0.
  emit::Val load(const emit::Ptr &first, const emit::Val &stride, const emit::Val &mask = {}) const;
  void store(const emit::Val &value, const emit::Ptr &first, const emit::Val &stride) const;
};

} // namespace tj::loops
