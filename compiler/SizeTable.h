// Compiles size expressions to the slots and instructions that the runtime evaluates.
#pragma once

#include "ops/Size.h"
#include "runtime/format/Schema_generated.h"

#include <map>
#include <utility>

namespace tj::compiler {

using Slot = std::uint32_t;

class SizeTable {
public:
  /// What has a value at one point in a program.
  struct Scope {
    std::map<Symbol, Slot> symbols;
    std::map<std::tuple<format::SizeOp, Slot, Slot>, Slot> computed;
  };

  /// From here on, `symbol` is a new slot that something else fills.
  Slot define(Symbol symbol, std::int64_t initialValue);
  /// Adds instructions that give each symbol its value, all at once, and defines those that are new.
  void assign(const std::vector<Size> &symbols, const std::vector<Size> &values);
  /// What follows from the symbol will be computed again.
  void forgetUsesOf(const Size &symbol);
  /// True if all the symbols of `size` are defined.
  bool canEvaluate(const Size &size) const;
  /// The slot has the value once the pending instructions have run. Equal subexpressions share one.
  Slot slotOf(const Size &size);
  std::vector<Slot> slotsOf(const std::vector<Size> &sizes);
  std::vector<format::SizeInstruction> takePending() { return std::exchange(pending, {}); }

  /// Calls `body`, and forgets what it defined and computed: those steps may not run.
  void inScope(const std::function<void()> &body);

  const std::vector<std::int64_t> &initialValues() const { return slots; }

private:
  Slot addSlot(std::int64_t value);
  Slot constant(std::int64_t value);
  Slot compute(format::SizeOp op, Slot lhs, Slot rhs);
  Slot slotOf(const Factor &factor);
  Slot slotOf(const Term &term);

  std::vector<std::int64_t> slots;
  std::map<std::int64_t, Slot> constants;
  Scope scope;
  std::vector<format::SizeInstruction> pending;
};

} // namespace tj::compiler
