"""Random programs, for NumPy or for Tensors, each with a NumPy twin that gives the right results.

A program grows a line at a time while its twin runs on the arguments. So each line can be checked to have only one
right result, in whatever order sums are taken, and most results must equal the twin's to the bit. A value that may be
rounded otherwise is returned with a tolerance, and is used again only once it is rounded to a coarse grid.
"""

import math
import warnings

import numpy as np
from arrays import DTYPES, LAYOUTS, lay_out, make_contents
from operations import APPROXIMATE, BINARY, EXACT, OTHER_REDUCTIONS, QUOTIENT, SUMS, UNARY

import tracejit as tj
import tracejit.functional as F

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 40, 64, 65, 100, 257, 600, 2500, 40000]
MAX_ELEMENTS = 150_000
WIDER = {"f": np.longdouble, "c": np.clongdouble}


class Unsuitable(Exception):
    """The line would be an error, or would have several right results."""


def require(condition):
    if not condition:
        raise Unsuitable


def margin(value):
    """How far an approximate result may be from NumPy's, which has errors of its own."""
    limits = np.finfo(value.dtype)
    return (2 if value.dtype == np.float16 else 16) * float(limits.eps) * (np.abs(value).astype(np.float64) + 1)


def adds_exactly(values, terms, power=1):
    """Whether any `terms` products of `power` of the values have the same sum in every order."""
    if values.dtype.kind not in "fc":
        return True
    finite = values[np.isfinite(values)]
    largest = float(np.abs(finite).max(initial=0))
    limit = 2.0 ** np.finfo(values.dtype).nmant
    return largest < limit and largest**power * terms < limit and np.array_equal(finite, np.rint(finite))


