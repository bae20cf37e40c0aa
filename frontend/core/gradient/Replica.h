// Records nodes of a tape again, in the open trace.
#pragma once

#include "frontend/core/Region.h"

namespace tj::frontend {

/// Knows the value and the sizes that stand for each of a part's.
class Replica {
public:
  /// Of all nodes before `end`. If the part is the open trace they stand for themselves.
  Replica(Recorder &recorder, const TapePart &part, ValueId end);
  /// What it does not copy or define is as in `outer`.
  explicit Replica(const Replica *outer) : recorder(outer->recorder), part(outer->part), outer(outer) {}

  /// From `begin` to before `end`, which cut no loop or branch.
  void copy(ValueId begin, ValueId end);
  void define(ValueId original, ValueId value) { values[original] = value; }
  void define(const Size &symbol, const Size &size) { sizes[symbol.asSymbol().value_or(Symbol())] = size; }

  ValueId valueOf(ValueId original) const;
  std::vector<ValueId> valuesOf(std::vector<ValueId> originals) const;
  Size sizeOf(const Size &original) const;
  TensorType typeOf(ValueId original) const { return attrsOf({.type = part.trace->typeOf(original)}).type; }
  Attrs attrsOf(Attrs original) const;
  /// False once the graph has been split.
  bool isUsable() const { return outer ? outer->isUsable() : into.get() == &recorder.trace(); }

  Recorder &recorder;
  const TapePart &part;

private:
  /// Gives the symbol a new one in its place.
  void renew(const Size &symbol);
  void copyPlain(ValueId id, const Node &node);
  void copyBinding(const Node &node);

  const Replica *outer = nullptr;
  Ref<Trace> into;
  std::unordered_map<ValueId, ValueId> values;
  std::map<Symbol, Size> sizes;
};

} // namespace tj::frontend
