// Times a traced function against its plain self, on calls with one set of arguments.
#pragma once

#include "frontend/core/Ledger.h"

namespace tj::frontend {

/// The two take turns at the caller's own calls, so nothing runs twice: traced, traced, plain, traced, and plain again
/// if that was close. Noise only ever adds time, so each side is judged by its best.
class Race : public RefCounted {
public:
  /// Whether a call that took this long should open a race. Its body may be `skippable`, so that only `running` counts.
  static bool isInDoubt(const Ledger &ledger, Seconds cost, bool skippable);

  Race(Seconds estimate, bool skippable, std::string line)
      : line(std::move(line)), skippable(skippable), estimate(estimate) {}

  bool isOpen() const { return verdict == Verdict::Open; }
  bool isLost() const { return verdict == Verdict::Lost; }
  bool isNumPysTurn() const;
  void addTraced(Seconds time);
  void addPlain(Seconds time);
  /// Of a race that was lost.
  std::string reason() const;

  const std::string line;
  const bool skippable;
  bool isAnnounced = false;

private:
  enum class Verdict : std::uint8_t { Open, Won, Lost };
  bool matters() const;
  void judge();

  Verdict verdict = Verdict::Open;
  Seconds estimate, traced = Seconds::max(), plain = Seconds::max();
  int tracedCalls = 0, plainCalls = 0;
  bool hasReplied = false;
};

} // namespace tj::frontend
