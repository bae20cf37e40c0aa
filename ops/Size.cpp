#include "ops/Size.h"

#include "ops/Error.h"

#include <algorithm>
#include <numeric>

namespace tj {

[[noreturn]] static void throwOverflow() { throw Error(ErrorKind::Overflow, "a size does not fit in 64 bits"); }

static std::int64_t checkedAdd(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum))
    throwOverflow();
  return sum;
}

static std::int64_t checkedMul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    throwOverflow();
  return product;
}

static std::int64_t floorQuotient(std::int64_t a, std::int64_t b) {
  if (b == 0 || b == -1)
    return checkedMul(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static std::strong_ordering orderFactors(const Factor &a, const Factor &b) {
  if (a.kind != b.kind)
    return a.kind <=> b.kind;
  if (a.kind == Factor::Kind::Symbol)
    return a.symbol <=> b.symbol;
  std::strong_ordering left = Size::order(a.lhs, b.lhs);
  return left != 0 ? left : Size::order(a.rhs, b.rhs);
}

static bool factorPrecedes(const Factor &a, const Factor &b) { return orderFactors(a, b) < 0; }

/// Graded lexicographic, highest first, so that long division by a leading term ends.
static std::strong_ordering orderMonomials(const Term &a, const Term &b) {
  if (a.factors.size() != b.factors.size())
    return b.factors.size() <=> a.factors.size();
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                                                orderFactors);
}

std::strong_ordering Size::order(const Size &a, const Size &b) {
  std::strong_ordering result = std::lexicographical_compare_three_way(
      a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end(), [](const Term &x, const Term &y) {
        std::strong_ordering monomials = orderMonomials(x, y);
        return monomials != 0 ? monomials : x.coefficient <=> y.coefficient;
      });
  return result != 0 ? result : a.offset <=> b.offset;
}

Size Size::fromTerms(std::int64_t constant, std::vector<Term> terms) {
  for (Term &term : terms)
    std::ranges::sort(term.factors, factorPrecedes);
  std::ranges::sort(terms, [](const Term &a, const Term &b) { return orderMonomials(a, b) < 0; });
  std::vector<Term> merged;
  for (Term &term : terms) {
    if (term.factors.empty())
      constant = checkedAdd(constant, term.coefficient);
    else if (!merged.empty() && merged.back().factors == term.factors)
      merged.back().coefficient = checkedAdd(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  std::erase_if(merged, [](const Term &term) { return term.coefficient == 0; });
  Size result = constant;
  if (!merged.empty())
    result.variable = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

static Size fromFactor(Factor factor) { return Size::fromTerms(0, {Term{1, {std::move(factor)}}}); }

Size::Size(Symbol symbol) : Size(fromFactor({Factor::Kind::Symbol, symbol, {}, {}})) {}

const std::vector<Term> &Size::terms() const {
  static const std::vector<Term> none;
  return variable ? *variable : none;
}

bool Size::hasTermsOf(const Size &other) const { return terms() == other.terms(); }

/// The factor, if `size` is nothing else.
static const Factor *loneFactor(const Size &size) {
  if (size.constant() != 0 || size.terms().size() != 1)
    return nullptr;
  const Term &term = size.terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? &term.factors.front() : nullptr;
}

std::optional<Symbol> Size::asSymbol() const {
  const Factor *factor = loneFactor(*this);
  if (factor && factor->kind == Factor::Kind::Symbol)
    return factor->symbol;
  return std::nullopt;
}

/// With the constant as a last term that has no factors.
static std::vector<Term> allTerms(const Size &size) {
  std::vector<Term> terms = size.terms();
  if (size.constant() != 0)
    terms.push_back({size.constant(), {}});
  return terms;
}

Size operator+(const Size &a, const Size &b) {
  std::int64_t constant = checkedAdd(a.offset, b.offset);
  if (a.isConstant() || b.isConstant()) {
    Size sum = a.isConstant() ? b : a;
    sum.offset = constant;
    return sum;
  }
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Size::fromTerms(constant, std::move(terms));
}

Size operator*(const Size &a, const Size &b) {
  if (a.isConstant() && b.isConstant())
    return checkedMul(a.offset, b.offset);
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  std::vector<Term> products, others = allTerms(b);
  for (const Term &x : allTerms(a))
    for (const Term &y : others) {
      Term &product = products.emplace_back(Term{checkedMul(x.coefficient, y.coefficient), x.factors});
      product.factors.insert(product.factors.end(), y.factors.begin(), y.factors.end());
    }
  return Size::fromTerms(0, std::move(products));
}

Size operator-(const Size &a) { return a * -1; }
Size operator-(const Size &a, const Size &b) { return a + -b; }

/// A quotient and a rest with `a == quotient * b + rest`, by long division.
static std::pair<Size, Size> divide(Size a, const Size &b) {
  const Term divisor = allTerms(b).front();
  Size quotient, rest;
  while (a != 0) {
    const Term lead = allTerms(a).front();
    if (lead.coefficient % divisor.coefficient == 0 &&
        std::ranges::includes(lead.factors, divisor.factors, factorPrecedes)) {
      Term part{lead.coefficient / divisor.coefficient, {}};
      std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(part.factors), factorPrecedes);
      Size step = Size::fromTerms(0, {part});
      quotient = quotient + step;
      a = a - step * b;
    } else {
      Size kept = Size::fromTerms(0, {lead});
      rest = rest + kept;
      a = a - kept;
    }
  }
  return {quotient, rest};
}

std::optional<Size> exactDiv(const Size &a, const Size &b) {
  if (b == 0)
    return std::nullopt;
  if (b == -1)
    return -a;
  auto [quotient, rest] = divide(a, b);
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

static Size floorDivByPositive(const Size &a, std::int64_t divisor) {
  std::int64_t whole = floorQuotient(a.constant(), divisor);
  auto [quotient, rest] = divide(a - Size(whole) * divisor, divisor);
  quotient = quotient + whole;
  if (rest.isConstant())
    return quotient;

  std::int64_t common = divisor;
  std::vector<Term> terms = rest.terms();
  for (const Term &term : terms)
    common = std::gcd(common, term.coefficient);
  for (Term &term : terms)
    term.coefficient /= common;
  rest = Size::fromTerms(rest.constant() / common, std::move(terms));
  divisor /= common;

  const Factor *inner = loneFactor(rest);
  if (inner && inner->kind == Factor::Kind::FloorDiv)
    return quotient + floorDiv(inner->lhs, inner->rhs * divisor);
  return quotient + fromFactor({Factor::Kind::FloorDiv, {}, rest, divisor});
}

Size floorDiv(const Size &a, const Size &b) {
  if (b == 0)
    throw Error(ErrorKind::Value, "a size is divided by zero");
  if (a.isConstant() && b.isConstant())
    return floorQuotient(a.constant(), b.constant());
  if (b.isConstant())
    return b.constant() > 0 ? floorDivByPositive(a, b.constant()) : floorDiv(-a, -b);
  auto [quotient, rest] = divide(a, b);
  return rest == 0 ? quotient : quotient + fromFactor({Factor::Kind::FloorDiv, {}, rest, b});
}

Size ceilDiv(const Size &a, const Size &b) { return floorDiv(a + b - 1, b); }
Size mod(const Size &a, const Size &b) { return a - b * floorDiv(a, b); }

static Size extremum(Factor::Kind kind, const Size &a, const Size &b) {
  bool wantsLarger = kind == Factor::Kind::Max;
  if ((a - b).isKnownNonNegative())
    return wantsLarger ? a : b;
  if ((b - a).isKnownNonNegative())
    return wantsLarger ? b : a;
  return Size::order(a, b) < 0 ? fromFactor({kind, {}, b, a}) : fromFactor({kind, {}, a, b});
}

Size min(const Size &a, const Size &b) { return extremum(Factor::Kind::Min, a, b); }
Size max(const Size &a, const Size &b) { return extremum(Factor::Kind::Max, a, b); }

Size combine(Factor::Kind kind, const Size &lhs, const Size &rhs) {
  if (kind != Factor::Kind::FloorDiv)
    return extremum(kind, lhs, rhs);
  return rhs == 0 ? Size(0) : floorDiv(lhs, rhs);
}

bool Size::isKnownNonNegative() const {
  auto isNonNegative = [](const Factor &factor) {
    if (factor.kind == Factor::Kind::Symbol)
      return factor.symbol.kind != Symbol::Kind::Integer;
    if (factor.kind == Factor::Kind::Max)
      return factor.lhs.isKnownNonNegative() || factor.rhs.isKnownNonNegative();
    return factor.lhs.isKnownNonNegative() && factor.rhs.isKnownNonNegative();
  };
  return offset >= 0 && std::ranges::all_of(terms(), [&](const Term &term) {
           return term.coefficient > 0 && std::ranges::all_of(term.factors, isNonNegative);
         });
}

void Size::forEachSymbol(const std::function<void(Symbol)> &visit) const {
  for (const Term &term : terms())
    for (const Factor &factor : term.factors) {
      if (factor.kind == Factor::Kind::Symbol)
        visit(factor.symbol);
      factor.lhs.forEachSymbol(visit);
      factor.rhs.forEachSymbol(visit);
    }
}

bool Size::dependsOn(Symbol symbol) const {
  bool found = false;
  forEachSymbol([&](Symbol other) { found |= other == symbol; });
  return found;
}

std::optional<Size> Size::coefficientOf(Symbol symbol) const {
  std::vector<Term> coefficient;
  for (const Term &term : terms()) {
    Term others{term.coefficient, {}};
    for (const Factor &factor : term.factors) {
      if (factor.lhs.dependsOn(symbol) || factor.rhs.dependsOn(symbol))
        return std::nullopt;
      if (factor.kind != Factor::Kind::Symbol || factor.symbol != symbol)
        others.factors.push_back(factor);
    }
    std::size_t power = term.factors.size() - others.factors.size();
    if (power > 1)
      return std::nullopt;
    if (power == 1)
      coefficient.push_back(std::move(others));
  }
  return fromTerms(0, std::move(coefficient));
}

Size Size::substitute(const std::function<Size(Symbol)> &replacement) const {
  Size sum = offset;
  for (const Term &term : terms()) {
    Size product = term.coefficient;
    for (const Factor &factor : term.factors)
      product = product *
                (factor.kind == Factor::Kind::Symbol
                     ? replacement(factor.symbol)
                     : combine(factor.kind, factor.lhs.substitute(replacement), factor.rhs.substitute(replacement)));
    sum = sum + product;
  }
  return sum;
}

std::int64_t Size::evaluate(const std::function<std::int64_t(Symbol)> &valueOf) const {
  return isConstant() ? offset : substitute([&](Symbol symbol) { return Size(valueOf(symbol)); }).constant();
}

std::uint64_t Size::hash() const {
  std::uint64_t state = 0;
  // The finalizer of SplitMix64: each bit of a word reaches each bit of the state.
  auto mix = [&](std::uint64_t word) {
    state = (state ^ word) + 0x9e3779b97f4a7c15;
    state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
    state = (state ^ (state >> 27)) * 0x94d049bb133111eb;
    state ^= state >> 31;
  };
  mix(offset);
  for (const Term &term : terms()) {
    mix(term.coefficient);
    mix(term.factors.size());
    for (const Factor &factor : term.factors) {
      bool isSymbol = factor.kind == Factor::Kind::Symbol;
      mix(static_cast<std::uint64_t>(factor.kind));
      mix(isSymbol ? static_cast<std::uint64_t>(factor.symbol.kind) : factor.lhs.hash());
      mix(isSymbol ? factor.symbol.index : factor.rhs.hash());
    }
  }
  return state;
}

std::string Size::str(const std::function<std::string(Symbol)> &nameOf) const {
  auto print = [&](const Factor &factor) {
    constexpr const char *kFunctions[] = {"", "floordiv(", "min(", "max("};
    if (factor.kind != Factor::Kind::Symbol)
      return kFunctions[static_cast<int>(factor.kind)] + factor.lhs.str(nameOf) + ", " + factor.rhs.str(nameOf) + ")";
    std::string name = nameOf ? nameOf(factor.symbol) : "";
    return name.empty() ? static_cast<char>(factor.symbol.kind) + std::to_string(factor.symbol.index) : name;
  };
  std::string text;
  for (const Term &term : allTerms(*this)) {
    bool negative = term.coefficient < 0;
    text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    std::string product = std::to_string(term.coefficient).substr(negative);
    for (const Factor &factor : term.factors)
      product = (product == "1" ? "" : product + "*") + print(factor);
    text += product;
  }
  return text.empty() ? "0" : text;
}

} // namespace tj
