// A loop or a branch while it is recorded.
#pragma once

#include "frontend/core/Recorder.h"

namespace tj::frontend {

/// Keeps values from leaving a loop or an arm, and notes which arrays from outside it writes. One that is destroyed
/// before its `end` leaves nothing in the graph.
class Region {
public:
  /// Adds a `WhileBegin` or an `IfBegin`, as part of an op.
  Region(Recorder &recorder, Op op, std::vector<ValueId> operands, Attrs attrs = {});
  Region(const Region &) = delete;
  Region &operator=(const Region &) = delete;
  ~Region();

  /// Of a counted loop: the number of the current round.
  std::optional<Size> round() const;
  /// True if the size has no meaning outside.
  bool isLocal(const Size &size) const;
  bool isOutside(const Cell &cell) const { return cell.recording != recorder.number || cell.regionsBefore < mark; }
  /// The cells from outside that it has written, in order.
  std::vector<Ref<Cell>> written() const;
  /// Its results are on a GPU if any value in it is.
  void placeResults(std::span<const ValueId> results) const;
  void beforeWriting(Cell &cell);

  ValueId carry(std::vector<ValueId> initial, Attrs declared);
  void beginSecondArm(std::vector<ValueId> firstResults);
  /// The cells from outside get their old values back.
  void end(std::vector<ValueId> results);

private:
  struct Saved {
    Ref<Cell> cell;
    /// Nothing if its value was in memory.
    std::optional<ValueId> value;
  };

  void leaveBlock();

  Recorder &recorder;
  Trace &trace;
  ValueId begin;
  std::uint32_t mark;
  std::size_t symbolsBefore;
  std::unordered_map<ValueId, Size> outerSizes;
  std::vector<Saved> saved;
  /// Values that the graph takes for the operands of the last node: the carried ones, or the first arm's.
  std::vector<ValueId> fallback;
  bool isOpen = true;
};

} // namespace tj::frontend
