// What a recorder keeps beside its traces while gradients may be asked for.
#pragma once

#include "frontend/core/Specialize.h"

#include <deque>
#include <map>
#include <set>
#include <thread>

namespace tj::frontend {

/// A node of one of a tape's traces.
struct TapeValue {
  int part;
  ValueId id;
};

/// The gradient that a composite gives for itself. Its outputs are consecutive nodes that only rename its results.
struct OwnRule {
  /// From the inputs, the outputs and their gradients. It gives a gradient or null for each input.
  using Function = std::function<Cells(const Cells &, const Cells &, const Cells &)>;

  std::vector<ValueId> inputs, outputs;
  Function apply;
  /// It talks to other processes, so it runs even if no gradient passes here.
  bool alwaysRuns = false;
  /// It reads its outputs, so what follows cheaply from those need not be kept too.
  bool keepsOutputs = false;
};

/// One trace. There are several if the graph was split.
struct TapePart {
  int number;
  Ref<Trace> trace;
  /// For each of its outputs.
  std::unordered_map<ValueId, std::shared_ptr<const OwnRule>> rules = {};
  /// Leaves, and their copies. The gradient of a copy must reach the original.
  std::set<ValueId> anchors = {};
  /// The inputs that an earlier part has computed, and the copies of its anchors.
  std::map<ValueId, TapeValue> origins = {};
  /// Once it has run: what its inputs were, and the results of its calls with effects.
  std::map<ValueId, Ref<Cell>> inputs = {};
};

class Tape {
public:
  struct Read {
    TapeValue value;
    Ref<Site> site;
    std::string reason;
  };

  explicit Tape(Trace &open);
  Tape(const Tape &) = delete;
  Tape &operator=(const Tape &) = delete;
  ~Tape();
  void begin(Trace &open) { parts.push_back({static_cast<int>(parts.size()), &open}); }
  /// Before the open trace runs and gives values to the `pending` cells, among which may be nulls.
  void close(std::span<const TraceInput> inputs, std::span<Cell *const> pending);
  /// In the open trace.
  TapeValue at(ValueId id) const { return {parts.back().number, id}; }

  /// Gives the cell's value a node of its own, which later reads of the cell get. Other cells may hold the same value.
  ValueId single(Cell &cell, ValueId held);
  /// What a read gives, of a cell that holds this value.
  ValueId seenAs(const Cell &cell, ValueId held) const;
  /// Those in a loop or a branch that has ended.
  void forgetSinglesFrom(ValueId first);
  void noteImport(const Cell &cell, ValueId input);
  /// Of a cell that is in memory.
  void noteHostRead(const Cell &cell, const char *reason);
  /// To the tapes of other threads, any use of a cell is a host read.
  static void noteUseElsewhere(const Cell &cell);
  /// Gives the nodes that stand for the results from now on.
  std::vector<ValueId> addRule(OwnRule rule, std::span<const ValueId> results);
  void addRule(OwnRule rule);

  std::deque<TapePart> parts;
  std::vector<Read> reads;
  /// How many recordings use the tape, and how many calls are under way whose reads feed nothing.
  int recordings = 0, excuses = 0;

private:
  struct Single {
    ValueId held, own;
  };
  struct Tracked {
    Ref<Cell> cell;
    std::optional<TapeValue> origin;
    std::vector<Single> singles;
  };

  Tracked &track(Cell &cell);

  std::unordered_map<const Cell *, Tracked> cells;
  std::thread::id thread = std::this_thread::get_id();
};

} // namespace tj::frontend
