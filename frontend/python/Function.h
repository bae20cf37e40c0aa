// Functions that run as graphs: the user's traced ones, and our own eager ops.
#pragma once

#include "frontend/core/Race.h"
#include "frontend/python/Replay.h"

namespace tj::frontend {

struct FunctionState : RefCounted {
  /// What earlier calls with one structure had at each place of `Signature::layout`.
  struct Layout {
    std::vector<std::int64_t> first;
    /// The size to tune for, once the place is a symbol; else 0.
    std::vector<std::int64_t> typical;
  };

  void remember(Ref<Replay> replay);
  /// Null if these arguments gave no reason for one.
  Ref<Race> raceFor(const Signature &signature) const;

  py::object body;
  /// Of a composite, for source locations.
  std::string name;
  std::shared_ptr<History> history = std::make_shared<History>();
  /// The most recently used comes first.
  std::vector<Ref<Replay>> replays;
  std::unordered_map<Hash, Layout> layouts;
  /// By `Signature::hash`.
  std::unordered_map<std::uint64_t, Ref<Race>> races;
  Ref<CallRecord> latest;
  /// Calls go straight to the body.
  bool isPlain = false;
};

FunctionState &stateOf(py::handle function);
/// Throws if there has been none.
Ref<CallRecord> latestCall(py::handle function);

/// A function whose body is pure, and is recorded once for each kind of arguments, with symbolic sizes.
py::object makeEagerFunction(py::object body, std::string name = {});
py::object callFunction(py::handle function, Objects arguments, PyObject *keywordNames = nullptr);

void addFunctionType(py::module_ &module);

} // namespace tj::frontend
