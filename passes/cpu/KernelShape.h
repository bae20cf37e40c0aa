// Estimates for a `plan.kernel`, and how its grid becomes tasks. The schedule and the emitter must agree on these.
#pragma once

#include "passes/Target.h"
#include "passes/plan/KernelBody.h"

namespace tj::cpu {

class KernelShape {
public:
  KernelShape(plan::KernelOp kernel, const Target &target);

  const KernelBody &body() const { return analysis; }
  double estimate(const Size &size) const { return estimates.of(size); }
  double extent(int index) const { return estimate(upperBoundOf(analysis.extents()[index])); }
  double count(const IndexSet &indices) const;

  /// The elements in one register when `index` is vectorized: those of the widest value that varies with it.
  int lanesOf(int index) const { return laneCounts[index]; }
  /// True if each task runs all of the grid's vector index, so that a run of tasks can share what is staged over it.
  bool keepsWhole(int index) const;

private:
  int chooseLanes(int index, const Target &target) const;

  KernelBody analysis;
  std::vector<int> laneCounts;
  ir::SizeEstimates estimates;
};

} // namespace tj::cpu
