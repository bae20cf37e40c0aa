#include "frontend/core/Control.h"

#include "frontend/core/Ops.h"
#include "frontend/core/Region.h"
#include "ops/Error.h"
#include "ops/Evaluate.h"

#include <set>

namespace tj::frontend {
namespace {

using Values = std::vector<ValueId>;

ValueId readFlag(Recorder &recorder, Cell &condition, const std::string &op) {
  Trace &trace = recorder.trace();
  ValueId value = recorder.read(condition);
  if (!trace.expect(Relation::Equal, elementCount(trace.shapeOf(value)), 1))
    throw Error(ErrorKind::Value, op + ": the condition must have one element, but is " +
                                      trace.describe(trace.typeOf(value)) + "; reduce it, or use F.where");
  return cast(trace, reshape(trace, value, {}), DType::Bool);
}

/// Adds the cells that the region wrote to `known`. True if one is new.
bool learnWrites(const Region &region, Cells &known) {
  std::size_t before = known.size();
  for (Ref<Cell> &cell : region.written())
    if (std::ranges::find(known, cell) == known.end())
      known.push_back(std::move(cell));
  return known.size() > before;
}

/// Gives the arrays from outside their values. A write may split the graph, so the values are held in cells.
void writeAll(Recorder &recorder, const Cells &targets, const Cells &values) {
  for (std::size_t i = 0; i < targets.size(); ++i)
    recorder.record([&] { recorder.write(*targets[i], recorder.read(*values[i])); });
}

/// True if the graph may take the sizes for equal. Sizes that differ in this call record no condition.
bool areEqual(Trace &trace, const Size &a, const Size &b) {
  if (trace.resolve(a) == trace.resolve(b))
    return true;
  return trace.valueOf(a) && trace.valueOf(a) == trace.valueOf(b) && trace.decide(Relation::Equal, a, b);
}

void checkAlike(const Trace &trace, const std::string &op, const std::string &problem, std::size_t place,
                std::size_t numOwn, const TensorType &a, const TensorType &b) {
  if (a.dtype != b.dtype || a.rank() != b.rank())
    failOnShapes(trace, op, problem + (place < numOwn ? "value " + std::to_string(place) : "an array from outside"), a,
                 b);
}

/// Makes one size of a loop's or a branch's result a symbol that it binds.
void loosen(Trace &trace, Attrs &declared, int axis) {
  declared.type.shape[axis] = trace.addSymbol(Symbol::Kind::Extent, SymbolOrigin::Data, std::nullopt);
  declared.axes.push_back(axis);
}

/// Lets a split find out the sizes that a loop or a branch has bound.
void exposeBoundSizes(Trace &trace, const Values &results) {
  for (ValueId result : trace.openRegions.empty() ? results : Values()) {
    const Attrs declared = trace.graph.nodes()[result].attrs;
    for (std::int64_t axis : declared.axes) {
      const Size &size = declared.type.shape[axis];
      trace.symbols[size.asSymbol().value_or(Symbol()).index].source =
          trace.add(Op::SizeValue, {}, {.type = {DType::I64, {}}, .sizes = {size}});
    }
  }
}

/// The value with the declared sizes, which are known to equal its own, on all axes but those that are bound.
ValueId conform(Trace &trace, ValueId value, const Attrs &declared) {
  Shape shape = declared.type.shape;
  for (std::int64_t axis : declared.axes)
    shape[axis] = trace.typeOf(value).shape[axis];
  return retype(trace, value, shape);
}

/// Ends a branch, given what each arm gives: `numOwn` results, and then the arrays from outside.
Values endBranch(Trace &trace, Region &region, const Values &first, Values second, std::size_t numOwn) {
  std::vector<Attrs> declared;
  for (std::size_t i = 0; i < first.size(); ++i) {
    const TensorType a = trace.typeOf(first[i]), b = trace.typeOf(second[i]);
    checkAlike(trace, "cond", "the two functions give different types for ", i, numOwn, a, b);
    Attrs &result = declared.emplace_back(Attrs{.type = a});
    for (int axis = 0; axis < a.rank(); ++axis)
      if (region.isLocal(a.shape[axis]) || !areEqual(trace, a.shape[axis], b.shape[axis]))
        loosen(trace, result, axis);
    second[i] = conform(trace, second[i], result);
  }
  region.end(std::move(second));
  Values results;
  for (Attrs &result : declared)
    results.push_back(trace.add(Op::IfResult, {}, std::move(result)));
  region.placeResults(results);
  exposeBoundSizes(trace, results);
  return results;
}

/// One attempt at a loop, and what the earlier ones found.
class LoopRecorder {
public:
  LoopRecorder(Recorder &recorder, const Loop &loop) : recorder(recorder), loop(loop) {}
  Cells run();

private:
  std::string name() const { return loop.test ? "while_loop" : "scan"; }
  Size countRounds(const Values &scanned);
  void begin();
  void test();
  /// False if the loop must be recorded again.
  bool end(const Cells &given);
  ValueId stack(ValueId row, std::size_t place);

