"""Random programs that have a gradient, each with a NumPy twin in float64. Every line keeps values near 1."""

import math

import numpy as np
import references
from programs import Unsuitable, require

import tracejit.functional as F

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 70]
MAX_ELEMENTS = 20_000
SCOPE = {"np": np, "F": F, "plain": references}

# A row is for both kinds of array, with `X` for `np` or `F`; or it is a pair, whose second is for Tensors or None.
UNARY = [
    *(f"X.{name}({{x}})" for name in "sin cos tanh".split()),
    *(f"X.{name}(X.tanh({{x}}))" for name in "exp expm1 tan sinh cosh square".split()),
    *(f"X.{name}({{x}} * {{x}} + 0.5)" for name in "log log1p log2 log10 sqrt".split()),
    *((f"np.arc{name}({{x}})", f"F.a{name}({{x}})") for name in ["tan", "sinh"]),
    *((f"np.arc{name}(np.sin({{x}}) * 0.8)", f"F.a{name}(F.sin({{x}}) * 0.8)") for name in ["sin", "cos", "tanh"]),
    ("np.arccosh({x} * {x} + 1.5)", "F.acosh({x} * {x} + 1.5)"),
    "-{x} * 0.5 + 1",
    "X.log(1 + X.exp(X.sin({x})))",
    ("1 / (1 + np.exp(-{x}))", "F.sigmoid({x})"),
    ("{x} / (1 + np.exp(-{x}))", "F.silu({x})"),
    ("np.logaddexp({x}, 0)", "F.softplus({x})"),
    (None, "F.erf({x})", "plain.erf({x})"),
    (None, "F.gelu({x})", "{x} * (1 + plain.erf({x} * 0.5**0.5)) / 2"),
    ("np.cbrt({x} * {x} + 1)", None),
]
BINARY = [
    *["{x} + {y}", "{x} - {y}", "{x} * X.tanh({y})"] * 2,
    "{x} / ({y} * {y} + 1)",
    "(X.sin({x}) + 2) ** X.cos({y})",
    "X.logaddexp({x}, {y})",
    "X.hypot({x}, X.cos({y}) + 2)",
    ("np.arctan2({x}, np.cos({y}) + 2)", "F.atan2({x}, F.cos({y}) + 2)"),
    ("np.exp(np.sin({x}) + 1j * {y}).imag", "F.imag(F.exp(F.complex(F.sin({x}), {y})))"),
]
ALONG = [
    *(f"X.{name}({{x}}, axis={{axis}}, keepdims={{keep}})" for name in ["mean", "mean", "var"]),
    "X.sum({x}, axis={axis}, keepdims={keep}) / {size} ** 0.5",
    "X.prod(1 + X.sin({x}) / {size}, axis={axis}, keepdims={keep})",
    "X.cumsum({x}, axis={axis}) / {size} ** 0.5",
    ("np.cumprod(1 + np.sin({x}) / {size}, axis={axis})", None),
    (None, "F.softmax({x}, {axis})", "plain.softmax({x}, {axis})"),
    (None, "F.logsoftmax({x}, {axis})", "np.log(plain.softmax({x}, {axis}))"),
    ("np.concatenate([{x}, {x}[::-1] * 2], axis={axis})", "F.concat([{x}, {x}[::-1] * 2], axis={axis})"),
    "X.roll({x}, 2, axis={axis})",
    "X.repeat({x}, 2, axis={axis})",
    "X.swapaxes({x}, 0, {axis})",
    "{x}[{before}::-2]",
    "{x}[{before}{size} // 2 :]",
    "{x}[{before}None]",
    "{x}.reshape({size}, -1)",
    "X.pad({x}, [(1, 2)] * {x}.ndim)",
]
WITH_CORNERS = [
    *(f"X.{name}({{x}}, axis={{axis}}, keepdims={{keep}})" for name in ["max", "min"]),
    *(f"X.{name}({{x}}, {{x}}[::-1] * 0.5)" for name in ["maximum", "minimum", "copysign"]),
    *((f"np.{name}.accumulate({{x}}, axis={{axis}})", None) for name in ["maximum", "minimum"]),
    "abs({x})",
    "X.clip({x}, -0.5, 0.7)",
    "X.where({x} > 0, {x} * 0.5, X.sin({x}))",
    "{x} - X.floor({x})",
    ("np.fmod({x}, np.cos({x}) * 0.1 + 0.7)", "{x} % (F.cos({x}) * 0.1 + 0.7)"),
    ("{x} % 0.7", None),
    "({x}[{x} > 0] ** 2).sum() / {x}.size + {x}",
    ("np.maximum({x}, 0)", "F.relu({x})"),
    ("np.sort({x}, axis={axis})", "F.sort({x}, dim={axis})[0]"),
    ("np.sort({x})[..., ::-1][..., :3]", "F.topk({x}, 3)[0]"),
]
CONTROL = [
    "F.cond({x}.mean() > 0, lambda: F.sin({x}), lambda: {x}[::-1] * 0.5)",
    "F.while_loop(lambda n, v: n < 2, lambda n, v: (n + 1, F.sin(v[::-1]) * {x}), (0, {x}))[1]",
    "F.scan(lambda s, row: (F.tanh(s * 0.5 + row),) * 2, {x}[-1], {x})[1]",
]
PLAIN_CONTROL = [
    "np.sin({x}) if {x}.mean() > 0 else {x}[::-1] * 0.5",
    "np.sin((np.sin({x}[::-1]) * {x})[::-1]) * {x}",
    "plain.recurrence({x}[-1], {x})",
]


