"""Fits the polynomials of the vector math, and prints Coefficients.h. Needs mpmath, and takes about a minute.

python passes/emit/fit_coefficients.py | clang-format-22 --assume-filename=x.h > passes/emit/Coefficients.h
"""

from collections.abc import Callable, Sequence
from typing import Any

from mpmath import mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Real = Any
Function = Callable[[Real], Real]

F32, F64 = 24, 53  # Bits of precision.
NODES = 160
ROUNDS = 30
TABLE_WORDS = 20  # Of 2/pi: enough for the largest float64.


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def nodes(low: Real, high: Real) -> list[Real]:
    """Chebyshev's, which crowd at the ends as the error's peaks do, and miss the removable singularities."""
    return [(low + high) / 2 + (high - low) / 2 * mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]


def minimax(rows: Sequence[Sequence[Real]], targets: Sequence[Real], bits: int) -> tuple[list[Real], Real]:
    """The numbers of `bits` bits that make the largest `|row . c - target|` about least, and that error.

    Lawson's iteration finds weights under which least squares is minimax. Coefficients are then rounded one by one,
    and those that remain are fitted again to make up for it.
    """
    count = len(rows[0])
    columns = list(zip(*rows, strict=True))

    def solve(weights: Sequence[Real], fixed: Sequence[Real]) -> list[Real]:
        free = columns[len(fixed) :]
        rest = [target - mp.fdot(row[: len(fixed)], fixed) for row, target in zip(rows, targets, strict=True)]
        scaled = [[w * x for w, x in zip(weights, column, strict=True)] for column in free]
        gram = mp.matrix([[mp.fdot(a, b) for b in free] for a in scaled])
        return [*fixed, *mp.lu_solve(gram, mp.matrix([mp.fdot(a, rest) for a in scaled]))]

    def errors(coefficients: Sequence[Real]) -> list[Real]:
        return [abs(mp.fdot(row, coefficients) - target) for row, target in zip(rows, targets, strict=True)]

    weights = [mp.one] * len(rows)
    for _ in range(ROUNDS):
        current = errors(solve(weights, []))
        peak = max(current)
        weights = [w * (e / peak + 0.01) for w, e in zip(weights, current, strict=True)]
    fixed: list[Real] = []
    for i in range(count):
        fixed.append(rounded(solve(weights, fixed)[i], bits))
    return fixed, max(errors(fixed))


def print_array(name: str, comment: str, values: Sequence[Real]) -> None:
    literals = (float(value).hex().replace("0000000p", "p") for value in values)
    print(f"/// {comment}\nconstexpr std::array k{name}{{{', '.join(literals)}}};")


def polynomial(
    name: str, formula: str, function: Function, weight: Function, span: tuple[Real, Real], terms: dict[int, int]
) -> None:
    """Fits `function` for each precision in `terms`. `weight` turns its error into the result's relative error."""
    points = nodes(*(mp.mpf(end) for end in span))
    for bits, count in terms.items():
        rows = [[weight(x) * x**i for i in range(count)] for x in points]
        coefficients, error = minimax(rows, [weight(x) * function(x) for x in points], bits)
        suffix = "32" if bits == F32 else "64"
        print_array(name + suffix, f"{formula}, to {float(error):.1e}.", coefficients)


def pieces(name: str, comment: str, value: Real, widths: Sequence[int]) -> None:
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(value - sum(parts), bits))
    print_array(name, comment, parts)