  Recorder &recorder;
  const Loop &loop;
  Cells outside;
  /// The place and the axis of each size that changes.
  std::set<std::pair<std::size_t, int>> changing;

  std::optional<Region> region;
  /// The number of rounds, and the row that the current one reads and writes.
  Size rounds, position;
  /// The loop's own carried values and then those from outside; the stacks; the body's arguments.
  Values carried, stacks, arguments;
};

Size LoopRecorder::countRounds(const Values &scanned) {
  Trace &trace = recorder.trace();
  std::optional<Size> count = loop.length ? std::optional(loop.length()) : std::nullopt;
  if (count && !trace.expect(Relation::LessEqual, 0, *count))
    throw Error(ErrorKind::Value, "scan: the length is negative");
  for (ValueId value : scanned) {
    const TensorType type = trace.typeOf(value);
    if (type.rank() == 0)
      throw Error(ErrorKind::Value, "scan: xs holds a value without an axis to run along: " + type.str());
    if (count && !trace.expect(Relation::Equal, type.shape[0], *count))
      failOnShapes(trace, "scan", "the lengths differ", {type.dtype, {*count}}, type);
    count = type.shape[0];
  }
  return count.value_or(0);
}

void LoopRecorder::begin() {
  Trace &trace = recorder.trace();
  const Values initial = recorder.readAll(loop.initial, outside), scanned = recorder.readAll(loop.scanned);
  Attrs counter;
  if (!loop.test) {
    rounds = countRounds(scanned);
    Size round = trace.addSymbol(Symbol::Kind::Extent, SymbolOrigin::Data, std::nullopt, {.name = "round"});
    position = loop.isReversed ? rounds - 1 - round : round;
    counter.sizes = {round, rounds};
  }
  region.emplace(recorder, Op::WhileBegin, Values(), std::move(counter));
  carried.clear();
  for (ValueId value : initial) {
    Attrs declared{.type = trace.typeOf(value)};
    for (int axis = 0; axis < declared.type.rank(); ++axis)
      if (changing.contains({carried.size(), axis}))
        loosen(trace, declared, axis);
    carried.push_back(region->carry({value}, std::move(declared)));
  }
  for (std::size_t i = 0; i < outside.size(); ++i)
    recorder.write(*outside[i], carried[loop.initial.size() + i]);

  arguments.assign(carried.begin(), carried.begin() + std::ssize(loop.initial));
  for (ValueId value : scanned) {
    TensorType window = trace.typeOf(value);
    Shape start(window.rank(), 0), row(window.shape.begin() + 1, window.shape.end());
    window.shape[0] = 1;
    start[0] = position;
    ValueId slice = trace.add(Op::Slice, {value}, {window, std::vector<std::int64_t>(window.rank(), 1), start});
    arguments.push_back(reshape(trace, slice, std::move(row)));
  }
}

void LoopRecorder::test() {
  Cells condition = loop.test(recorder.defineAll(arguments));
  recorder.record([&] {
    if (region->written() != outside ||
        !std::ranges::equal(recorder.readAll(outside), std::span(carried).subspan(loop.initial.size())))
      throw TraceError("while_loop: the condition changes an array that was made outside it; do that in the body");
    recorder.trace().add(Op::WhileTest, {readFlag(recorder, *condition.at(0), name())});
  });
}

/// Gives the stack's next value.
ValueId LoopRecorder::stack(ValueId row, std::size_t place) {
  Trace &trace = recorder.trace();
  TensorType type = trace.typeOf(row);
  if (std::ranges::any_of(type.shape, [&](const Size &size) { return region->isLocal(size); }))
    throw Error(ErrorKind::Value, "scan: output " + std::to_string(place) +
                                      " cannot be stacked, as its size may differ between rounds; pad it, or carry it");
  type.shape.insert(type.shape.begin(), 1);
  ValueId piece = reshape(trace, row, type.shape);
  Shape start(type.rank(), 0);
  start[0] = position;
  type.shape[0] = rounds;
  stacks.push_back(region->carry({}, {.type = type}));
  return trace.add(Op::UpdateSlice, {stacks.back(), piece},
                   {.axes = std::vector<std::int64_t>(type.rank(), 1), .sizes = std::move(start)});
}

bool LoopRecorder::end(const Cells &given) {
  Trace &trace = recorder.trace();
  const auto numOwn = std::ssize(loop.initial);
  Values next = recorder.readAll({given.begin(), given.begin() + numOwn}, outside);
  bool isSettled = !learnWrites(*region, outside);
  for (std::size_t i = 0; i < next.size(); ++i) {
    const TensorType before = trace.typeOf(carried[i]), after = trace.typeOf(next[i]);
    checkAlike(trace, name(), "the body changes the type of ", i, numOwn, before, after);
    for (int axis = 0; axis < before.rank(); ++axis)
      if (!areEqual(trace, before.shape[axis], after.shape[axis]) && changing.emplace(i, axis).second)
        isSettled = false;
  }
  if (!isSettled)
    return false;
  for (std::size_t i = 0; i < next.size(); ++i)
    next[i] = conform(trace, next[i], Attrs(trace.graph.nodes()[carried[i]].attrs));
  for (ValueId row : recorder.readAll({given.begin() + numOwn, given.end()}))
    next.push_back(stack(row, stacks.size()));
  region->end(std::move(next));
  region->placeResults(carried);
  region->placeResults(stacks);
  exposeBoundSizes(trace, carried);
  return true;
}

Cells LoopRecorder::run() {
  for (bool isDone = false; !isDone; region.reset()) {
    recorder.record([&] { begin(); });
    if (loop.test)
      test();
    Cells given = loop.body(recorder.defineAll(arguments));
    isDone = recorder.record([&] { return end(given); });
  }
  Values own(carried.begin(), carried.begin() + std::ssize(loop.initial));
  own.insert(own.end(), stacks.begin(), stacks.end());
  Cells results = recorder.defineAll(own);
  writeAll(recorder, outside, recorder.defineAll(std::span(carried).subspan(loop.initial.size())));
  return results;
}

/// The value of all the elements, if constants alone decide it.
std::optional<Scalar> uniformValueOf(const Trace &trace, ValueId value, int depth = 0) {
  constexpr int kMaxDepth = 12;
  const Node &node = trace.graph.nodes()[value];
  if (node.op == Op::Constant)
    return Scalar{node.type.dtype, node.attrs.bits};
  bool passesOn = infoOf(node.op).kind == OpKind::View || node.op == Op::ReduceMax || node.op == Op::ReduceMin;
  if (depth == kMaxDepth || !(passesOn || (isPointwise(node.op) && node.operands.size() <= 2)) ||
      trace.valueOf(elementCount(trace.typeOf(node.operands[0]).shape)).value_or(0) == 0)
    return std::nullopt;
  std::optional<Scalar> first = uniformValueOf(trace, node.operands.front(), depth + 1);
  if (passesOn || !first)
    return first;
  std::optional<Scalar> last = node.operands.size() == 1 ? first : uniformValueOf(trace, node.operands[1], depth + 1);
  return last ? evaluate(node.op, *first, *last, node.type.dtype) : std::nullopt;
}

} // namespace

Cells recordBranch(Recorder &recorder, Cell &condition, const std::function<Cells(int)> &arm) {
  for (Cells outside;;) {
    std::optional<Region> region;
    recorder.record([&] { region.emplace(recorder, Op::IfBegin, Values{readFlag(recorder, condition, "cond")}); });
    Cells given = arm(0);
    Values first;
    recorder.record([&] {
      learnWrites(*region, outside);
      region->beginSecondArm(first = recorder.readAll(given, outside));
    });
    given = arm(1);
    if (learnWrites(*region, outside))
      continue;
    Values results = recorder.record(
        [&] { return endBranch(recorder.trace(), *region, first, recorder.readAll(given, outside), given.size()); });
    Cells own = recorder.defineAll(std::span(results).first(given.size()));
    writeAll(recorder, outside, recorder.defineAll(std::span(results).subspan(given.size())));
    return own;
  }
}

Cells recordLoop(Recorder &recorder, const Loop &loop) { return LoopRecorder(recorder, loop).run(); }

void recordAssertion(Recorder &recorder, Cell &condition, const std::string &message) {
  recorder.record([&] {
    Trace &trace = recorder.trace();
    ValueId flags = cast(trace, recorder.read(condition), DType::Bool);
    std::optional<Scalar> known = uniformValueOf(trace, flags);
    if (known && known->bits)
      return;
    if (known && trace.openRegions.empty() && trace.valueOf(elementCount(trace.typeOf(flags).shape)).value_or(0) > 0)
      throw Error(ErrorKind::Assertion, message);
    assertAll(trace, flags, Assertion::User, message);
  });
}

} // namespace tj::frontend
