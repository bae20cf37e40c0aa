// Value numbering over the terms and factors of canonical sizes.
#include "compiler/SizeTable.h"

#include "ops/Error.h"

namespace tj::compiler {

using format::SizeOp;

Slot SizeTable::addSlot(std::int64_t value) {
  slots.push_back(value);
  return slots.size() - 1;
}

Slot SizeTable::define(Symbol symbol, std::int64_t initialValue) {
  return scope.symbols[symbol] = addSlot(initialValue);
}

void SizeTable::assign(const std::vector<Size> &symbols, const std::vector<Size> &values) {
  // One symbol's new value may be another's old one, so each is first copied.
  std::vector<Slot> copies = slotsOf(values);
  for (Slot &slot : copies) {
    Slot source = std::exchange(slot, addSlot(0));
    pending.emplace_back(SizeOp::Max, slot, source, source);
  }
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    Slot slot = canEvaluate(symbols[i]) ? slotOf(symbols[i]) : define(symbols[i].asSymbol().value_or(Symbol()), 0);
    pending.emplace_back(SizeOp::Max, slot, copies[i], copies[i]);
  }
}

void SizeTable::forgetUsesOf(const Size &symbol) {
  if (!canEvaluate(symbol))
    return;
  // The direct uses get new slots, so nothing that was computed from their old ones is found any more.
  Slot slot = slotOf(symbol);
  std::erase_if(scope.computed, [&](const auto &entry) {
    return std::get<1>(entry.first) == slot || std::get<2>(entry.first) == slot;
  });
}

bool SizeTable::canEvaluate(const Size &size) const {
  bool isDefined = true;
  size.forEachSymbol([&](Symbol symbol) { isDefined &= scope.symbols.contains(symbol); });
  return isDefined;
}

void SizeTable::inScope(const std::function<void()> &body) {
  Scope outer = scope;
  body();
  scope = std::move(outer);
}

Slot SizeTable::constant(std::int64_t value) {
  auto [place, isNew] = constants.try_emplace(value);
  if (isNew)
    place->second = addSlot(value);
  return place->second;
}

Slot SizeTable::compute(SizeOp op, Slot lhs, Slot rhs) {
  auto [place, isNew] = scope.computed.try_emplace({op, lhs, rhs});
  if (isNew) {
    place->second = addSlot(0);
    pending.emplace_back(op, place->second, lhs, rhs);
  }
  return place->second;
}

Slot SizeTable::slotOf(const Factor &factor) {
  if (factor.kind == Factor::Kind::Symbol) {
    auto found = scope.symbols.find(factor.symbol);
    if (found == scope.symbols.end())
      throw Error(ErrorKind::Value,
                  "nothing gives the symbol " + Size(factor.symbol).str() + " a value before it is used");
    return found->second;
  }
  SizeOp op = SizeOp::FloorDiv;
  if (factor.kind != Factor::Kind::FloorDiv)
    op = factor.kind == Factor::Kind::Min ? SizeOp::Min : SizeOp::Max;
  Slot lhs = slotOf(factor.lhs);
  return compute(op, lhs, slotOf(factor.rhs));
}

Slot SizeTable::slotOf(const Term &term) {
  Slot product = slotOf(term.factors.front());
  for (std::size_t i = 1; i < term.factors.size(); ++i)
    product = compute(SizeOp::Mul, product, slotOf(term.factors[i]));
  return term.coefficient == 1 ? product : compute(SizeOp::Mul, product, constant(term.coefficient));
}

Slot SizeTable::slotOf(const Size &size) {
  if (size.isConstant())
    return constant(size.constant());
  const std::vector<Term> &terms = size.terms();
  Slot sum = slotOf(terms.front());
  for (std::size_t i = 1; i < terms.size(); ++i)
    sum = compute(SizeOp::Add, sum, slotOf(terms[i]));
  return size.constant() == 0 ? sum : compute(SizeOp::Add, sum, constant(size.constant()));
}

std::vector<Slot> SizeTable::slotsOf(const std::vector<Size> &sizes) {
  std::vector<Slot> result;
  result.reserve(sizes.size());
  for (const Size &size : sizes)
    result.push_back(slotOf(size));
  return result;
}

} // namespace tj::compiler