def odd_tail(function: Function) -> Function:
    """P such that function(x) = x + x^3 P(x^2)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def exponentials() -> None:
    half = mp.ln2 / 2 * 1.001

    def tail(r: Real) -> Real:
        return (mp.expm1(r) - r) / r**2

    span = (-half, half)
    polynomial(
        "Exp", "exp(r) = 1 + r P(r)", lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r), span, {F32: 5, F64: 11}
    )
    polynomial("Expm1Of", "expm1(r) = r + r^2 P(r)", tail, lambda r: r**2 / mp.expm1(r), span, {F32: 5, F64: 11})
    polynomial("ShortExp", "exp(r) = 1 + r P(r)", lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r), span, {F64: 7})
    formula = "tanh(r) = r + r^3 P(r^2)"
    polynomial("Tanh", formula, odd_tail(mp.tanh), lambda z: z, (0, (half / 2) ** 2), {F32: 2, F64: 6})
    pieces("Ln2Of32", "ln 2 in pieces; the first has an exact product with an exponent.", mp.ln2, [15, F32])
    pieces("Ln2Of64", "The same for f64.", mp.ln2, [41, F64])


def logarithms() -> None:
    span = (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1)
    formula = "log(1 + f) = f + f^2 P(f)"
    polynomial("Log", formula, lambda f: (mp.log1p(f) - f) / f**2, lambda f: f**2 / mp.log1p(f), span, {F32: 8})

    def tail(z: Real) -> Real:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    span = (0, ((mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)) ** 2)
    polynomial("Atanh", "2 atanh(s) = 2 s + s^3 P(s^2)", tail, lambda z: z / 2, span, {F64: 7})
    polynomial("ShortAtanh", "2 atanh(s) = 2 s + s^3 P(s^2)", tail, lambda z: z / 2, span, {F64: 4})
    formula = "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)"
    polynomial("LongAtanh", formula, lambda z: (tail(z) - mp.mpf(2) / 3) / z, lambda z: z * z / 2, span, {F64: 8})
    pieces("TwoThirds", "2/3 in two pieces.", mp.mpf(2) / 3, [F64, F64])


def error_function() -> None:
    def exponent(x: Real) -> Real:
        return mp.log(mp.erfc(x), 2) / x

    formula = "erfc(x) = 2^(x P(x)) up to 4"
    polynomial("Erfc", formula, exponent, lambda x: x * mp.ln2 * mp.erfc(x) / mp.erf(x), (0, 4), {F32: 8})
    half = mp.mpf(0.501)
    formula = "2^r - 1 = r P(r)"
    polynomial("Exp2m1Of", formula, lambda r: mp.powm1(2, r) / r, lambda r: r / mp.powm1(2, r), (-half, half), {F32: 6})
    formula = "erf(x) = x + x P(x^2) up to 1"
    polynomial("ErfNear", formula, lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda _: 1, (0, 1), {F64: 12})
    formula = "erfc(1 + t) = exp(P(t)) up to 6"
    polynomial("ErfFar", formula, lambda t: mp.log(mp.erfc(1 + t)), lambda t: mp.erfc(1 + t), (0, 5), {F64: 17})


def trigonometry() -> None:
    # Rounding a large argument's quadrant can leave a little more than pi/4.
    span = (0, (mp.pi / 4 * 1.02) ** 2)
    polynomial("Sin", "sin(r) = r + r^3 P(r^2)", odd_tail(mp.sin), lambda z: z, span, {F32: 3, F64: 6})
    formula = "cos(r) = 1 + r^2 P(r^2)"
    polynomial("Cos", formula, lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z, span, {F32: 4, F64: 7})
    polynomial("Atan", "atan(t) = t + t^3 P(t^2)", odd_tail(mp.atan), lambda z: z, (0, 1), {F32: 8, F64: 20})
    pieces("HalfPi32", "pi/2 in pieces, for use with fused multiply-add.", mp.pi / 2, [F32] * 3)
    pieces("HalfPi64", "The same for f64.", mp.pi / 2, [F64] * 3)
    pieces("ShortHalfPi32", "pi/2 in pieces with exact products, up to 2^13.", mp.pi / 2, [11, 11, 11, 11, F32])
    pieces("ShortHalfPi64", "The same for f64, up to 2^20.", mp.pi / 2, [33, 33, 33, F64])
    with mp.workprec(64 * TABLE_WORDS + 64):
        bits = int(mp.floor(mp.ldexp(2 / mp.pi, 64 * (TABLE_WORDS - 1))))
    words = (f"0x{(bits >> 64 * i) % 2**64:016x}" for i in reversed(range(TABLE_WORDS)))
    print("/// The bits of 2/pi, with one word before the point.")
    print(f"constexpr std::array<std::uint64_t, {TABLE_WORDS}> kTwoOverPi{{{', '.join(words)}}};")


def main() -> None:
    mp.prec = 400
    print("// Written by fit_coefficients.py. Polynomials start at the constant term; errors are relative.")
    print("#pragma once\n\n#include <array>\n#include <cstdint>\n\nnamespace tj::emit {\n")
    print("// NOLINTBEGIN(modernize-use-std-numbers)")
    for group in (exponentials, logarithms, error_function, trigonometry):
        group()
        print()
    print("// NOLINTEND(modernize-use-std-numbers)\n\n} // namespace tj::emit")


if __name__ == "__main__":
    main()
