// The threads that share a row: a part of a warp, a warp, a block, or every so many threads of a block.
#pragma once

#include "passes/cuda/Sharing.h"
#include "passes/loops/Team.h"

namespace tj::cuda {

class ThreadTeam final : public loops::Team {
public:
  ThreadTeam(emit::Builder &b, const Sharing &sharing)
      : b(b), sharing(sharing), hasOwnPoint(b.constant(DType::Bool, 1)) {}

  int size() const override { return sharing.team; }
  emit::Val rank() const override { return threadIndex(b) / sharing.columns & (sharing.team - 1); }
  emit::Val mayStore() const override { return hasOwnPoint; }
  void setMayStore(const emit::Val &condition) { hasOwnPoint = condition; }
  emit::Val combine(const emit::Val &value, emit::Combiner combiner) const override;
  /// Only within a warp.
  emit::Val valueOf(const emit::Val &value, const emit::Val &rank) const override;

private:
  emit::Builder &b;
  const Sharing &sharing;
  emit::Val hasOwnPoint;
};

} // namespace tj::cuda
