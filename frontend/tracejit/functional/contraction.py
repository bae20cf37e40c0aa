"""Sums of products over labelled axes, as a chain of matrix products."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tracejit import _core
from tracejit._ops import Operand, composite

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["einsum", "tensordot"]

Labels: TypeAlias = tuple[int, ...]
"""One for each axis: a letter's code, or a negative number for an axis under an ellipsis, counted from its end."""
_Plan: TypeAlias = "int | tuple[_Plan, _Plan]"
"""An operand's number, or the two plans whose results are multiplied."""

_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")
_MAX_SEARCHED = 7  # The search takes 3 ** operands steps.
_TYPICAL_SIZE = 256  # Of a symbol. Looking at its value would tie the graph to it.


class _Term(NamedTuple):
    value: Tensor
    labels: Labels

    def size_of(self, labels: Iterable[int]) -> list[int]:
        shape = self.value.shape
        return [shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: Sequence[int]) -> Tensor:
        """With these axes, of which those that it lacks have size 1."""
        own = [label for label in labels if label in self.labels]
        value = self.value
        if tuple(own) != self.labels:
            value = _core.transpose(value, [self.labels.index(label) for label in own])
        return value if len(own) == len(labels) else value[tuple(slice(None) if i in own else None for i in labels)]

    def summed(self, kept: Iterable[int]) -> _Term:
        """Over all its other axes."""
        dropped = set(self.labels).difference(kept)
        if not dropped:
            return self
        dtype, axes = self.value.dtype, [self.labels.index(label) for label in dropped]
        total = _core.reduce("any" if dtype.kind == "b" else "sum", self.value, axes, False, dtype)
        return _Term(total, tuple(label for label in self.labels if label not in dropped))


def _fail(problem: str) -> ValueError:
    return _core.ShapeError(f"{_core.current_line()}: {problem}")


def _labels_of(term: str, rank: int) -> Labels:
    before, _, after = term.partition("...")
    return (*map(ord, before), *range(len(before) + len(after) - rank, 0), *map(ord, after))


@functools.lru_cache(maxsize=1024)
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[list[Labels], Labels] | str:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if not all(map(_TERM.fullmatch, [*terms, output])):
        return "each term must be letters and at most one '...'"
    if len(terms) != len(ranks):
        return f"there are {len(terms)} terms and {len(ranks)} operands"
    for term, rank in zip(terms, ranks, strict=True):
        if len(term) - 3 > rank if "." in term else len(term) != rank:
            return f"{term!r} does not fit an operand with {rank} axes"
    labels = [_labels_of(term, rank) for term, rank in zip(terms, ranks, strict=True)]
    used = [label for term in labels for label in term]
    if not arrow:
        return labels, tuple(sorted({label for label in used if label < 0 or used.count(label) == 1}))
    hidden = -min([0, *used])
    if hidden and "." not in output:
        return "the output needs a '...' too"
    result = _labels_of(output, len(output.replace(".", "")) + hidden)
    if len(set(result)) != len(result) or not set(result) <= set(used):
        return "each letter of the output must appear once there, and in an input"
    return labels, result


def parse_equation(equation: str, ranks: Iterable[int]) -> tuple[list[Labels], Labels]:
    parsed = _parse(equation, tuple(ranks))
    if isinstance(parsed, str):
        raise _fail(f"einsum: in {equation!r}, {parsed}")
    return parsed


