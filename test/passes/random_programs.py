"""Seeded NumPy programs that mix views, reductions, products and writes.

All values are small whole numbers, so every order of summation is exact and results must equal NumPy's to the bit.
Run this file to try more seeds: `python random_programs.py FIRST COUNT`.
"""

import math
import random
import sys

import numpy as np

import tracejit as tj

SIZES = [1, 2, 3, 4, 5, 8, 9, 16, 17, 31, 32, 40, 64, 100, 257, 600, 2500, 40000]
MAX_ELEMENTS = 150_000
DTYPES = ["float32", "float32", "float64", "int32", "int16", "int64"]


class Program:
    """Python source, grown a line at a time while running it on sample inputs to learn the shapes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.dtype = self.random.choice(DTYPES)
        self.sizes = [*self.random.sample(SIZES, 3), self.random.choice([0, 1, 2, 7, 24, 24])]
        self.lines, self.values, self.arguments = [], {"np": np}, {}
        self.names, self.weights = [], {}
        self.argument(self.shape())
        steps = [self.unary, self.binary, self.binary, self.binary, self.reduce, self.reduce, self.normalize]
        steps += [self.transpose, self.reshape, self.slice, self.matmul, self.concat, self.take, self.write]
        for _ in range(self.random.randint(1, 14)):
            self.random.choice(steps)()
        results = [self.names[-1], *self.random.sample(self.names, min(len(self.names), self.random.randint(0, 2)))]
        body = "".join(f"    {line}\n" for line in self.lines)
        self.source = f"def program({', '.join(self.arguments)}):\n{body}    return {', '.join(results)},\n"

    def shape(self):
        while True:
            shape = [self.random.choice(self.sizes) for _ in range(self.random.choice([1, 2, 2, 2, 3, 3, 4]))]
            if math.prod(shape) <= MAX_ELEMENTS:
                return shape

    def argument(self, shape, contents=None):
        name = f"a{len(self.arguments)}"
        if contents is None:
            contents = self.data.integers(-3, 4, shape).astype(self.dtype)
            self.names.append(name)
        self.arguments[name] = (contents, self.random.choice(["dense"] * 5 + ["fortran", "spaced", "reversed"]))
        self.values[name] = contents.copy()
        return name

    def make_arguments(self):
        def lay_out(contents, layout):
            if layout == "spaced" and contents.ndim:
                return np.repeat(contents, 2, axis=-1)[..., ::2]
            if layout == "reversed" and contents.ndim:
                return contents[::-1].copy()[::-1]
            return contents.copy(order="F" if layout == "fortran" else "C")

        return [lay_out(*argument) for argument in self.arguments.values()]

    def pick(self):
        name = self.names[-1] if self.random.random() < 0.6 else self.random.choice(self.names)
        return name, np.shape(self.values[name])

    def partner(self, shape):
        """A value that broadcasts with `shape`, or a new argument that does."""
        for name in self.random.sample(self.names, len(self.names)):
            try:
                size = math.prod(np.broadcast_shapes(shape, np.shape(self.values[name])))
            except ValueError:
                continue
            if size <= MAX_ELEMENTS and self.random.random() < 0.6:
                return name
        return self.argument([self.random.choice([size, size, 1]) for size in shape][self.random.randint(0, 1) :])

    def add(self, expression):
        if np.max(np.abs(eval(expression, self.values).astype("float64")), initial=0) > 9:
            expression = f"np.clip({expression}, -9, 9)"
        name = f"v{len(self.lines)}"
        self.run(f"{name} = {expression}")
        self.names.append(name)

    def run(self, line):
        exec(line, self.values)
        self.lines.append(line)

    def unary(self):
        x, _ = self.pick()
        dear = f"np.floor(np.sqrt(np.abs({x}) + 0.5)).astype('{self.dtype}')"
        self.add(self.random.choice([f"-{x}", f"np.abs({x})", f"({x} * 2 - 1)", f"({x} // 2)", dear]))

    def binary(self):
        x, shape = self.pick()
        y = self.partner(shape)
        forms = [f"({x} + {y})", f"({x} * {y})", f"({y} - {x})", f"np.maximum({x}, {y})"]
        self.add(self.random.choice([*forms, f"np.where({x} > {y}, {y}, {x} + 1)"]))

    def reduction(self, x, shape, keepdims):
        axes = tuple(sorted(self.random.sample(range(len(shape)), self.random.randint(min(1, len(shape)), len(shape)))))
        if 0 in shape or self.random.random() < 0.6:
            # The remainder keeps every addend's effect, which a clip would hide.
            return f"(np.sum({x}, axis={axes}, keepdims={keepdims}) % 7).astype('{self.dtype}')"
        return f"np.{self.random.choice(['max', 'min'])}({x}, axis={axes}, keepdims={keepdims})"

    def reduce(self):
        self.add(self.reduction(*self.pick(), self.random.random() < 0.5))

    def normalize(self):
        x, shape = self.pick()
        self.add(f"({x} - {self.reduction(x, shape, True)})")

    def transpose(self):
        x, shape = self.pick()
        self.add(f"np.transpose({x}, {self.random.sample(range(len(shape)), len(shape))})")

    def reshape(self):
        x, shape = self.pick()
        left, target = math.prod(shape), []
        for _ in range(self.random.randint(0, 3)):
            target.append(self.random.choice([d for d in (1, 2, 3, 4, 8, *shape) if d and left % d == 0]))
            left //= target[-1]
        target.insert(self.random.randint(0, len(target)), -1)
        # Whether a reshape is a view depends on the layout, which a compiler is free to choose.
        self.add(f"(np.reshape({x}, {target}) + 0)")

    def window(self, shape):
        forms = [":", ":", "1:", ":-1", "::2", "::-1", "1:-1", "2::3"]
        return ", ".join(self.random.choice([*forms, "-1"] if size else forms) for size in shape) or "..."

    def slice(self):
        x, shape = self.pick()
        self.add(f"{x}[{self.window(shape)}]")

    def matmul(self):
        x, shape = self.pick()
        columns = self.random.choice([*self.sizes, 1, 48])
        if not shape or columns * max(math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]) > MAX_ELEMENTS:
            return
        batch = list(shape[:-2]) if self.random.random() < 0.5 else []
        if self.random.random() < 0.4:
            y = f"w{len(self.weights)}"
            self.weights[y] = self.values[y] = self.data.integers(-3, 4, [*batch, shape[-1], columns]).astype(
                self.dtype
            )
        elif self.random.random() < 0.4:
            y = f"np.swapaxes({self.argument([*batch, columns, shape[-1]])}, -1, -2)"
        else:
            y = self.argument([*batch, shape[-1], columns])
        self.add(f"({x} @ {y} % 7)")

    def concat(self):
        x, shape = self.pick()
        if shape and math.prod(shape) < MAX_ELEMENTS:
            self.add(f"np.concatenate([{x}, -{x}], axis={self.random.randrange(len(shape))})")

    def take(self):
        x, shape = self.pick()
        axis = self.random.randrange(len(shape)) if shape else None
        count = self.random.choice([1, 5, 19])
        if shape and shape[axis] and math.prod(shape) // shape[axis] * count <= MAX_ELEMENTS:
            indices = self.argument(None, self.data.integers(-shape[axis], shape[axis], count))
            self.add(f"np.take({x}, {indices}, axis={axis})")

    def write(self):
        x, shape = self.pick()
        if not shape:
            return
        window = self.window(shape)
        target = np.shape(eval(f"{x}[{window}]", self.values))
        source = self.random.choice([f"-{x}[{window}]", self.argument(list(target)), "2"])
        if target and self.random.random() < 0.4:
            source = f"-{x}[{window}][::-1]"
        self.run(f"{x}[{window}] = {source}")


def check(seed):
    program = Program(seed)
    scope = {"np": np, **program.weights}
    exec(compile(program.source, f"<program {seed}>", "exec"), scope)
    options = {
        "opt_level": program.random.choice([0, 1, 2, 2, 2, 2, 2, 2]),
        "capture_as_const": program.random.random() < 0.7,
        "symbolic_shape": program.random.random() < 0.35,
    }
    plain_arguments, traced_arguments = program.make_arguments(), program.make_arguments()
    expected = scope["program"](*plain_arguments)
    actual = tj.trace(scope["program"], **options)(*traced_arguments)
    context = f"seed {seed}, {options}, {[(a.shape, a.strides) for a in plain_arguments]}\n{program.source}"
    for got, wanted in zip([*actual, *traced_arguments], [*expected, *plain_arguments], strict=True):
        np.testing.assert_array_equal(got, wanted, err_msg=context, strict=True)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception as error:
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:1500]}", flush=True)
