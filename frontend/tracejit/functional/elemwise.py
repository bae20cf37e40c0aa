"""Elementwise ops. Operands broadcast, and are promoted by MegEngine's rules."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tracejit import _core
from tracejit._ops import Operand, as_float, as_precise, as_tensor, composite, kind_of, widened, with_rule

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

# fmt: off
__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "clip", "copysign", "cos", "cosh",
    "div", "equal", "erf", "exp", "expm1", "floor", "floor_div", "greater", "greater_equal", "hypot", "isfinite",
    "isinf", "isnan", "left_shift", "less", "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "mod", "mul", "neg", "not_equal", "pow",
    "right_shift", "round", "sign", "sin", "sinh", "sqrt", "square", "sub", "tan", "tanh", "trunc",
]
# fmt: on

_op = _core.elementwise
_DOCSTRINGS = {
    "abs": "The absolute value; the lowest integer wraps.",
    "add": "`x + y`; integers wrap.",
    "ceil": "Rounds up.",
    "copysign": "The magnitude of `x`, with the sign of `y`.",
    "cos": "The cosine.",
    "div": "`x / y`, as floats.",
    "equal": "`x == y`.",
    "erf": "The error function.",
    "exp": "e to the power `x`.",
    "expm1": "`exp(x) - 1`, accurate near zero.",
    "floor": "Rounds down.",
    "floor_div": "`x // y`, rounded down.",
    "greater": "`x > y`.",
    "greater_equal": "`x >= y`.",
    "left_shift": "`x << y`; a count out of range gives 0.",
    "less": "`x < y`.",
    "less_equal": "`x <= y`.",
    "log": "The natural logarithm.",
    "log1p": "`log(1 + x)`, accurate near zero.",
    "logical_and": "`x & y`, of bools.",
    "logical_not": "`~x`, of bools.",
    "logical_or": "`x | y`, of bools.",
    "logical_xor": "`x ^ y`, of bools.",
    "maximum": "The larger; NaN if either is.",
    "minimum": "The smaller; NaN if either is.",
    "mod": "`x % y`. For floats it has the sign of `x`.",
    "mul": "`x * y`; integers wrap.",
    "neg": "`-x`; integers wrap.",
    "not_equal": "`x != y`; true if either is NaN.",
    "pow": "`x ** y`, as floats.",
    "right_shift": "`x >> y`; a count out of range leaves the sign.",
    "sin": "The sine.",
    "sqrt": "The square root.",
    "sub": "`x - y`; integers wrap.",
    "tanh": "The hyperbolic tangent.",
    "trunc": "Rounds toward zero.",
}


def _named(function: Callable[..., Tensor], name: str) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = _DOCSTRINGS.get(name)
    return function


# The extension's functions take no keywords, and cannot be pickled with a module that holds one.
def _unary(name: str) -> Callable[..., Tensor]:
    op = _op[name]
    return _named(lambda x: op(x), name)


def _binary(name: str) -> Callable[..., Tensor]:
    op = _op[name]
    return _named(lambda x, y: op(x, y), name)


def atan2(y: Operand, x: Operand) -> Tensor:
    """The angle of the point `(x, y)`, from -pi to pi."""
    return _op["atan2"](y, x)


neg, abs, floor, ceil, trunc, logical_not = map(_unary, "neg abs floor ceil trunc logical_not".split())
add, sub, mul, div, floor_div, mod, pow = map(_binary, "add sub mul div floor_div mod pow".split())
maximum, minimum, copysign = map(_binary, "maximum minimum copysign".split())
left_shift, right_shift = map(_binary, "left_shift right_shift".split())
equal, not_equal, less, less_equal = map(_binary, "equal not_equal less less_equal".split())
greater, greater_equal = map(_binary, "greater greater_equal".split())
logical_and, logical_or, logical_xor = map(_binary, "logical_and logical_or logical_xor".split())
select = _op["where"]

# Each math function of ops/Primitives.def is public under its name there. Type checkers know those that are named here.
if TYPE_CHECKING:
    sqrt = exp = expm1 = log = log1p = sin = cos = tanh = erf = neg
for _name, (_count, _summary) in _core.math_functions.items():
    _function = (_unary if _count == 1 else _binary)(_name)
    _function.__doc__ = f"{_summary}."
    globals().setdefault(_name, _function)
__all__ += sorted(_core.math_functions.keys() - set(__all__))

_LN2 = math.log(2)
_HUGE = 2.0**28  # From here on, 1 + x * x is x * x even in float64.


def float_formula(formula: Callable[..., Tensor], is_sensitive: bool = False) -> Callable[..., Tensor]:
    """A composite whose operands are promoted to one float type, and which is rounded to 16 bits only at its end."""

    @functools.wraps(formula)
    def op(*operands: Operand, **named: Operand) -> Tensor:
        operands = inspect.signature(formula).bind(*operands, **named).args if named else operands
        common = _core.common_type(formula.__name__, operands)
        dtype = common if kind_of(common) == "f" else np.dtype(np.float32)
        floats = [(as_precise if is_sensitive else as_float)(_core.cast(operand, dtype)) for operand in operands]
        return _core.cast(formula(*map(widened, floats)), floats[0].dtype)

    return composite(op)


def sloped(slopes: Callable[..., Sequence[Operand]]) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """For a formula whose ops would give the wrong gradient where it turns to another case. `slopes` takes its result
    and its operands, and gives the derivative by each."""

    def decorate(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @functools.wraps(formula)
        def op(*operands: Tensor) -> Tensor:
            result = formula(*operands)
            if not _core.records_gradients():
                return result
            spread = [_core.broadcast_to(operand, result.shape) for operand in operands]
            return with_rule(result, spread, lambda grad, *values: [grad * slope for slope in slopes(*values)])

        return op

    return decorate


def logistic(x: Tensor) -> Tensor:
    return 1 / (1 + exp(-x))


def lead(x: Tensor, y: Tensor) -> Tensor:
    """`x - y`, but zero for equal infinities."""
    return select((x == y) & (abs(x) == math.inf), 0, x - y)


def _sensitive_formula(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Under `autocast` it gives the high precision."""
    return float_formula(formula, is_sensitive=True)


