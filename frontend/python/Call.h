// One call that runs the Python body.
#pragma once

#include "frontend/python/Function.h"

namespace tj::frontend {

/// An axis that the user named: the array, the axis, the name, and the least, typical and greatest size.
using NamedAxis = std::tuple<py::object, int, std::string, std::int64_t, std::int64_t, std::int64_t>;

/// After `start`, even one that threw, exactly one of `finish` and `fail` must follow.
class Call {
public:
  Call(Ref<FunctionState> function, py::tuple arguments, py::dict keywords);
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;
  ~Call() { stopRecording(); }

  /// Begins recording, and gives the arguments for the body. `isTrusted`: the user says that the body is pure.
  std::pair<py::tuple, py::dict> start(const std::vector<NamedAxis> &axes, std::vector<std::string> argumentNames,
                                       bool isTrusted);
  /// Computes what is pending, and gives the result for the caller. Any other reference to a container in `result` is
  /// taken for one that the body has kept.
  py::object finish(const py::object &result);
  /// Makes the writes so far reach the caller.
  void fail();
  /// Lets later calls repeat this one, while the guards hold if there are any.
  void keep(py::handle guards);

  /// Times it against NumPy, if it may have been slower. `mayBeSkipped`: its guards are, or may yet be, confirmed.
  void race(bool mayBeSkipped);

  const Signature &signature() const { return described; }
  /// Why this call cannot be repeated without the body; empty if it can.
  const std::string &obstacle() const { return whyNotRepeatable; }
  bool hasEscapedValue() const { return escaped; }
  bool hasNewConstants() const { return recorder->hasNewConstants; }
  /// Equal for calls that one replay could serve, as far as can be told before they run.
  std::uint64_t kind() const;
  /// Equal for calls that did the same work.
  std::uint64_t outcome() const;
  /// How the arguments differ from all earlier ones; empty if they do not.
  const std::string &novelty() const { return whatIsNew; }
  /// Where its graphs first differ from those of the call before.
  std::string divergence() const;
  std::optional<std::string> surrender() const;
  /// The guards of each kept call that these arguments suit.
  py::list rivalGuards() const;

private:
  void describe(Signature &signature) const;
  /// Calls that differ in this never share a graph.
  std::uint64_t variant() const;
  void noteLayout();
  void addArguments(const std::vector<NamedAxis> &axes);
  py::object substitute(py::handle object, int depth);
  void stopRecording();
  py::object conclude(py::handle result);

  Ref<FunctionState> function;
  py::tuple arguments;
  py::dict keywords;
  Signature described;
  /// The body may drop the leaves from their containers.
  std::vector<py::object> leaves;
  std::vector<std::int64_t> typical;
  std::string whatIsNew;

  Ref<Recorder> recorder;
  std::vector<Ref<Cell>> cells;
  std::vector<LayoutPattern> patterns;
  /// What the body gets for each array, or null until it is needed.
  std::vector<py::object> standIns;
  /// What the body can reach by other names.
  std::unordered_set<PyObject *> reachable;
  /// Each list, dict and record among the arguments as the body gets it, with the caller's own and what it held at
  /// first.
  std::vector<std::pair<py::object, py::object>> containers;
  std::vector<py::object> initialContents;
  std::vector<std::pair<int, py::object>> identities;

  Stopwatch stopwatch;
  Seconds duration{};
  Ref<CallRecord> record, previous;
  ResultPlan plan;
  std::string whyNotRepeatable;
  bool hasStarted = false, escaped = false;
};

void addCallClass(py::module_ &module);

} // namespace tj::frontend
