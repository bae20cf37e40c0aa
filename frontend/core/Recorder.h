// Records one call: ops go into a trace, and are computed when a value is needed or the call ends.
#pragma once

#include "frontend/core/History.h"
#include "frontend/core/Ledger.h"
#include "frontend/core/Specialize.h"
#include "frontend/core/Tape.h"

namespace tj::frontend {

/// What a cell gets from a run.
struct Effect {
  Ref<Cell> cell;
  int input = -1;  ///< The input that held its old value, if it had one.
  int result = -1; ///< The program's result that is its new value; -1 if that is written over the input.
  Ref<Site> site = {};
};

/// A part of a call that has been computed: all of it, unless it was split.
struct Segment : RefCounted {
  Ref<Trace> trace;
  std::vector<TraceInput> inputs;
  std::vector<Effect> effects;
  Ref<Program> program; ///< Null if there was nothing to compute.
};

/// Something that happened at a line of the user's.
struct Event {
  Ref<Site> site;
  std::string what;

  std::string str() const { return site ? site->str() + ": " + what : what; }
};

/// Python saw the value of a captured Tensor.
struct ConstantRead {
  Event event;
  /// The user's for that Tensor, if any.
  std::string name;
};

/// The size that code for a symbol is tuned for. There are few, so that sizes share code.
constexpr std::int64_t typicalSize(std::int64_t size) { return size < 64 ? 16 : 1024; }

class Recorder : public RefCounted {
public:
  /// This thread's; null when ops run at once.
  static Recorder *current() { return active; }
  static Recorder *makeCurrent(Recorder *recorder) { return std::exchange(active, recorder); }
  /// Computes the cell's value if it is pending, in whichever recorder.
  static void compute(Cell &cell, const char *reason);

  /// Before code outside its recording may write the cell's memory: runs the pending ops that read it.
  static void finishReading(const Cell &cell);
  /// Before a cell whose memory is our own changes: lets other threads' pending ops keep the value that they read.
  static void keepOldValue(const Cell &cell);

  explicit Recorder(std::shared_ptr<History> history);
  ~Recorder() override;

  const Settings &settings() const { return history->settings; }
  std::uint64_t serial() const { return number; }
  /// Changes whenever values recorded so far stop being usable.
  std::uint64_t epoch() const { return currentEpoch; }
  Trace &trace() { return *open; }

  /// Runs `op`, which appends to the trace. If it needs values, computes them and runs it again.
  template <typename Op> auto record(Op op) {
    beginOp();
    try {
      return op();
    } catch (const NeedsValues &need) {
      splitToRead(need.reason);
    }
    beginOp();
    isRetrying = true;
    try {
      return op();
    } catch (const NeedsValues &need) {
      throw TraceError(std::string(need.reason) + "; pass it as an int");
    }
  }

  /// The same for a question that adds no op, and so need not know its line.
  template <typename Question> auto ask(Question question) {
    try {
      return question();
    } catch (const NeedsValues &) {
      return record(question);
    }
  }

  /// The running frame is about to call the body. Ops with no line of the user's inside it get that of its caller.
  void noteCaller();
  /// Makes the cell an input, if nothing outside the graph can reach its memory.
  void addArgument(Cell &cell, int index, TensorType type, InputInfo info);
  /// Marks a cell as made by this call.
  void claim(Cell &cell) const;
  /// Claims an array that NumPy made. Its sizes are symbols if they differed at this place in an earlier call.
  void adoptArray(Cell &cell);
  ValueId read(Cell &cell) { return tape ? tape->seenAs(cell, valueIn(cell)) : valueIn(cell); }
  std::vector<ValueId> readAll(const Cells &cells, const Cells &more = {});
  /// Gives a node that only later reads of this cell lead to. There must be a tape.
  ValueId readAsLeaf(Cell &cell);
  TensorType typeOf(Cell &cell);
  /// None if it is dense. Call `typeOf` first.
  Shape stridesOf(const Cell &cell) const;
  Ref<Cell> define(ValueId value);
  Cells defineAll(std::span<const ValueId> values);
  /// It may split the graph, so it comes last in an op.
  void write(Cell &cell, ValueId value);
  /// An array that may change unseen, as it is now.
  ValueId snapshot(const Buffer &array);
  /// A constant, or an input if the number at this place in the code keeps changing.
  ValueId numberValue(Scalar value, const Shape &shape);
  /// The same for a bound of a slice. Numbers with another `context` are not compared.
  Size numberSize(std::int64_t value, Symbol::Kind kind, std::int64_t context);
  /// The same for the size of a new array.
  Size newSize(const Size &size);
  /// The generator's next key, in this call and in each that repeats it.
  ValueId drawKey(Generator &generator);
  /// The value of a tensor of one integer.
  Size sizeFrom(ValueId tensor);
  /// A size of this or an earlier trace, in terms of this one.
  Size adopt(const Size &size, Trace &origin);

