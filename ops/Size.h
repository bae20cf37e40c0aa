// Sizes: constants, or canonical integer expressions of symbols.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tj {

struct Symbol {
  /// The value is the letter that the symbol prints with.
  enum class Kind : char {
    Extent = 's',  ///< Never negative.
    Integer = 'v', ///< Of either sign: a stride, or a number read from data.
    Loop = 'i',    ///< Inside a kernel: a loop index.
    Gathered = 'd' ///< Inside a kernel: an index that was loaded and checked.
  };
  Kind kind = Kind::Extent;
  /// Extents and integers share one numbering: their place in the graph's symbol table.
  std::int32_t index = 0;

  auto operator<=>(const Symbol &) const = default;
};

struct Term;

/// A polynomial with integer coefficients over symbols, floor divisions, minima and maxima. Equal polynomials have
/// one form, so `==` proves two sizes equal; `!=` does not prove that they differ. Constants never allocate.
/// Arithmetic that leaves 64 bits throws.
class Size {
public:
  Size(std::int64_t value = 0) : offset(value) {} // NOLINT(google-explicit-constructor)
  explicit Size(Symbol symbol);

  bool isConstant() const { return !variable; }
  /// The term without symbols; the whole value if `isConstant()`.
  std::int64_t constant() const { return offset; }
  /// The other terms, in canonical order.
  const std::vector<Term> &terms() const;
  std::optional<Symbol> asSymbol() const;

  /// Calls `visit` for each occurrence of a symbol.
  void forEachSymbol(const std::function<void(Symbol)> &visit) const;
  bool dependsOn(Symbol symbol) const;
  /// `c` such that this is `c * symbol + rest`, with `symbol` in neither; nothing if there is no such `c`.
  std::optional<Size> coefficientOf(Symbol symbol) const;
  Size substitute(const std::function<Size(Symbol)> &replacement) const;
  std::int64_t evaluate(const std::function<std::int64_t(Symbol)> &valueOf) const;
  /// True if the form alone shows that the value is never negative.
  bool isKnownNonNegative() const;

  std::uint64_t hash() const;
  /// Such as "2*s0*s1 + floordiv(s2, 4) - 1". `nameOf` may supply the user's names for symbols.
  std::string str(const std::function<std::string(Symbol)> &nameOf = {}) const;

  friend Size operator+(const Size &a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);
  friend bool operator==(const Size &a, const Size &b) {
    return a.offset == b.offset && (a.variable == b.variable || a.hasTermsOf(b));
  }
  /// An arbitrary total order, for sorting and maps. It does not compare values.
  static std::strong_ordering order(const Size &a, const Size &b);
  /// Sorts and merges `terms`.
  static Size fromTerms(std::int64_t constant, std::vector<Term> terms);

private:
  bool hasTermsOf(const Size &other) const;

  std::int64_t offset;
  std::shared_ptr<const std::vector<Term>> variable;
};

/// What polynomial arithmetic cannot look into.
struct Factor {
  enum class Kind : std::uint8_t { Symbol, FloorDiv, Min, Max };
  Kind kind = Kind::Symbol;
  Symbol symbol; ///< Of a `Kind::Symbol`.
  Size lhs, rhs; ///< Of the other kinds.

  bool operator==(const Factor &) const = default;
};

struct Term {
  std::int64_t coefficient = 1;
  std::vector<Factor> factors;

  bool operator==(const Term &) const = default;
};

Size operator-(const Size &a);
Size operator-(const Size &a, const Size &b);
/// Rounds down, as Python does. A divisor that is 0 at run time gives 0; a constant 0 throws.
Size floorDiv(const Size &a, const Size &b);
Size ceilDiv(const Size &a, const Size &b);
/// `a - b * floorDiv(a, b)`. It has no form of its own, so splitting an index and joining it again cancels out.
Size mod(const Size &a, const Size &b);
Size min(const Size &a, const Size &b);
Size max(const Size &a, const Size &b);
/// The quotient, if the form shows that `b` divides `a`.
std::optional<Size> exactDiv(const Size &a, const Size &b);
/// The size that a factor stands for, simplified.
Size combine(Factor::Kind kind, const Size &lhs, const Size &rhs);

} // namespace tj
