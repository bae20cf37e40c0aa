// The running value of one scan.
#pragma once

#include "passes/loops/Team.h"
#include "passes/loops/ValueEmitter.h"

namespace tj::loops {

/// Its state is a few `Val`s that the loops carry. A long float sum carries what its rounding has lost, too. Whatever
/// the width, sums of values that are not negative never fall, and adding 0 changes nothing.
class Scanner {
public:
  /// With `acrossLanes`, the lanes run over a scanned index. A `team`'s threads are then the lanes.
  Scanner(emit::Builder &b, plan::ScanOp op, emit::Width width, bool acrossLanes, bool isLong, const Team *team);

  plan::ScanOp op() const { return scan; }
  /// Appends the first state, and remembers where it is.
  void start(emit::Vals &state);
  /// Gives the op's value for the current indices.
  emit::Val step(emit::Vals &state, const ValueEmitter &values) const;

private:
  emit::Val combine(const emit::Val &earlier, const emit::Val &later) const;
  emit::Val identity() const;
  emit::Val scanLanes(const emit::Val &elements) const;
  emit::Val lastOf(const emit::Val &elements) const;

  emit::Builder &b;
  mutable plan::ScanOp scan;
  Op combiner;
  emit::Width width;
  bool acrossLanes, compensates;
  const Team *team;
  std::size_t slot = 0;
};

} // namespace tj::loops
