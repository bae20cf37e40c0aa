// setp and selp.

#include "test/cuda/driver/ptx/Formats.h"

namespace tj::driver {
namespace {

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T> bool holds(uint32_t outcomes, T a, T b) {
  return outcomes & (a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered);
}

template <class T> const Instruction *compareIntegers(const Instruction *in, uint64_t *r, Thread &) {
  r[in->operands[0]] = holds(in->mode, fromBits<T>(r[in->operands[1]]), fromBits<T>(r[in->operands[2]]));
  return in + 1;
}

/// `offset` is where the element is in its register.
template <class Format> const Instruction *compareFloats(const Instruction *in, uint64_t *r, Thread &) {
  r[in->operands[0]] =
      holds(in->mode, Format::read(r[in->operands[1]] >> in->offset), Format::read(r[in->operands[2]] >> in->offset));
  return in + 1;
}

uint32_t takeOutcomes(Statement &s, Type type) {
  // In these lists, the position is the set of ordered outcomes.
  if (type.isFloat())
    if (std::optional<unsigned> ordered = s.takeOneOf({"nan", "ltu", "equ", "leu", "gtu", "neu", "geu"}))
      return *ordered | kUnordered;
  if (type.isFloat() && s.take("num"))
    return kLess | kEqual | kGreater;
  return s.requireOneOf({"lt", "eq", "le", "gt", "ne", "ge"}) + 1;
}

void decodeSetPredicate(Statement &s) {
  Type type = s.takeType();
  uint32_t outcomes = takeOutcomes(s, type);
  if (!type.isFloat())
    return withInteger(type, [&]<class T>() { s.emitPlain(compareIntegers<T>, 2, outcomes); });
  s.expectOperands(3);
  int shift = 0;
  for (const Operand &result : Statement::itemsOf(s.operands[0], type.paired ? 2 : 1)) {
    std::array<Register, 6> registers = {Statement::destination(result), Statement::source(s.operands[1]),
                                         Statement::source(s.operands[2])};
    withFormat(type, [&]<class Format>() { s.emit(compareFloats<Format>, registers, outcomes).offset = shift; });
    shift += 16;
  }
}

} // namespace

bool decodeComparison(Statement &s) {
  if (s.opcode == "setp") {
    decodeSetPredicate(s);
  } else if (s.opcode == "selp") {
    s.takeType();
    s.compute([](uint64_t a, uint64_t b, bool first) { return first ? a : b; });
  } else {
    return false;
  }
  return true;
}

} // namespace tj::driver
