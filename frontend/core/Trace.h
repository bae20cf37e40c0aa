// A graph being recorded, with the values that its symbols have in this call and the conditions it relies on.
#pragma once

#include "frontend/core/Buffer.h"
#include "frontend/core/Host.h"
#include "ops/Graph.h"

#include <unordered_map>
#include <unordered_set>

namespace tj::frontend {

/// Thrown inside an op that cannot go on until pending values are computed. The op is then recorded again.
struct NeedsValues {
  const char *reason;
};

/// The answer, if it is the same for all values of the symbols.
std::optional<bool> prove(Relation relation, const Size &lhs, const Size &rhs);

struct Condition {
  Relation relation;
  Size lhs, rhs;
  Ref<Site> site;
  /// For a condition on data: how many nodes precede it. The frontend checks the others before a call.
  std::optional<ValueId> position = {};
};

/// An input's cell got a new value, after `position` nodes.
struct InputWrite {
  int input;
  ValueId value, position;
};

class Region;

enum class SymbolOrigin : std::uint8_t {
  Layout, ///< A size or stride of an input.
  Number, ///< A Python integer that is passed as an input, as it keeps changing.
  Data,   ///< Computed by the graph.
};

struct SymbolState {
  Symbol symbol;
  SymbolOrigin origin;
  std::optional<std::int64_t> value;
  /// The constant or other symbol that a condition made this one equal to, and where.
  std::optional<Size> replacement = {};
  Ref<Site> replacedAt = {};
  /// The tensor that it was bound from, unless that is local to a loop.
  std::optional<ValueId> source = {};
};

/// What a file's listing needs to know besides the nodes.
struct Mark {
  enum class Kind : std::uint8_t {
    Scope,     ///< From this node on, these modules are being called.
    Composite, ///< From this node on, a call of this composite is recorded, or none if `text` is empty.
    Name,      ///< This node has this name.
  };
  Kind kind;
  ValueId node;
  std::string text;
};

class Trace : public RefCounted {
public:
  /// For reasoning about constant sizes when nothing is being recorded.
  static Trace &withoutSymbols();

  /// Says where the ops that follow come from.
  void moveTo(Ref<Site> site, std::string_view composite);
  /// Until the next `moveTo`, to a location of `other` if that is this trace.
  void moveToLocationIn(const Trace &other, LocationId location) {
    if (&other == this)
      currentLocation = location;
  }
  const Ref<Site> &site() const { return currentSite; }
  /// The same for a location in every trace.
  std::uint64_t locationKey() const { return currentLocationKey; }
  LocationId location() const { return currentLocation; }

  ValueId add(Op op, std::vector<ValueId> operands, Attrs attrs = {}) {
    const ValueId value = graph.append(op, std::move(operands), std::move(attrs), currentLocation);
    if (gpu != TJ_HOST) [[unlikely]]
      followOperands(value);
    return value;
  }
  /// The reference dies with the next node.
  const TensorType &typeOf(ValueId value) const { return graph.typeOf(value); }
  DType dtypeOf(ValueId value) const { return typeOf(value).dtype; }
  Shape shapeOf(ValueId value) const { return typeOf(value).shape; }
  ValueId size() const { return static_cast<ValueId>(graph.nodes().size()); }

  /// A value is on the GPU if an operand is. All values of one trace are on the host or on one GPU, where it then runs.
  tj_device deviceOf(ValueId value) const { return value < std::ssize(isOnGpu) && isOnGpu[value] ? gpu : TJ_HOST; }
  tj_device device() const { return gpu; }
  /// The GPU, if any value from `first` on is there.
  tj_device deviceSince(ValueId first) const;
  /// Puts a value that the host has made, and that nothing outside a loop has used yet, on a device.
  void place(ValueId value, tj_device device);
  /// The same value on a device.
  ValueId moved(ValueId value, tj_device device);

  /// The type with this call's sizes, for messages.
  std::string describe(const TensorType &type) const;

  Size addSymbol(Symbol::Kind kind, SymbolOrigin origin, std::optional<std::int64_t> value, SymbolInfo info = {});
  /// A new symbol that takes its value from a 0-d i64 tensor. `value` is known if that is an input.
  Size bind(ValueId tensor, Symbol::Kind kind, std::optional<std::int64_t> value, SymbolInfo info = {});
  /// Applies the equalities found so far.
  Size resolve(const Size &size) const;
  /// Nothing if it depends on data that is not computed yet.
  std::optional<std::int64_t> valueOf(const Size &size) const;

  /// Whether the relation holds in this call. The graph is then valid only where the answer is the same.
  bool decide(Relation relation, const Size &lhs, const Size &rhs);
  /// As `decide`, for a relation that had better hold. If that depends on a Tensor that serves as a size, or on any
  /// data where there can be no split, it is taken to hold, and the graph checks it.
  bool expect(Relation relation, const Size &lhs, const Size &rhs);
  /// Makes the graph fail unless the relation, which depends on data, holds.
  void requireOfData(Relation relation, const Size &lhs, const Size &rhs);
  /// The value in this call. The graph is then valid only for that value.
  std::int64_t fix(const Size &size);
  /// The symbolic size that was fixed to this constant, if there is one. It keeps `x.reshape(len(x), -1)` one graph.
  Size recall(const Size &size) const;
  /// Makes constants of the sizes that were fixed.
  void settleFixedSizes();

  void noteWrite(int input, ValueId value);
  /// True if data can make the graph fail, so that it must run even if it gives nothing.
  bool mayFail() const;

  /// Covers the graph and what `specialize` does to it.
  Hash hash() const;

  Graph graph;
  std::vector<SymbolState> symbols;
  std::vector<Condition> conditions;
  std::vector<Mark> marks;
  /// The loops and branches that have not ended.
  std::vector<Region *> openRegions;
  /// In order, but for those in loops and branches.
  std::vector<InputWrite> writes;
  /// The nodes of loops and branches that raised, or were recorded again.
  std::vector<std::pair<ValueId, ValueId>> abandoned;
  /// The places of the true elements of each mask seen outside a loop, so that two uses agree on their number.
  std::unordered_map<ValueId, ValueId> compacted;
  /// True if a split is an error, so that conditions on data are left to the graph.
  bool mustStayWhole = false;
  /// True if a size that is fixed stays a symbol, so that the code serves the body's next run with another size.
  bool keepsFixedSizes = false;

private:
  void followOperands(ValueId value);
  void remember(Condition condition);
  void learnEquality(const Size &lhs, const Size &rhs);

  Ref<Site> currentSite;
  LocationId currentLocation = kNoLocation;
  std::uint64_t currentLocationKey = 0;
  std::unordered_map<std::uint64_t, LocationId> locationIds;
  std::unordered_set<Hash> knownConditions;
  std::vector<std::pair<Size, std::int64_t>> fixedSizes;
  Hash sizeHash;
  bool hasReplacements = false;
  tj_device gpu = TJ_HOST;
  std::vector<bool> isOnGpu;
};

} // namespace tj::frontend