def without_repeats(array: Tensor, labels: Labels) -> tuple[Tensor, Labels]:
    """Takes the diagonal of each label that repeats. Of a stand-in that is a view."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        if array.shape[pair[0]] != array.shape[pair[1]]:
            raise _fail(f"einsum: a letter repeats on axes of different sizes: {tuple(array.shape)}")
        others = [axis for axis in range(len(labels)) if axis not in pair]
        array = _core.diagonal(_core.transpose(array, others + pair))
        labels = (*(labels[axis] for axis in others), repeated[0])
    return array, labels


def _broadcast_away(terms: list[_Term]) -> list[_Term]:
    """Drops each axis of size 1 whose label is longer elsewhere."""
    sizes: dict[int, int] = {}
    for term in terms:
        for label, size in zip(term.labels, term.value.shape, strict=True):
            known = sizes.setdefault(label, size)
            if known is not size and known != size:
                if size != 1 and known != 1:
                    raise _fail(f"einsum: an axis has size {known} in one operand and {size} in another")
                sizes[label] = size if known == 1 else known
    result = []
    for term in terms:
        pairs = list(zip(term.labels, term.value.shape, strict=True))
        kept = tuple(label for label, size in pairs if size is sizes[label] or size == sizes[label])
        result.append(term if kept == term.labels else _Term(_core.reshape(term.value, term.size_of(kept)), kept))
    return result


@functools.lru_cache(maxsize=1024)
def _plan(terms: tuple[Labels, ...], output: Labels, sizes: tuple[tuple[int, int], ...]) -> _Plan:
    """The order with the fewest multiplications. Of very many operands, the cheapest pairs go first."""
    size_of = dict(sizes)

    @functools.cache
    def labels_left(group: frozenset[int]) -> set[int]:
        outside = set(output).union(*(term for i, term in enumerate(terms) if i not in group))
        return {label for i in group for label in terms[i]} & outside

    def work(first: frozenset[int], second: frozenset[int]) -> int:
        return math.prod(size_of[label] for label in labels_left(first) | labels_left(second))

    plans: dict[frozenset[int], _Plan] = {frozenset([i]): i for i in range(len(terms))}
    while len(plans) > _MAX_SEARCHED:
        a, b = min(itertools.combinations(plans, 2), key=lambda pair: work(*pair))
        plans[a | b] = plans.pop(a), plans.pop(b)

    @functools.cache
    def best(groups: tuple[frozenset[int], ...]) -> tuple[int, _Plan]:
        if len(groups) == 1:
            return 0, plans[groups[0]]
        options = []
        for count in range(1, len(groups)):
            for right in itertools.combinations(groups[:0:-1], count):
                sides = tuple(group for group in groups if group not in right), right[::-1]
                (left_work, left_plan), (right_work, right_plan) = map(best, sides)
                joining = work(*(frozenset().union(*side) for side in sides))
                options.append((left_work + right_work + joining, (left_plan, right_plan)))
        return min(options, key=lambda option: option[0])

    return best(tuple(plans))[1]


def _multiply(a: _Term, b: _Term, kept: Sequence[int]) -> _Term:
    """The result has those of `kept` that either has, in that order as far as it costs nothing."""
    a, b = a.summed([*kept, *b.labels]), b.summed([*kept, *a.labels])
    inner = [label for label in a.labels if label not in kept]
    free = [label for label in kept if (label in a.labels) != (label in b.labels)]
    if free and free[-1] in a.labels:
        a, b = b, a
    batch = [label for label in kept if label in a.labels and label in b.labels]
    rows, columns = ([label for label in free if label in term.labels] for term in (a, b))
    if not inner or not (rows or (columns and not batch)):
        # Written out, the product fuses with whatever computes its operands.
        order = max(a.labels, b.labels, key=len) + a.labels + b.labels if inner else kept
        labels = tuple(label for label in dict.fromkeys(order) if label in a.labels or label in b.labels)
        return _Term(a.arranged(labels) * b.arranged(labels), labels).summed(kept)

    def matrices(term: _Term, height: list[int], width: list[int]) -> Tensor:
        sizes = [*term.size_of(batch), math.prod(term.size_of(height)), math.prod(term.size_of(width))]
        return _core.reshape(term.arranged(batch + height + width), sizes)

    product = matrices(a, rows, inner) @ matrices(b, inner, columns)
    return _Term(_core.reshape(product, a.size_of(batch + rows) + b.size_of(columns)), (*batch, *rows, *columns))


def _labels_in(plan: _Plan, terms: Sequence[_Term]) -> Labels:
    return terms[plan].labels if isinstance(plan, int) else _labels_in(plan[0], terms) + _labels_in(plan[1], terms)


def _carry_out(plan: _Plan, terms: Sequence[_Term], kept: Labels) -> _Term:
    if isinstance(plan, int):
        return terms[plan].summed(kept)
    left, right = plan
    return _multiply(
        _carry_out(left, terms, tuple(dict.fromkeys(kept + _labels_in(right, terms)))),
        _carry_out(right, terms, tuple(dict.fromkeys(_labels_in(left, terms) + kept))),
        kept,
    )


def contract(operands: Sequence[Tensor], labels: Sequence[Labels], output: Labels) -> Tensor:
    """The operands have one dtype. Only for use in a composite."""
    terms = _broadcast_away([_Term(*without_repeats(*pair)) for pair in zip(operands, labels, strict=True)])
    sizes = {
        label: size if type(size) is int else _TYPICAL_SIZE
        for term in terms
        for label, size in zip(term.labels, term.value.shape, strict=True)
    }
    plan = _plan(tuple(term.labels for term in terms), output, tuple(sizes.items()))
    return _carry_out(plan, terms, output).arranged(output)[...]


def contract_axes(a: Tensor, b: Tensor, axes: int | Sequence[int | Sequence[int]]) -> Tensor:
    """`tensordot` for operands of one dtype. Only for use in a composite."""
    given = (range(a.ndim - axes, a.ndim), range(axes)) if isinstance(axes, int) else axes
    left, right = (
        [_core.normalize_axis(axis, operand.ndim) for axis in (side if isinstance(side, Sequence) else [side])]
        for operand, side in zip((a, b), given, strict=True)
    )
    if len(set(left)) != len(left) or len(set(right)) != len(right):
        raise _fail(f"tensordot: an axis is given twice: {axes}")
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise _fail(f"tensordot: the axes {left} of {tuple(a.shape)} do not match {right} of {tuple(b.shape)}")
    first = tuple(range(a.ndim))
    second = tuple(left[right.index(axis)] if axis in right else a.ndim + axis for axis in range(b.ndim))
    return contract([a, b], [first, second], tuple(label for label in first + second if label not in left))


def _promoted(name: str, operands: Sequence[Operand]) -> list[Tensor]:
    dtype = _core.common_type(name, operands)
    return [_core.convert(operand, dtype) for operand in operands]


@composite
def einsum(equation: str, *operands: Operand) -> Tensor:
    """As `numpy.einsum`. Three or more operands are multiplied in the order that takes the least work."""
    tensors = _promoted("einsum", operands)
    return contract(tensors, *parse_equation(equation, (tensor.ndim for tensor in tensors)))


@composite
def tensordot(a: Operand, b: Operand, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    """Sums over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes."""
    left, right = _promoted("tensordot", (a, b))
    return contract_axes(left, right, axes)