  /// If the value depends on nothing but captured arrays: the name of the largest that has one, or else "".
  std::optional<std::string> weightName(ValueId value) const;
  /// The temporaries that hold `old` get `value`. False if `old` is an input, or a loop or a branch is open.
  bool substitute(ValueId old, ValueId value);

  /// Notes that Python sees this cell's value, and computes it.
  void hostRead(Cell &cell, const char *reason);
  /// As `hostRead`, before code that may also write the memory.
  void beforeLending(Cell &cell, const char *reason);
  /// Computes all that is pending, and goes on in a new trace.
  void split(const char *reason);
  /// The same for the sake of a value, which `symbolic=True` forbids.
  void splitToRead(const char *reason);
  /// Computes all that is pending, for the last time. The segment still holds its cells.
  Ref<Segment> finish();
  void forget(Cell &cell) { pending[cell.pendingSlot] = nullptr; }

  /// Keeps the mark if the call may be dumped.
  void mark(Mark::Kind kind, ValueId node, std::string_view text);

  /// Notes why this call's graph cannot stand for the function.
  void noteDependence(std::string what);
  /// Stops recording on this thread if that plainly costs more than it saves.
  void giveUpIfWasteful();

  /// Numbers are compared only with those of calls of the same variant.
  std::uint64_t variant = 0;
  /// False where ops come from no line of the user's.
  bool followsSites = true;
  Ledger ledger;
  /// Where and why recording stopped early.
  std::optional<Event> surrender;
  /// The outermost composite being recorded.
  std::string_view composite;
  /// Memory that the body can reach without going through its arguments.
  std::vector<Buffer> reachable;
  /// The programs that ran, without repeats.
  std::vector<Ref<Program>> programs;
  /// The first reason, if any, why the last segment is not all that the call did.
  std::optional<Event> dependence;
  /// The captured Tensors whose values Python saw. A file may freeze those, but a later call must look again.
  std::unordered_map<const Cell *, ConstantRead> constantsRead;
  /// Under `capture_as_const`: a graph had last run with other constants.
  bool hasNewConstants = false;
  /// Null unless gradients are being recorded.
  std::shared_ptr<Tape> tape;
  /// How many blocks of `exclude_from_trace` are open that are recorded all the same, for their gradients.
  int exclusions = 0;
  bool keepsSnapshots = false;
  /// With `keepsSnapshots`, and until there is a dependence: the arrays that were copied, with their copies.
  std::vector<std::pair<Buffer, Ref<Cell>>> snapshots;

private:
  friend class Region;

  void beginOp();
  void beginTrace();
  void splitIfTooLarge();
  ValueId addInput(TraceInput input, TensorType type, InputInfo info = {});
  ValueId valueIn(Cell &cell);
  ValueId import(Cell &cell);
  bool isExposed(const Cell &cell) const;
  bool overlapsAnotherInput(const Cell &cell) const;
  void checkNoWriteIsPending(const Buffer &memory) const;
  void setPending(Cell &cell, ValueId value);
  void dropPending(Cell &cell);
  std::uint64_t nextPlace(std::uint64_t context);
  /// Gives the axes in `dynamicAxes` new symbols.
  TensorType symbolicType(const Buffer &buffer, std::uint32_t dynamicAxes);
  /// A bit for each axis whose size has differed at this place in the code.
  std::uint32_t changingAxes(const Buffer &buffer);
  void waitUntilIdle() const;

  Ref<Segment> flush();
  std::vector<Output> collectEffects(Segment &segment);
  Ref<Program> programFor(Segment &segment, std::span<const Output> outputs);
  void run(Segment &segment, std::span<const Output> outputs, std::span<SymbolState *const> measured);

  static thread_local Recorder *active;

  std::shared_ptr<History> history;
  std::uint64_t number;
  std::uint64_t currentEpoch = 0;
  bool isFlushing = false, isRetrying = false;
  std::uint32_t regionsBegun = 0;
  std::int64_t bytesCopied = 0;
  /// Where the trace was last split for its size.
  Ref<Site> cutSite;
  Frame callFrame = nullptr;
  Ref<Site> caller;

  Ref<Trace> open;
  std::vector<TraceInput> inputs;
  std::unordered_map<const Cell *, int> inputOf;
  std::vector<const Cell *> pinnedInputs;
  /// Of the inputs that only the trace may keep alive.
  std::int64_t bytesHeld = 0;
  std::unordered_map<const Cell *, Ref<Site>> writtenAt;
  /// The cells whose values are in the open trace. One that dies leaves a null.
  std::vector<Cell *> pending;
  /// The latest copy of the array at each address.
  std::unordered_map<const char *, Ref<Cell>> snapshotAt;
  std::unordered_map<std::int64_t, Size> adoptedSizes;
  std::unordered_map<ValueId, Size> sizesFromData;
  /// How many numbers and arrays each location has supplied to the open trace.
  std::vector<std::uint32_t> placeCounts;
};

} // namespace tj::frontend
