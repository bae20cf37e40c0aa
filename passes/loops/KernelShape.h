// Estimates for a `plan.kernel`, and how its grid becomes tasks. The schedule and the emitter must agree on these.
#pragma once

#include "passes/Target.h"
#include "passes/plan/KernelBody.h"

namespace tj::loops {

class KernelShape {
public:
  KernelShape(plan::KernelOp kernel, const Target &target);

  const KernelBody &body() const { return analysis; }
  double estimate(const Size &size) const { return estimates.of(size); }
  double extent(int index) const { return estimate(upperBoundOf(analysis.extents()[index])); }
  double count(const IndexSet &indices) const;

  /// The elements in one register when `index` is vectorized: those of the widest value that varies with it.
  int lanesOf(int index) const { return laneCounts[index]; }
  /// True if `indices` span few elements and the rest of the grid many rows. Each task can then run all of them, and a
  /// run of tasks can share what is staged over them. `outer` indices keep their values through such a run.
  bool isWorthSharing(const IndexSet &indices, const IndexSet &outer = {}) const;

private:
  int chooseLanes(int index, const Target &target) const;

  KernelBody analysis;
  std::vector<int> laneCounts;
  ir::SizeEstimates estimates;
};

} // namespace tj::loops
