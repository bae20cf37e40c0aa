"""The ufuncs that are formulas of primitives. Each takes Tensors of the dtypes that NumPy would compute in."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit import functional as F
from tracejit._numpy.lowering import expect
from tracejit._ops import widened
from tracejit.functional.elemwise import lead, logistic, select, sloped

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

_LN2 = math.log(2)


def _wide(x: Tensor) -> Tensor:
    return _core.cast(x, np.float64)


def _is_finite_and_not_zero(x: Tensor) -> Tensor:
    return F.isfinite(x) & (x != 0)


def _cbrt(x: Tensor) -> Tensor:
    size = abs(widened(x))
    root: Tensor = size ** (1 / 3)
    root = root - (root - size / (root * root)) / 3  # The exponent was rounded, which a step of Newton's makes up for.
    return select(_is_finite_and_not_zero(x), _core.cast(F.copysign(root, x), x.dtype), x)


def _ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """In three factors, each of which a float64 holds."""
    whole = F.clip(_wide(exponent), -2200, 2200)
    third = F.trunc(whole / 3)
    factor = F.pow(2, third)
    return _wide(x) * F.pow(2, whole - 2 * third) * factor * factor


def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    is_ordinary = _is_finite_and_not_zero(x)
    guess = select(is_ordinary, F.floor(F.log(abs(_wide(x))) / _LN2) + 1, 0)
    size = abs(_ldexp(x, -guess))
    exponent = select(is_ordinary, select(size >= 1, guess + 1, select(size < 0.5, guess - 1, guess)), 0)
    return _ldexp(x, -exponent), exponent


def _modf(x: Tensor) -> tuple[Tensor, Tensor]:
    whole = F.trunc(x)
    return F.copysign(select(F.isinf(x), 0, x - whole), x), whole


def _divmod(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    dividend, divisor = (_core.stand_in_for(operand, False) for operand in (x, y))  # Tensors take the dividend's sign.
    return dividend // divisor, dividend % divisor


def _magnitude(x: Tensor) -> Tensor:
    """Unsigned, so that the lowest integer has one."""
    return _core.cast(abs(x), f"u{x.dtype.itemsize}")


def _gcd(x: Tensor, y: Tensor) -> Tensor:
    def step(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return select(b != 0, b, a), a % b

    a, b = _magnitude(x), _magnitude(y)
    divisor: Tensor = F.while_loop(
        lambda a, b: _core.reduce("any", b, None, False, None), step, (a + 0 * b, b + 0 * a)
    )[0]
    return divisor


def _bitwise_count(x: Tensor) -> Tensor:
    bits = _core.cast(_magnitude(x), np.uint64)
    for width in (1, 2, 4):  # Neighbouring fields are added, until each byte holds its own count.
        fields = (2**64 - 1) // (2**width + 1)
        bits = _bitwise_and(bits, fields) + _bitwise_and(bits >> width, fields)
    return (bits * (2**64 // 255)) >> 56


def _bitwise_and(x: Tensor, mask: int) -> Tensor:
    return _core.cast(_core.stand_in_for(x, False) & mask, None)


def _power_of_integers(base: Tensor, exponent: Tensor) -> Tensor:
    expect(base.dtype.kind == "i")
    is_used = _core.cast(base, bool) | True  # An empty base takes no power.
    _core.require_none((exponent < 0) & is_used, "an integer has a negative power")
    unsigned = f"u{base.dtype.itemsize}"  # Products wrap alike with and without a sign.
    return np.power(*(_core.stand_in_for(_core.cast(x, unsigned), False) for x in (base, exponent)))  # type: ignore[no-any-return]


@sloped(lambda _, x, y: [logistic(_LN2 * lead(x, y)), logistic(_LN2 * lead(y, x))])
def _logaddexp2(x: Tensor, y: Tensor) -> Tensor:
    x, y = widened(x), widened(y)
    return select(x == y, x + 1, F.maximum(x, y) + F.log1p(F.exp(-_LN2 * abs(x - y))) / _LN2)


def _reciprocal(x: Tensor) -> Tensor:
    expect(x.dtype.kind in "fc")
    return 1 / x


FORMULAS: dict[str, Callable[..., Any]] = {
    "tan": F.tan,
    "arcsin": F.asin,
    "arccos": F.acos,
    "arctan": F.atan,
    "sinh": F.sinh,
    "cosh": F.cosh,
    "arcsinh": F.asinh,
    "arccosh": F.acosh,
    "arctanh": F.atanh,
    "log2": F.log2,
    "log10": F.log10,
    "logaddexp": F.logaddexp,
    "logaddexp2": _logaddexp2,
    "hypot": F.hypot,
    "square": F.square,
    "sign": F.sign,
    "isnan": F.isnan,
    "isinf": F.isinf,
    "isfinite": F.isfinite,
    "fabs": F.abs,
    "float_power": F.pow,
    "positive": F.copy,
    "conjugate": F.conj,
    "exp2": lambda x: F.pow(2, x),
    "cbrt": _cbrt,
    "reciprocal": _reciprocal,
    "signbit": lambda x: F.copysign(1, x) < 0,
    "heaviside": lambda x, at_zero: select(x == 0, at_zero, select(x < 0, 0, select(x > 0, 1, x))),
    "fmax": lambda x, y: select((x >= y) | (y != y), x, y),
    "fmin": lambda x, y: select((x <= y) | (y != y), x, y),
    "deg2rad": lambda x: widened(x) * (math.pi / 180),
    "radians": lambda x: widened(x) * (math.pi / 180),
    "rad2deg": lambda x: widened(x) * (180 / math.pi),
    "degrees": lambda x: widened(x) * (180 / math.pi),
    "floor": F.floor,
    "ceil": F.ceil,
    "trunc": F.trunc,
    "ldexp": _ldexp,
    "frexp": _frexp,
    "modf": _modf,
    "divmod": _divmod,
    "gcd": _gcd,
    "lcm": lambda x, y: _magnitude(x) // _gcd(x, y) * _magnitude(y),
    "bitwise_count": _bitwise_count,
    "scipy.special.erf": F.erf,
    "scipy.special.expit": lambda x: 1 / (1 + F.exp(-x)),
}


def _turned(z: Tensor, quarters: int) -> Tensor:
    """Times i or -i, with no NaN from a product of zero and infinity."""
    return F.complex(-F.imag(z), F.real(z)) if quarters > 0 else F.complex(F.imag(z), -F.real(z))


def _scaled(z: Tensor, factor: Any) -> Tensor:
    return F.complex(F.real(z) * factor, F.imag(z) * factor)


def _direction(z: Tensor) -> Tensor:
    size = abs(z)

    def part(own: Tensor, other: Tensor) -> Tensor:
        at_infinity = select(F.isinf(other), select(F.isinf(own), math.nan, 0 * F.copysign(1, own)), F.copysign(1, own))
        return select(size == 0, 0, select(F.isinf(own) | F.isinf(other), at_infinity, own / size))

    return F.complex(part(F.real(z), F.imag(z)), part(F.imag(z), F.real(z)))


_COMPLEX_FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: FORMULAS[name] for name in "square isnan float_power positive conjugate reciprocal fmax fmin".split()},
    "tan": lambda z: _turned(F.tanh(_turned(z, 1)), -1),
    "sinh": lambda z: _turned(F.sin(_turned(z, 1)), -1),
    "cosh": lambda z: F.cos(_turned(z, 1)),
    "exp2": lambda z: F.exp(_scaled(z, _LN2)),
    "log2": lambda z: _scaled(F.log(z), 1 / _LN2),
    "log10": lambda z: _scaled(F.log(z), 1 / math.log(10)),
    "sign": _direction,
    "isinf": lambda z: F.isinf(F.real(z)) | F.isinf(F.imag(z)),
    "isfinite": lambda z: F.isfinite(F.real(z)) & F.isfinite(F.imag(z)),
}


def evaluate(name: str, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """The results, perhaps in wider dtypes than NumPy's."""
    table = _COMPLEX_FORMULAS if operands[0].dtype.kind == "c" else FORMULAS
    formula = _power_of_integers if name == "power" else table.get(name)
    if formula is None:
        raise _core.NoLowering
    results = formula(*operands)
    return results if isinstance(results, tuple) else [results]
