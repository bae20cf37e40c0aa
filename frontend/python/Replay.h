// Repeats a recorded call without its Python body.
#pragma once

#include "frontend/python/Signature.h"

namespace tj::frontend {

/// What is kept of a call, to print, dump or repeat it.
struct CallRecord : RefCounted {
  std::vector<Ref<Program>> programs;
  /// The whole call; null if `dependence` says why one graph is not.
  Ref<Segment> segment;
  std::optional<Event> dependence;

  /// For a file: the values that the call returned, the keys if that was a dict, and names for its arguments.
  std::vector<ValueId> results;
  std::vector<std::string> resultKeys, argumentNames;
  std::string fileObstacle;
  /// As the recorder's. The cells may be gone.
  std::unordered_map<const Cell *, ConstantRead> constantsRead;
};

/// How to build a call's result.
struct ResultPlan {
  enum class Kind : std::uint8_t { Object, Tuple, List, Dict, Instance, Size, Argument, Tensor, Ndarray, Scalar };
  Kind kind = Kind::Object;
  /// The object itself, or the class of a tuple, an instance or a Tensor.
  py::object object = {};
  /// An array argument, or a result of the program.
  int index = 0;
  View view = {};
  Size size = {};
  /// For a dict and for the attributes of an instance or a Tensor, keys and values alternate.
  std::vector<ResultPlan> items = {};
};

/// An entry of `Signature::layout`.
struct LayoutPattern {
  std::int64_t value;
  int symbol = -1;
  bool isFirstUse = false;
};

class Replay : public RefCounted {
public:
  Replay(const Signature &signature, std::vector<LayoutPattern> layout, Ref<CallRecord> record, ResultPlan result);

  /// Null if the call differs in a way that matters.
  py::object tryRun(const Signature &signature);
  /// Whether the arguments suit it, whatever the guards say.
  bool takes(const Signature &signature) const;
  int traverse(visitproc visit, void *arg) const;

  Ref<CallRecord> record;
  /// What the body reaches must be as these say. With none, the arguments in `objects` must be the same ones.
  py::object guards;
  std::vector<py::object> objects;
  /// Array arguments that the body also reaches in another way, so that they must be the same objects.
  std::vector<std::pair<int, py::object>> identities;
  /// `capture_as_const`: the captured Tensors must also have the values that they had.
  bool hasConstants = false;
  /// Arrays that no guard covers, with the copies that the graph reads.
  std::vector<std::pair<Buffer, Ref<Cell>>> snapshots;

private:
  struct CapturedTensor {
    int input;
    Buffer layout;
    bool isPinned;
  };
  struct Run;

  bool bindSizes(const Signature &signature, std::vector<std::int64_t> &values) const;
  bool holdsFor(const Signature &signature) const;
  bool writesAreSafe(std::span<const Buffer *const> inputs) const;
  py::object build(const ResultPlan &plan, const Signature &signature, Run &run) const;

  std::vector<std::uint64_t> structure, scalars;
  std::vector<LayoutPattern> layout;
  std::vector<std::int64_t> symbolValues;
  std::vector<CapturedTensor> captured;
  std::vector<Effect> writes;
  /// The inputs that are random keys.
  std::vector<int> keys;
  /// No input from this one on is an argument.
  int endOfArguments = 0;
  ResultPlan result;
};

} // namespace tj::frontend
