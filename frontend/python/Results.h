// Turns what a body returned into what the caller gets.
#pragma once

#include "frontend/python/Replay.h"

namespace tj::frontend {

/// Looks into tuples, lists, dicts and records.
void forEachLeaf(py::handle object, const std::function<void(py::handle)> &visit, int depth = 0);

/// Before the last flush: gives each view that alone keeps its base alive a value of its own, so that only what it
/// shows is computed. A transpose of the whole stays one, as in NumPy.
void detachViews(Recorder &recorder, py::handle result);
/// Before the last flush: notes the returned values in `record`.
void listResultsForFile(Recorder &recorder, py::handle result, CallRecord &record);

/// After the last flush: replaces stand-ins and symbolic ints by real values, and plans how to do so again.
class Delivery {
public:
  /// `arguments` has the cell of each of the signature's arrays. `originals` pairs copies of containers with the
  /// caller's.
  Delivery(const Recorder &recorder, const Segment &segment, const Signature &signature,
           std::span<const Ref<Cell>> arguments, std::span<const std::pair<py::object, py::object>> originals);

  /// Where an object lies in the result.
  struct Place {
    int depth;
    /// Something besides the result refers to a container around it.
    bool isShared;
    /// The references to it that the result and the delivery account for.
    int owners;
  };

  py::object deliver(py::handle object, ResultPlan &plan, Place place = {0, false, 1});
  /// Does so to the items of a list or a dict, or to the attributes of another object.
  void deliverItems(py::handle container, ResultPlan &plan, Place place = {0, false, 1});
  /// True if the call computed a value that is neither delivered nor written to an input.
  bool hasEscapedValue() const { return delivered.size() < resultOf.size(); }

  /// Why the plan cannot be followed; empty if it can.
  std::string obstacle;

private:
  py::object deliverStandIn(py::handle object, ResultPlan &plan);
  void planTensor(py::handle tensor, ResultPlan &plan, int depth);
  py::object deliverTuple(py::handle tuple, ResultPlan &plan, Place place);
  /// For a set or a deque, which no plan makes again.
  void refill(py::handle container, Place place);
  void deliverContainer(py::handle container, ResultPlan &plan, Place place);
  std::optional<int> argumentOf(const Cell &cell) const;
  void planResult(const Cell &cell, ResultPlan &plan);

  const Recorder &recorder;
  const Segment &segment;
  const Signature &signature;
  std::span<const Ref<Cell>> arguments;
  std::span<const std::pair<py::object, py::object>> originals;
  std::unordered_map<const Cell *, int> resultOf;
  std::unordered_set<const Cell *> delivered;
  /// Each stand-in that was delivered, held so that its address stays its own, and its array.
  std::unordered_map<PyObject *, std::pair<py::object, py::object>> arrays;
  std::unordered_set<PyObject *> containers;
};

} // namespace tj::frontend
