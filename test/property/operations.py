"""The elementwise operations and reductions that random programs draw from."""

from dataclasses import dataclass

EXACT, ROUNDED, APPROXIMATE = "exact", "rounded", "approximate"


@dataclass(frozen=True)
class Operation:
    numpy: str
    tensor: str | None
    """The same for Tensors, if they have it."""
    kinds: str
    """The dtype kinds that it takes."""
    accuracy: str = EXACT
    """A ROUNDED result may fuse into a later sum. An APPROXIMATE one is within a few ULP."""
    result: str | None = None
    """The dtype that Tensors give, if not their operand's."""


def _same(text, kinds, accuracy=EXACT, result=None):
    return Operation(text, text, kinds, accuracy, result)


def _function(name, tensor_name, kinds, accuracy=EXACT, result=None, operands="{x}"):
    return Operation(f"np.{name}({operands})", tensor_name and f"F.{tensor_name}({operands})", kinds, accuracy, result)


def _binary(name, tensor_name, kinds, accuracy=EXACT, result=None):
    return _function(name, tensor_name, kinds, accuracy, result, "{x}, {y}")


REAL, NUMBER, ANY = "biuf", "iufc", "biufc"

UNARY = [
    _same("-{x}", NUMBER),
    _same("abs({x})", "iuf"),
    _same("{x} + 1", NUMBER),
    _same("{x} * 2 - 1", "iuf", ROUNDED),
    _same("{x} * 0", "iuf"),
    _same("{x} - {x}", NUMBER),
    _same("{x} // 3", "iuf"),
    _same("{x} / 3", "f"),
    _same("{x} ** 2", "f", ROUNDED),
    Operation("{x} ** 3", None, "iu"),
    _same("{x} > 0", "iuf", result="bool"),
    _same("~{x}", "b"),
    Operation("~{x}", None, "iu"),
    Operation("{x} % 5", None, "iuf"),
    Operation("np.clip({x}, 0, 2) + 0", "F.clip({x}, 0, 2) + 0", "iuf"),
    Operation("np.nan_to_num({x})", None, REAL),
    Operation("np.conj({x})", None, "c"),
    Operation("{x}.real - {x}.imag", None, "c"),
    Operation("abs({x})", None, "c", APPROXIMATE),
    *(_function(name, name, "f") for name in ["floor", "ceil", "trunc", "sqrt"]),
    *(_function(name, name, "f", result="bool") for name in ["isnan", "isinf", "isfinite"]),
    _function("rint", None, "f"),
    _function("sign", "sign", "iu"),
    _function("reciprocal", None, "f"),
    _function("logical_not", None, REAL),
    *(_function(name, name, "f", APPROXIMATE) for name in "expm1 log log1p log2 log10 tan tanh sinh cosh".split()),
    *(_function(name, name, "fc", APPROXIMATE) for name in ["exp", "sin", "cos"]),
    *(_function(f"arc{name}", f"a{name}", "f", APPROXIMATE) for name in "sin cos tan sinh cosh tanh".split()),
    *(_function(name, None, "f", APPROXIMATE) for name in ["exp2", "cbrt", "deg2rad"]),
]

QUOTIENT = _same("{x} / {y}", "f")
BINARY = [
    *[_same("{x} + {y}", NUMBER), _same("{x} - {y}", NUMBER), _same("{x} * {y}", NUMBER, ROUNDED)] * 3,
    QUOTIENT,
    Operation("{x} / {y}", None, "c", APPROXIMATE),
    _same("{x} // {y}", "iuf"),
    _same("{x} % {y}", "iu"),
    Operation("{x} % {y}", None, "f"),
    Operation("np.fmod({x}, {y})", "{x} % {y}", "f"),
    Operation("{x} ** {y}", None, "iu"),
    _same("{x} ** {y}", "f", APPROXIMATE),
    *(_same(f"{{x}} {symbol} {{y}}", "iu") for symbol in ["<<", ">>"]),
    *(_same(f"{{x}} {symbol} {{y}}", "b") for symbol in "&|^"),
    *(Operation(f"{{x}} {symbol} {{y}}", None, "biu") for symbol in "&|^"),
    *(_same(f"{{x}} {symbol} {{y}}", REAL, result="bool") for symbol in ["<", "<=", ">", ">="]),
    *(_same(f"{{x}} {symbol} {{y}}", ANY, result="bool") for symbol in ["==", "!="]),
    # Of 0.0 and -0.0 either may win, and adding 0 hides which.
    *(
        Operation(f"np.{name}({{x}}, {{y}}) + 0", f"F.{name}({{x}}, {{y}}) + 0", "iuf")
        for name in ["maximum", "minimum"]
    ),
    *(Operation(f"np.{name}({{x}}, {{y}}) + 0", None, "iuf") for name in ["fmax", "fmin"]),
    Operation("np.where({x} > {y}, {y}, {x})", "F.where({x} > {y}, {y}, {x})", REAL),
    Operation("np.add({x}, {y}, out=({x} - {y})[...], where={x} != {y})", None, NUMBER),
    _binary("logical_and", None, REAL),
    Operation("np.copysign({x}, np.where({y} < 0, {y}, 1))", "F.copysign({x}, F.where({y} < 0, {y}, 1))", "f"),
    Operation("np.searchsorted(np.sort({x}, axis=None), {y})", None, REAL),
    Operation("np.searchsorted(np.sort({x}, axis=None), {y}, side='right')", None, REAL),
    _binary("arctan2", "atan2", "f", APPROXIMATE),
    _binary("hypot", "hypot", "f", APPROXIMATE),
    _binary("logaddexp", "logaddexp", "f", APPROXIMATE),
]


def _reduction(name, tensor_name, kinds, accuracy=EXACT, result=None):
    return _function(name, tensor_name, kinds, accuracy, result, "{x}, axis={axes}, keepdims={keep}")


def _along(name, tensor_name, kinds, result=None):
    return _function(name, tensor_name, kinds, result=result, operands="{x}, axis={axis}")


SUMS = [
    *[_reduction("sum", "sum", NUMBER)] * 4,
    _reduction("sum", None, "b"),
    _reduction("nansum", None, "f"),
    Operation(
        "np.mean({x}, axis={axes}, keepdims={keep})", "F.mean({x}, {axes}, {keep}).astype({x}.dtype)", "f", APPROXIMATE
    ),
    _along("cumsum", "cumsum", "iuf"),
]
"""These need an operand that adds up exactly in any order."""

OTHER_REDUCTIONS = [
    *[_reduction("max", "max", REAL), _reduction("min", "min", REAL)] * 2,
    _reduction("prod", "prod", "iu"),
    _reduction("any", None, REAL),
    _reduction("all", None, REAL),
    _reduction("count_nonzero", None, REAL),
    _along("argmax", "argmax", REAL, "int32"),
    _along("argmin", "argmin", REAL, "int32"),
    _along("cumprod", None, "iu"),
    *(_along(f"{name}.accumulate", None, REAL) for name in ["maximum", "minimum"]),
    Operation("np.sort({x})[..., ::-1][..., :3]", "F.topk({x}, 3)[0]", REAL),
    Operation("np.sort({x}, axis={axis})", "F.sort({x}, dim={axis})[0]", REAL),
    Operation("np.argsort({x}, axis={axis}, kind='stable')", "F.sort({x}, dim={axis})[1]", REAL, result="int32"),
]