@_sensitive_formula
def tan(x: Tensor) -> Tensor:
    """The tangent."""
    return sin(x) / cos(x)


@_sensitive_formula
def asin(x: Tensor) -> Tensor:
    """The inverse sine."""
    return atan2(x, sqrt((1 - x) * (1 + x)))


@_sensitive_formula
def acos(x: Tensor) -> Tensor:
    """The inverse cosine."""
    return atan2(sqrt((1 - x) * (1 + x)), x)


@_sensitive_formula
def atan(x: Tensor) -> Tensor:
    """The inverse tangent."""
    return atan2(x, 1)


def _half_exp(x: Tensor) -> Tensor:
    """exp(x) / 2, which is finite for a little longer than exp(x)."""
    root = exp(0.5 * x)
    return 0.5 * root * root


@_sensitive_formula
@sloped(lambda _, x: [cosh(x)])
def sinh(x: Tensor) -> Tensor:
    """The hyperbolic sine."""
    size = abs(x)
    grown = expm1(size)
    return copysign(select(size < 20, 0.5 * (grown + grown / (grown + 1)), _half_exp(size)), x)


@_sensitive_formula
@sloped(lambda _, x: [sinh(x)])
def cosh(x: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    half = _half_exp(abs(x))
    return half + 0.25 / half


@_sensitive_formula
@sloped(lambda _, x: [div(1, hypot(x, 1))])
def asinh(x: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    size = abs(x)
    near = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    return copysign(select(size < _HUGE, near, log(size) + _LN2), x)


@_sensitive_formula
@sloped(lambda _, x: [div(1, mul(sqrt(x - 1), sqrt(x + 1)))])
def acosh(x: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    excess = x - 1
    return select(x < _HUGE, log1p(excess + sqrt(excess) * sqrt(x + 1)), log(x) + _LN2)


@_sensitive_formula
@sloped(lambda _, x: [1 / ((1 - x) * (1 + x))])
def atanh(x: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    size = abs(x)
    return copysign(0.5 * log1p(2 * size / (1 - size)), x)


def _logarithm(x: Tensor, base: int) -> Tensor:
    """Exact at the powers of the base, as code that takes the floor of the result expects."""
    wide = _core.cast(x, np.float64)
    result = log(wide) / math.log(base)
    if x.dtype == np.float64:
        nearest = _op["rint"](result)
        result = select((abs(result - nearest) < 1e-9) & (pow(base, nearest) == wide), nearest, result)
    return _core.cast(result, x.dtype)


@_sensitive_formula
@sloped(lambda _, x: [1 / (x * _LN2)])
def log2(x: Tensor) -> Tensor:
    """The logarithm to the base 2, exact at its powers."""
    return _logarithm(x, 2)


@_sensitive_formula
@sloped(lambda _, x: [1 / (x * math.log(10))])
def log10(x: Tensor) -> Tensor:
    """The logarithm to the base 10, exact at its powers."""
    return _logarithm(x, 10)


@_sensitive_formula
@sloped(lambda _, x, y: [logistic(lead(x, y)), logistic(lead(y, x))])
def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    """`log(exp(x) + exp(y))`, without overflow."""
    return select(x == y, x + _LN2, maximum(x, y) + log1p(exp(-abs(x - y))))


@_sensitive_formula
@sloped(lambda length, *sides: [side / select(length == 0, 1, length) for side in sides])
def hypot(x: Tensor, y: Tensor) -> Tensor:
    """`sqrt(x * x + y * y)`, without overflow."""
    x, y = abs(x), abs(y)
    larger = maximum(x, y)
    ratio = select(larger == 0, 0, minimum(x, y) / larger)
    return select((x == math.inf) | (y == math.inf), math.inf, larger * sqrt(1 + ratio * ratio))


@composite
def square(x: Operand) -> Tensor:
    """`x * x`."""
    x = as_tensor(x)
    return mul(x, x)


@composite
def sign(x: Operand) -> Tensor:
    """-1, 0 or 1; NaN stays."""
    x = as_tensor(x)
    if x.dtype.kind in "ub":
        return _core.cast(x != 0, x.dtype)
    return select(x > 0, 1, select(x < 0, -1, abs(x)))


@composite
def round(x: Operand) -> Tensor:
    """Halves go away from zero."""
    x = as_tensor(x)
    if kind_of(x.dtype) != "f":
        return _core.cast(x, None)
    whole = trunc(x)
    return select(abs(x - whole) >= 0.5, whole + copysign(1, x), whole)


@composite
def isnan(inp: Operand) -> Tensor:
    """Where it is NaN."""
    inp = as_tensor(inp)
    return not_equal(inp, inp)


@composite
def isinf(inp: Operand) -> Tensor:
    """Where it is infinite, with either sign."""
    return equal(abs(as_float(inp)), math.inf)


@composite
def isfinite(inp: Operand) -> Tensor:
    """Where it is neither infinite nor NaN."""
    return less(abs(as_float(inp)), math.inf)


@composite
def clip(x: Operand, lower: Operand = None, upper: Operand = None) -> Tensor:
    """With reversed bounds, `lower` where `x <= lower`, and else `upper`."""
    if lower is None and upper is None:
        raise ValueError(f"{_core.current_line()}: clip: needs a lower or an upper bound")
    if lower is None or upper is None:
        return minimum(upper, x) if lower is None else maximum(lower, x)
    clipped = minimum(upper, maximum(lower, x))  # At a bound, the second operand gets the gradient.
    if type(lower) in (int, float) and type(upper) in (int, float) and lower <= upper:
        return clipped
    return select(less_equal(x, lower) & less(upper, lower), lower, clipped)
