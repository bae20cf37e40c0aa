// A span of a thread's ops that can be differentiated.
#pragma once

#include "frontend/core/Recorder.h"

namespace tj::frontend {

/// Outside a trace it starts a recorder of its own, so ops are computed when they are read or the last recording ends.
class GradientRecording {
public:
  GradientRecording();
  GradientRecording(const GradientRecording &) = delete;
  GradientRecording &operator=(const GradientRecording &) = delete;
  ~GradientRecording();

  /// Makes the cell's present value a leaf, for the ops from now on.
  void attach(Cell &cell);
  /// For each leaf: the sum over `results` of their derivatives by it, weighted by `weights` of their types; or null if
  /// none depends on it. A value that the host has read is an error if a leaf with no gradient affects it, or with
  /// `refusesReads` if any does.
  Cells differentiate(const Cells &results, const Cells &weights, bool refusesReads);
  void end();

private:
  bool isOpen() const { return tape && recorder->tape == tape; }
  void requireSameScope() const;
  void refuseReadsOf(std::span<const TapeValue> affecting) const;

  Ref<Recorder> recorder;
  std::shared_ptr<Tape> tape;
  TapeValue start{};
  /// The loops and branches that it is inside.
  std::vector<Region *> regions;
  std::vector<TapeValue> leaves;
};

/// Gives the results a rule for their gradient, if any is being recorded.
Cells withOwnRule(Recorder &recorder, const Cells &inputs, const Cells &results, OwnRule rule);

} // namespace tj::frontend