class Program:
    def __init__(self, random, of_tensors):
        self.random, self.of_tensors = random, of_tensors
        self.strict_math = random.random() < 0.3
        self.dtype = random.choice(DTYPES)
        self.sizes = [random.choice(SIZES) for _ in range(3)] + [random.choice([24, 24, 7, 2, 1, 0])]
        self.lines, self.twin_lines = [], []
        self.arguments, self.weights, self.values = {}, {}, {"np": np}
        self.names, self.approximate = [], []

        self.argument(self.shape())
        steps = [self.unary, self.binary, self.reduce] * 3 + [self.binary, self.cast, self.normalize, self.write]
        steps += [self.transpose, self.reshape, self.slice, self.matmul, self.rearrange, self.take, self.compress]
        steps += [self.write_fields]
        steps += [self.scatter, self.control] if of_tensors else [self.scatter, self.update, self.contract]
        wanted = random.randint(1, 16)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for _ in range(4 * wanted):
                if len(self.lines) < wanted:
                    try:
                        random.choice(steps)()
                    except Unsuitable:
                        continue
        others = [random.choice(self.names) for _ in range(random.randint(0, 2))]
        self.results = [self.names[-1], *others, *self.approximate]

    def source(self, twin=False):
        body = "".join(f"    {line}\n" for line in (self.twin_lines if twin else self.lines))
        return f"def program({', '.join(self.arguments)}):\n{body}    return {', '.join(self.results)},\n"

    def __str__(self):
        arrays = self.arguments | {name: (contents, "weight") for name, contents in self.weights.items()}
        notes = "".join(f"# {name}: {a.dtype}{list(a.shape)} {layout}\n" for name, (a, layout) in arrays.items())
        return f"# strict_math={self.strict_math}\n{notes}{self.source()}"

    def function(self, twin=False):
        scope = {"np": np, "F": F, **dict(zip(self.weights, self.wrap(self.weights.values(), twin), strict=True))}
        exec(compile(self.source(twin), "<program>", "exec"), scope)
        return scope["program"]

    def make_arguments(self, twin=False):
        return self.wrap([lay_out(*argument) for argument in self.arguments.values()], twin)

    def wrap(self, arrays, twin):
        return [tj.Tensor(a, dtype=a.dtype) for a in arrays] if self.of_tensors and not twin else list(arrays)

    # Operands.

    def shape(self):
        shape = [self.random.choice(self.sizes) for _ in range(self.random.choice([2, 1, 2, 2, 3, 3, 4, 0]))]
        while math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
            shape.remove(max(shape))
        return shape

    def argument(self, shape, dtype=None):
        require(math.prod(shape) <= MAX_ELEMENTS)
        self.names.append(self.given(make_contents(self.random, shape, dtype or self.dtype)))
        return self.names[-1]

    def given(self, contents):
        name = f"a{len(self.arguments)}"
        self.arguments[name] = (np.asarray(contents), self.random.choice(LAYOUTS))
        self.values[name] = lay_out(*self.arguments[name])
        return name

    def pick(self, least_rank=0):
        name = self.names[-1] if self.random.random() < 0.6 else self.random.choice(self.names)
        require(self.values[name].ndim >= least_rank)
        return name, self.values[name]

    def partner(self, value):
        """A value that broadcasts with this one, and for Tensors has its dtype."""
        name = self.random.choice(self.names)
        other = self.values[name]
        aligned = all(
            1 in pair or pair[0] == pair[1] for pair in zip(value.shape[::-1], other.shape[::-1], strict=False)
        )
        if aligned and (other.dtype == value.dtype or not self.of_tensors):
            require(math.prod(np.broadcast_shapes(value.shape, other.shape)) <= MAX_ELEMENTS)
            return name
        shape = [self.random.choice([size, size, 1]) for size in value.shape][self.random.randint(0, 1) :]
        mixes = not self.of_tensors and self.random.random() < 0.3
        return self.argument(shape, self.random.choice(DTYPES) if mixes else value.dtype)

    def choose(self, operations, *values):
        kinds = {value.dtype.kind for value in values}
        fitting = [row for row in operations if kinds <= set(row.kinds) and (row.tensor or not self.of_tensors)]
        require(fitting)
        return self.random.choice(fitting)

    def window(self, shape):
        forms = [":", ":", "1:", ":-1", "::2", "::-1", "1:-1", "2::3", "-2::-2"]
        return ", ".join(self.random.choice([*forms, "-1"] if size else forms) for size in shape) or "..."

    def places(self, size):
        require(size > 0)
        data = np.random.default_rng(self.random.randrange(1000))
        return self.given(data.integers(-size, size, self.random.choice([5, 1, 19, 70]), np.int32))

    def whole(self, name, terms, power=1):
        """The value, made fit for an exact sum if it is not."""
        value = self.values[name]
        if value.dtype.kind == "f" and not adds_exactly(value, terms, power):
            name = self.add(f"np.floor(np.clip({name}, -3, 3)) + 0", f"F.floor(F.clip({name}, -3, 3)) + 0")
        require(adds_exactly(self.values[name], terms, power))
        return name

    # Lines.

    def evaluate(self, expression, scope=None):
        try:
            return eval(expression, self.values | (scope or {}))
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            raise Unsuitable from error

    def run(self, twin_line, line=None):
        exec(twin_line, self.values)
        self.twin_lines.append(twin_line)
        self.lines.append(line if self.of_tensors and line else twin_line)

    def add(self, expression, for_tensors=None, dtype=None, is_exact=True):
        value = self.evaluate(expression)
        require(isinstance(value, np.ndarray | np.generic) and value.size <= MAX_ELEMENTS)
        name = f"v{len(self.lines)}"
        twin = f"np.array({expression}).astype('{dtype or value.dtype}')" if self.of_tensors else expression
        self.run(f"{name} = {twin}", f"{name} = {for_tensors or expression}")
        if is_exact or value.dtype.kind not in "fc":
            self.names.append(name)
            return name
        self.approximate.append(name)
        require(value.dtype.kind == "f" and np.all(margin(value)[np.isfinite(value)] < 0.01))
        ends = [np.floor(value.astype(np.float64) * 2 + 0.3 + 4 * sign * margin(value)) for sign in (-1, 1)]
        require(np.array_equal(*(end[np.isfinite(value)] for end in ends)))
        return self.add(f"np.floor({name} * 2 + 0.3)", f"F.floor({name} * 2 + 0.3)")

    def apply(self, operation, operands, suffix="", **fields):
        values = [self.values[name] for name in operands.values()]
        expression = operation.numpy.format(**operands, **fields)
        result = self.evaluate(expression)
        if any(value.dtype.kind == "c" for value in values):  # NumPy's own special cases vary with the CPU.
            require(all(np.all(np.abs(each) < 1e4) for each in [*values, result]))
        is_exact = operation.accuracy == EXACT
        if operation.accuracy != APPROXIMATE and not is_exact and result.dtype.kind in WIDER:
            wider = {name: self.values[name].astype(WIDER[result.dtype.kind]) for name in operands.values()}
            is_exact = np.array_equal(result, self.evaluate(expression, wider), equal_nan=True)
            is_exact |= self.strict_math and result.dtype.kind == "f"
            require(is_exact or np.all(np.abs(result[np.isfinite(result)]) < np.finfo(result.dtype).max / 4))
        suffix = suffix if result.dtype.kind in "fc" else ""
        for_tensors = operation.tensor and operation.tensor.format(**operands, **fields) + suffix
        dtype = operation.result or values[0].dtype
        return self.add(expression + suffix, for_tensors, dtype if self.of_tensors else None, is_exact)

    # Steps.

    def unary(self):
        x, value = self.pick()
        self.apply(self.choose(UNARY, value), {"x": x})

    def binary(self):
        x, value = self.pick()
        y = self.partner(value)
        operation = self.choose(BINARY, value, self.values[y])
        if operation is QUOTIENT and self.of_tensors and np.all((value == self.values[y]) | np.isnan(value)):
            require(not np.any((value == 0) | np.isinf(value)))  # Where the compiler sees y / y, these give 1.
        self.apply(operation, {"x": x, "y": y})

    def cast(self):
        x, value = self.pick()
        dtype = np.dtype(self.random.choice(DTYPES))
        require(value.dtype.kind != "c" or dtype.kind == "c")
        if value.dtype.kind == "f" and dtype.kind in "iu":  # NumPy leaves other values unspecified.
            require(np.all((value > (-100 if dtype.kind == "i" else -1)) & (value < 100)))
        self.add(f"{x}.astype('{dtype}')")

    def reduce(self, keep=None):
        x, value = self.pick(least_rank=1)
        axis = self.random.randrange(value.ndim)
        axes = tuple(other for other in range(value.ndim) if other == axis or self.random.random() < 0.4)
        operation = self.choose(SUMS + OTHER_REDUCTIONS, value)
        if operation in SUMS:
            x = self.whole(x, math.prod(value.shape[axis] for axis in axes))
        keep = keep or self.random.random() < 0.5
        return x, self.apply(operation, {"x": x}, " + 0", axis=axis, axes=axes, keep=keep)

    def normalize(self):
        x, reduced = self.reduce(keep=True)
        require(self.values[x].dtype == self.values[reduced].dtype and self.values[x].ndim == self.values[reduced].ndim)
        self.add(f"{x} - {reduced}")

    def transpose(self):
        x, value = self.pick(least_rank=2)
        self.add(f"{x}.transpose({self.random.sample(range(value.ndim), value.ndim)})")

    def reshape(self):
        x, value = self.pick()
        left, target = value.size, []
        for _ in range(self.random.randint(0, 3)):
            target.append(self.random.choice([d for d in (1, 2, 3, 4, 8, *value.shape) if d and left % d == 0]))
            left //= target[-1]
        target.insert(self.random.randint(0, len(target)), -1)
        self.add(f"{x}.reshape({target})")

    def slice(self):
        x, value = self.pick()
        self.add(f"{x}[{self.window(value.shape)}]")

    def rearrange(self):
        x, value = self.pick(least_rank=1)
        axis = self.random.randrange(value.ndim)
        widths = [(self.random.randint(0, 2), self.random.randint(0, 1)) for _ in value.shape]
        mode = self.random.choice(["constant", "edge", "reflect"])
        require(mode == "constant" or min(value.shape) > 2)
        forms = [
            (f"np.concatenate([{x}, {x}[::-1]], axis={axis})", f"F.concat([{x}, {x}[::-1]], axis={axis})"),
            *(
                (f"np.{call}", f"F.{call}")
                for call in [
                    f"stack([{x}[::-1], {x}], axis={axis})",
                    f"stack([{x}, {x}[::-1], {x}[..., ::-1]], axis=-1)",
                    f"roll({x}, {self.random.choice([2, 1, -1, 20])}, axis={axis})",
                    f"repeat({x}, 3, axis={axis})",
                    f"tile({x}, (2,))",
                    f"pad({x}, {widths}, mode='{mode}')",
                ]
            ),
        ]
        rearranged = self.add(*self.random.choice(forms))
        if value.dtype.kind != "b" and self.random.random() < 0.6:  # A consumer reads the parts where they lie.
            self.add(f"{rearranged} - {rearranged}[::-1]")

    def matmul(self):
        x, value = self.pick(least_rank=1)
        require(value.dtype.kind != "b")
        *batch, depth = value.shape
        batch, columns = batch[:-1] if self.random.random() < 0.5 else [], self.random.choice([*self.sizes, 1, 48])
        require(math.prod([*batch, depth, columns]) <= MAX_ELEMENTS)
        require(math.prod([*value.shape[:-1], columns]) <= MAX_ELEMENTS)
        x = self.whole(x, 3 * depth)
        contents = np.random.default_rng(depth).integers(-3, 4, [*batch, depth, columns]).astype(value.dtype)
        require(value.dtype.kind != "c" or np.all(np.isfinite(value)))
        form = self.random.choice(["live", "weight", "transposed"])
        if form == "weight":
            y = f"w{len(self.weights)}"
            self.weights[y] = self.values[y] = contents
        else:
            order = [*range(len(batch)), len(batch) + 1, len(batch)]
            y = (
                self.given(contents)
                if form == "live"
                else f"{self.given(contents.transpose(order))}.transpose({order})"
            )
        self.add(f"{x} @ {y} + 0")

    def contract(self):
        x, value = self.pick(least_rank=1)
        require(value.dtype.kind in "iuf" and np.all(np.isfinite(value)))
        x = self.whole(x, value.size, power=2)
        first = "abcdefghijklmnop"[: value.ndim]
        second = "".join(self.random.choice([letter, letter, letter.upper()]) for letter in first)
        kept = [letter for letter in sorted({*first, *second}) if self.random.random() < 0.5]
        require(math.prod(value.shape[first.index(letter.lower())] for letter in {*first, *second}) <= MAX_ELEMENTS)
        require(adds_exactly(self.values[x], MAX_ELEMENTS, power=2))
        self.add(f"np.einsum('{first},{second}->{''.join(self.random.sample(kept, len(kept)))}', {x}, {x}) + 0")

    def take(self):
        x, value = self.pick(least_rank=1)
        axis = self.random.randrange(value.ndim)
        taken = f"{x}[{':, ' * axis}{self.places(value.shape[axis])}]"
        self.add(f"{taken}.copy()", taken)  # NumPy leaves its layout open, which decides if a reshape shares writes.

    def compress(self):
        """A size that depends on data, and then goes away again."""
        x, value = self.pick(least_rank=1)
        require(value.dtype.kind in "iuf")
        x = self.whole(x, value.size)
        mask = self.given(make_contents(self.random, value.shape[: self.random.randint(1, value.ndim)], "bool"))
        self.add(f"{x}[{mask}].sum(axis=0) + 0", dtype=value.dtype)

    def target(self):
        x, value = self.pick(least_rank=1)
        require(value.flags.writeable and not any(np.shares_memory(value, self.values[v]) for v in self.approximate))
        return x, value

    def write(self):
        x, value = self.target()
        window = self.window(value.shape)
        shape = self.evaluate(f"{x}[{window}]").shape
        own = f"{x}[{window}]" + ("[::-1]" if shape else "")
        self.run(f"{x}[{window}] = {self.random.choice([own, 1, None]) or self.argument(shape, value.dtype)}")

    def write_fields(self):
        x, value = self.target()
        require(value.shape[-1] <= 8 and value.dtype.kind != "b")
        source = self.random.choice([x, self.argument(value.shape, value.dtype)])
        width = self.random.randint(1, 3)
        starts = range(0, value.shape[-1], width)
        for start in self.random.sample(starts, len(starts)):
            fields = f"[..., {start}:{start + width}]"
            self.run(f"{x}{fields} = {source}[::-1]{fields} + {start}")

    def update(self):
        x, value = self.target()
        window = self.window(value.shape)
        symbol = self.random.choice({"b": "|^", "f": "+-", "c": "+-"}.get(value.dtype.kind, "+-*^"))
        self.run(f"{x}[{window}] {symbol}= {x}[::-1][{window}]")

    def scatter(self):
        x, value = self.target()
        axis = self.random.randrange(value.ndim)
        key = f"{':, ' * axis}{self.places(value.shape[axis])}"
        if self.random.random() < 0.4:
            mask = self.given(make_contents(self.random, value.shape[: axis + 1], "bool"))
            forms = [1, f"{x}[::-1][{mask}]"] + [f"{x}[{mask}] - {x}[::-1][{mask}] + 1"] * (value.dtype.kind != "b")
            self.run(f"{x}[{mask}] = {self.random.choice(forms)}")
        elif value.dtype.kind in "iu" and not self.of_tensors and self.random.random() < 0.5:
            ufunc = self.random.choice(["add", "multiply", "maximum", "minimum"])
            values = self.argument(self.evaluate(f"{x}[{key}]").shape, value.dtype)
            self.run(f"np.{ufunc}.at({x}, np.s_[{key}], {values})")
        else:
            self.run(f"{x}[{key}] = {self.argument(self.evaluate(f'{x}[{key}]').shape, value.dtype)}")

    def control(self):
        x, value = self.pick(least_rank=1)
        require(value.dtype.kind in "iuf" and value.size)
        first, rounds = f"{x}.reshape(-1)[0]", self.random.randint(0, 2)
        form = self.random.choice(["cond", "while", "scan"])
        if form == "cond":
            arms = f"lambda v: v[::-1] + 1, lambda v: v, {x}"
            self.add(f"{x}[::-1] + 1 if {first} > 0 else {x}", f"F.cond({first} > 0, {arms})")
        elif form == "while":
            unrolled = x
            for _ in range(rounds):
                unrolled = f"({unrolled}[::-1] - {x})"
            self.add(
                unrolled, f"F.while_loop(lambda n, v: n < {rounds}, lambda n, v: (n + 1, v[::-1] - {x}), (0, {x}))[1]"
            )
        else:
            x, order = self.whole(x, len(value)), self.random.choice([1, -1])
            scan = f"F.scan(lambda s, row: (s + row, s + row), F.zeros_like({x}[0]), {x}, reverse={order < 0})[1]"
            self.add(f"np.cumsum({x}[::{order}], axis=0)[::{order}] + 0", f"{scan} + 0", value.dtype)