def _forms(row):
    """For ndarrays, for Tensors, and for the twin."""
    if isinstance(row, str):
        row = row.replace("X.", "np."), row.replace("X.", "F.")
    return row if len(row) == 3 else (*row, row[0])


class SmoothProgram:
    def __init__(self, random, of_tensors):
        self.random, self.of_tensors = random, of_tensors
        self.data = np.random.default_rng(random.randrange(1000))
        self.lines, self.twin_lines, self.names = [], [], []
        self.arguments, self.constants, self.values = {}, {}, dict(SCOPE)

        shape = [random.choice(SIZES) for _ in range(random.choice([2, 1, 2, 3, 4, 4]))]
        while math.prod(shape) > MAX_ELEMENTS // 4:
            shape[shape.index(max(shape))] //= 3
        self.names.append(self.argument(shape))
        steps = [self.unary, self.binary, self.along, self.corner] * 2 + [self.matmul, self.take, self.write]
        steps += [self.convolve, self.pool, self.attend, self.normalize, self.control] if of_tensors else [self.scatter]
        wanted = random.randint(1, 8)
        for _ in range(4 * wanted):
            if len(self.lines) < wanted:
                try:
                    random.choice(steps)(self.names[-1] if random.random() < 0.7 else random.choice(self.names))
                except Unsuitable:
                    continue
        results = dict.fromkeys([self.names[-1], random.choice(self.names)])
        self.loss = " + ".join(f"({x} * {self.constant(self.normal(self.values[x].shape))}).sum()" for x in results)

    def source(self, twin=False):
        body = "".join(f"    {line}\n" for line in (self.twin_lines if twin else self.lines))
        return f"def program({', '.join(self.arguments)}):\n{body}    return {self.loss}\n"

    def __str__(self):
        arrays = self.arguments | self.constants
        return "".join(f"# {name}: {list(array.shape)}\n" for name, array in arrays.items()) + self.source()

    def function(self, convert=None):
        """The twin, or the program with its constants converted."""
        scope = SCOPE | {name: convert(array) if convert else array for name, array in self.constants.items()}
        exec(compile(self.source(twin=not convert), "<program>", "exec"), scope)
        return scope["program"]

    def normal(self, shape, scale=1.0):
        require(math.prod(shape) <= MAX_ELEMENTS)
        return np.asarray(self.data.standard_normal(shape) * scale, np.float32).astype(np.float64)

    def argument(self, shape, scale=1.0):
        name = f"a{len(self.arguments)}"
        self.values[name] = self.arguments[name] = self.normal(shape, scale)
        return name

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.values[name] = self.constants[name] = array
        return name

    def shape_of(self, x, least_rank=1):
        require(self.values[x].ndim >= least_rank)
        return self.values[x].shape

    def add(self, *rows, then=None, **fields):
        """A value by one of the rows. `then` is a statement that changes it, as `{v}`."""
        forms = self.random.choice([forms for forms in map(_forms, rows) if forms[self.of_tensors]])
        name = f"v{len(self.lines)}"
        line, twin_line = (
            f"{name} = {form}; {then or 'pass'}".removesuffix("; pass").format(v=name, **fields)
            for form in (forms[self.of_tensors], forms[2])
        )
        exec(twin_line, self.values)
        require(0 < self.values[name].size <= MAX_ELEMENTS and self.values[name].ndim <= 6)
        require(np.abs(self.values[name]).max() < 30)
        self.lines.append(line)
        self.twin_lines.append(twin_line)
        self.names.append(name)
        return name

    def without_ties(self, x):
        """Where elements are equal, a gradient is a convention."""
        return self.add("{x} * 0.5 + {y}", x=x, y=self.argument(self.shape_of(x)))

    def places(self, size, count):
        return self.constant(self.data.integers(-size, size, count, np.int32))

    def unary(self, x):
        self.add(*UNARY, x=x)

    def binary(self, x):
        shape, y = self.values[x].shape, self.random.choice(self.names)
        if self.values[y].shape != shape:
            y = self.argument([self.random.choice([size, size, 1]) for size in shape][self.random.randint(0, 1) :])
        self.add(*BINARY, x=x, y=y)

    def along(self, x, rows=ALONG):
        shape = self.shape_of(x)
        axis = self.random.randrange(len(shape))
        self.add(*rows, x=x, axis=axis, size=shape[axis], before=":, " * axis, keep=self.random.random() < 0.5)

    def corner(self, x):
        self.along(self.without_ties(x), WITH_CORNERS)

    def matmul(self, x):
        *batch, depth = self.shape_of(x)
        shape = [*batch[: -1 if self.random.random() < 0.4 else 0], depth, self.random.choice(SIZES)]
        self.add("{x} @ {y}", x=x, y=self.argument(shape, depth**-0.5))

    def take(self, x):
        axis = self.random.randrange(len(shape := self.shape_of(x)))
        self.add(
            "{x}[{before}{i}]", x=x, before=":, " * axis, i=self.places(shape[axis], self.random.choice([3, 40, 5000]))
        )

    def write(self, x):
        size, *row = self.shape_of(x)
        if self.random.random() < 0.5:
            self.add("{x} * 1", then="{v}[::2] = {x}[::-2] * {y}", x=x, y=self.argument(row))
        else:
            self.add("{x} * 1", then="{v}[{i}] = {y}", x=x, i=self.places(size, 5), y=self.argument([5, *row]))

    def scatter(self, x):
        size, *row = self.shape_of(x)
        ufunc = self.random.choice(["add", "multiply", "maximum", "minimum"])
        fields = {"x": self.without_ties(x), "i": self.places(size, 5), "y": self.argument([5, *row])}
        self.add("{x} * 1", then=f"np.{ufunc}.at({{v}}, {{i}}, {{y}})", **fields)

    def images(self, x):
        shape = self.shape_of(x, least_rank=2)
        if len(shape) != 4:
            x = self.add("{x}.reshape(1, -1, *{x}.shape[-2:])", x=x)
        size = self.random.choice([3, 3, 1, 2, 5])
        fields = {
            "size": size,
            "stride": self.random.choice([1, 1, 2, 3]),
            "padding": self.random.randint(0, size // 2),
        }
        return x, fields, min(shape[-2:]) + 2 * fields["padding"]

    def convolve(self, x):
        x, fields, room = self.images(x)
        channels, size, outputs = self.values[x].shape[1], fields["size"], self.random.choice([1, 3, 16, 20])
        if self.random.random() < 0.2:
            kernels = self.argument([channels, outputs, size, size], 1 / size / channels**0.5)
            row = None, "F.conv_transpose2d({x}, {k}, stride={stride})", "plain.conv_transpose2d({x}, {k}, {stride})"
            self.add(row, x=x, k=kernels, **fields)
            return
        groups, dilation = self.random.choice([1, 1, math.gcd(channels, 2), channels]), self.random.choice([1, 1, 2])
        require((size - 1) * dilation < room)
        shape = [groups, 1 if groups > 2 else outputs, channels // groups, size, size]
        row = (
            None,
            "F.conv2d({x}, {k}[0] if {groups} == 1 else {k}, None, {stride}, {padding}, {dilation}, {groups})",
            "plain.conv2d({x}, {k}, {stride}, {padding}, {dilation})",
        )
        self.add(
            row, x=x, k=self.argument(shape, 1 / size / shape[2] ** 0.5), dilation=dilation, groups=groups, **fields
        )

    def pool(self, x):
        x, fields, room = self.images(x)
        require(fields["size"] <= room)
        window = "{x}, {size}, {stride}, {padding}"
        rows = [
            (None, f"F.max_pool2d({window})", f"plain.windows({window}, fill=-np.inf).max((4, 5))"),
            (None, f"F.avg_pool2d({window}, 'average')", f"plain.windows({window}).mean((4, 5))"),
        ]
        self.add(*rows, x=self.without_ties(x), **fields)

    def attend(self, x):
        *batch, _, depth = self.shape_of(x, least_rank=2)
        length = self.random.choice(SIZES)
        keys, values = (self.argument([*batch, length, width]) for width in (depth, self.random.choice(SIZES)))
        row = (
            None,
            "F.scaled_dot_product_attention({x}, {k}, {w}, is_causal={causal})",
            "plain.attention({x}, {k}, {w}, {causal})",
        )
        self.add(row, x=x, k=keys, w=values, causal=self.random.random() < 0.5)

    def normalize(self, x):
        shape = self.shape_of(x)
        rows = [(None, "F.layer_norm({x}, {x}.shape[-1], False, eps=0.1)", "plain.normalized({x}, -1)")]
        if len(shape) == 4:
            rows.append((None, "F.batch_norm({x}, training=True, eps=0.1)", "plain.normalized({x}, (0, 2, 3))"))
        self.add(*rows, x=x)

    def control(self, x):
        require(self.shape_of(x) and abs(self.values[x].mean()) > 1e-3)
        self.add(*((None, *pair) for pair in zip(CONTROL, PLAIN_CONTROL, strict=True)), x=x)
