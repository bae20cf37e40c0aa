// Evaluates the size table of a call.
#pragma once

#include "runtime/base/Failure.h"
#include "runtime/format/Schema_generated.h"

#include <algorithm>
#include <span>

namespace tj::runtime {

/// Returns false on overflow.
inline bool apply(format::SizeOp op, std::int64_t lhs, std::int64_t rhs, std::int64_t &result) {
  switch (op) {
  case format::SizeOp::Add:
    return !__builtin_add_overflow(lhs, rhs, &result);
  case format::SizeOp::Mul:
    return !__builtin_mul_overflow(lhs, rhs, &result);
  case format::SizeOp::FloorDiv:
    if (rhs == -1) // The lowest number would trap.
      return !__builtin_sub_overflow(0, lhs, &result);
    result = rhs == 0 ? 0 : lhs / rhs - (lhs % rhs != 0 && (lhs < 0) != (rhs < 0));
    return true;
  case format::SizeOp::Min:
    result = std::min(lhs, rhs);
    return true;
  case format::SizeOp::Max:
    result = std::max(lhs, rhs);
    return true;
  }
  __builtin_unreachable();
}

inline void evaluate(std::span<const format::SizeInstruction> instructions, std::int64_t *slots) {
  for (const format::SizeInstruction &instruction : instructions)
    if (!apply(instruction.op(), slots[instruction.lhs()], slots[instruction.rhs()], slots[instruction.result()]))
      fail(TJ_ERROR_OVERFLOW, "a size does not fit in 64 bits");
}

[[noreturn, gnu::cold]] inline void failRange(const std::string &origin, const format::SymbolT &symbol,
                                              std::int64_t value) {
  fail(TJ_ERROR_SHAPE, origin, ": ", symbol.name, " is ", value, ", but must be at ",
       value < symbol.min ? "least " : "most ", value < symbol.min ? symbol.min : symbol.max,
       symbol.min > 0 && symbol.max != INT64_MAX ? concat(" (from ", symbol.min, " to ", symbol.max, ")") : "");
}

inline bool isInRange(const format::SymbolT &symbol, std::int64_t value) {
  return symbol.min <= value && value <= symbol.max;
}

inline void require(const format::RequireT &step, const std::int64_t *slots) {
  const std::int64_t lhs = slots[step.lhs], rhs = slots[step.rhs];
  const bool holds = step.relation == format::Relation::LessEqual
                         ? lhs <= rhs
                         : (lhs == rhs) == (step.relation == format::Relation::Equal);
  if (!holds)
    fail(TJ_ERROR_CONDITION, prefixOf(step.location), "the graph requires ", step.text, ", but the two sides are ", lhs,
         " and ", rhs);
}

} // namespace tj::runtime
