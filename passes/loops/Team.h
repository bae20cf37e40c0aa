// Threads that work on one point of a kernel's grid together.
#pragma once

#include "passes/emit/Val.h"

namespace tj::loops {

/// All of them must reach the code that these emit. The values are scalars.
class Team {
public:
  virtual ~Team() = default;

  virtual int size() const = 0;
  /// This thread's I64 number in the team.
  virtual emit::Val rank() const = 0;
  /// False for a team that has no point of its own, and repeats another's only to reach the block's barriers.
  virtual emit::Val mayStore() const = 0;
  /// The values of all threads, combined in a fixed order.
  virtual emit::Val combine(const emit::Val &value, emit::Combiner combiner) const = 0;
  /// The value that the thread with this rank has.
  virtual emit::Val valueOf(const emit::Val &value, const emit::Val &rank) const = 0;
};

} // namespace tj::loops
