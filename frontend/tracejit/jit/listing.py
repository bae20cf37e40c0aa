"""Makes a file's listing: the graph after level 1, in which each call of a composite is one operator, and everything
has MegEngine's kinds and names."""

from __future__ import annotations

import bisect
import collections
import enum
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tracejit.core.ops.builtin import MODE_NAMES

INPUT, CONSTANT = "Host2DeviceCopy", "ImmutableTensor"

# fmt: off
_PRIMITIVE_MODES = {"neg": "NEGATE", "div": "TRUE_DIV", "ne": "NEQ", "le": "LEQ", "rem": "MOD"}
_PRIMITIVE_TYPES = {
    "cast": "TypeCvt", "select": "Where", "transpose": "Dimshuffle", "slice": "Subtensor", "matmul": "MatrixMul",
    "update_slice": "SetSubtensor", "size_value": "GetVarShape", "iota": "Linspace", "input": INPUT,
}
_COMPOSITE_TYPES = {
    "astype": "TypeCvt", "matmul": "MatrixMul", "convolution": "ConvolutionForward", "batch_norm": "BatchNormForward",
    "transposed_convolution": "ConvolutionBackwardData", "max_pool2d": "PoolingForward", "avg_pool2d": "PoolingForward",
    "adaptive_max_pool2d": "AdaptivePoolingForward", "adaptive_avg_pool2d": "AdaptivePoolingForward",
    "index": "IndexingMultiAxisVec", "assign": "IndexingSetMultiAxisVec", "uniform": "UniformRNG",
    "normal": "GaussianRNG", "pad": "Padding", "sort": "Argsort", "topk": "TopK", "nms": "NMSKeep",
}
# fmt: on
_REDUCTIONS = {"sum": "SUM", "prod": "PRODUCT", "mean": "MEAN", "max": "MAX", "min": "MIN"}
_COMMUTATIVE = frozenset("ADD MUL MAX MIN EQ NEQ AND OR XOR".split())


class Mark(enum.IntEnum):
    """Mirrors `Mark::Kind` in frontend/core/Trace.h."""

    SCOPE = 0
    COMPOSITE = 1
    NAME = 2


@dataclass(eq=False)
class _Value:
    primitive: _Primitive
    dtype: str
    shape: list[int | str]
    name: str = ""
    id: int = -1


@dataclass(eq=False)
class _Primitive:
    name: str
    origin: int
    operands: list[_Value]
    params: dict[str, Any]
    results: list[_Value] = field(default_factory=list)
    call: tuple[int, str] | None = None
    """The call of a composite that it is part of, with its number."""
    is_constant: bool = False


@dataclass(eq=False)
class _Operator:
    type: str
    params: dict[str, Any]
    scope: str
    inputs: list[_Value]
    outputs: list[_Value]
    id: int = -1
    name: str = ""

    @property
    def kind(self) -> str:
        return str(self.params["mode"]) if self.type == "Elemwise" else self.type.removesuffix("Forward")


class _Timeline:
    """What the marks of one kind say of each node."""

    def __init__(self, marks: Iterable[tuple[int, int, str]], kind: Mark) -> None:
        self._marks = [(-1, ""), *((node, text) for own, node, text in marks if own == kind)]

    def at(self, node: int) -> tuple[int, str]:
        number = bisect.bisect_right(self._marks, node, key=lambda mark: mark[0]) - 1
        return number, self._marks[number][1]


def _camel_case(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def _describe(last: _Primitive) -> tuple[str, dict[str, Any]]:
    """The type and parameters of the operator that ends in this primitive."""
    if last.call is None:
        if "mode" in last.params and last.name not in _PRIMITIVE_TYPES:
            return "Elemwise", {"mode": _PRIMITIVE_MODES.get(last.name, last.name.upper())}
        params = {key: value for key, value in last.params.items() if key != "mode"}
        return _PRIMITIVE_TYPES.get(last.name) or _camel_case(last.name), params
    name = last.call[1].lstrip("_")
    if name in MODE_NAMES:
        return "Elemwise", {"mode": MODE_NAMES[name]}
    if name in _REDUCTIONS:
        return "Reduce", {"mode": _REDUCTIONS[name]}
    return _COMPOSITE_TYPES.get(name) or _camel_case(name), {"op": name}


def distinct(names: Sequence[str]) -> list[str]:
    """Names that are shared get the suffixes [0], [1] and so on."""
    suffixes = {name: iter(range(count)) for name, count in collections.Counter(names).items() if count > 1}
    return [f"{name}[{next(suffixes[name])}]" if name in suffixes else name for name in names]


class Listing:
    """With `folds`, what depends only on weights and constants is listed as one constant."""

    def __init__(
        self, ops: Sequence[Any], marks: Sequence[tuple[int, int, str]], input_names: Sequence[str], folds: bool
    ) -> None:
        self._scopes = _Timeline(marks, Mark.SCOPE)
        primitives = self._link(ops, marks, folds)
        arguments = [primitive for primitive in primitives if primitive.name == "input"][: len(input_names)]
        self._outputs = [primitive.operands[0] for primitive in primitives if primitive.name == "output"]
        self._operators: list[_Operator] = []
        self._ids = itertools.count()
        for argument, name in zip(arguments, input_names, strict=True):
            argument.results[0].name = name
            self._add(_Operator(INPUT, {}, "", [], argument.results))
        for operator in self._group(primitives):
            for operand in operator.inputs:
                self._add_if_constant(operand)
            self._add(operator)
        for output in self._outputs:
            self._add_if_constant(output)
        self._name()

    @staticmethod
    def _link(ops: Sequence[Any], marks: Sequence[tuple[int, int, str]], folds: bool) -> list[_Primitive]:
        calls = _Timeline(marks, Mark.COMPOSITE)
        primitives: list[_Primitive] = []
        values: list[_Value] = []
        for name, origin, numbers, params, types in ops:
            operands = [values[number] for number in numbers]
            if "mode" in params or name == "matmul":  # These broadcast unseen.
                operands = [v.primitive.operands[0] if v.primitive.name == "broadcast" else v for v in operands]
            primitive = _Primitive(name, origin, operands, params)
            primitive.results = [_Value(primitive, dtype, shape) for dtype, shape in types]
            if (call := calls.at(origin))[1] and name not in ("input", "weight", "output"):
                primitive.call = call
            follows = folds and bool(operands) and all(operand.primitive.is_constant for operand in operands)
            is_static = all(isinstance(size, int) for _, shape in types for size in shape)
            primitive.is_constant = name in ("constant", "weight") or (follows and is_static)
            primitives.append(primitive)
            values += primitive.results
        # What a composite does to its weights on the way, such as a transpose, is a part of it.
        live = {primitive.call for primitive in primitives if primitive.call and not primitive.is_constant}
        for primitive in primitives:
            primitive.is_constant &= not (primitive.operands and primitive.call in live)
        latest = {primitive.origin: primitive for primitive in primitives if primitive.results}
        for kind, node, text in marks:
            if kind == Mark.NAME and node in latest:
                latest[node].results[0].name = text
        return primitives

    def _group(self, primitives: list[_Primitive]) -> list[_Operator]:
        """The operators that the outputs need, but for inputs and constants."""
        needed = set(self._outputs)
        groups: dict[object, list[_Primitive]] = {}
        for primitive in reversed(primitives):
            if needed.intersection(primitive.results) and not primitive.is_constant and primitive.name != "input":
                needed.update(primitive.operands)
                groups.setdefault(primitive.call or primitive, []).insert(0, primitive)

        def is_operand(value: _Value, user: _Primitive) -> bool:
            source = value.primitive
            if source.name == "input":
                return value.id >= 0  # A random key is not an argument.
            if source.name == "constant" and user.call:
                return source.call not in groups  # It is a part of a composite's formula.
            return source.is_constant or not user.call or source.call != user.call

        operators = []
        shared = set(self._outputs)
        for group in groups.values():
            inputs = [value for primitive in group for value in primitive.operands if is_operand(value, primitive)]
            if group[0].call:
                inputs = sorted(dict.fromkeys(inputs), key=lambda value: value.primitive.is_constant)
            outputs = [value for primitive in group for value in primitive.results if value in shared]
            shared.update(inputs)
            operators.append(_Operator(*_describe(group[-1]), self._scopes.at(group[-1].origin)[1], inputs, outputs))
        return operators[::-1]

    def _add(self, operator: _Operator) -> None:
        operator.id = next(self._ids)
        for value in operator.outputs:
            value.id = next(self._ids)
        if operator.kind in _COMMUTATIVE:
            operator.inputs.sort(key=lambda value: value.id)
        self._operators.append(operator)

    def _add_if_constant(self, value: _Value) -> None:
        if value.id < 0:
            params = value.primitive.params if value.primitive.name == "constant" else {}
            self._add(_Operator(CONSTANT, params, "", [], [value]))

    def _name(self) -> None:
        computing = [operator for operator in self._operators if operator.type not in (INPUT, CONSTANT)]
        names = distinct([".".join(filter(None, (operator.scope, operator.kind))) for operator in computing])
        for operator, name in zip(computing, names, strict=True):
            operator.name = name
        for operator in self._operators:
            operator.name = operator.name or operator.outputs[0].name or self._brief(operator)
            for place, value in enumerate(operator.outputs):
                value.name = value.name or (f"{operator.name}:{place}" if place else operator.name)

    @staticmethod
    def _brief(operator: _Operator) -> str:
        if operator.type != CONSTANT:
            return operator.name if operator.type == INPUT else f"{operator.kind}[{operator.id}]"
        if "value" in operator.params:
            return f"const<{operator.params['value']:g}>[{operator.id}]"
        return f"const{{{','.join(map(str, operator.outputs[0].shape))}}}[{operator.id}]"

    def output_names(self) -> list[str]:
        return distinct([value.name for value in self._outputs])

    def parameter_names(self) -> list[str]:
        return [op.name for op in self._operators if op.type == CONSTANT and op.name != self._brief(op)]

    def document(
        self, output_names: Sequence[str], keep_var_name: int, keep_opr_name: bool, keep_param_name: bool
    ) -> dict[str, Any]:
        """As docs/porting.md describes it. A name that is not kept is made up of the kind, the operands and the id."""
        briefs = {value: self._brief(operator) for operator in self._operators for value in operator.outputs}
        exported = dict(zip(reversed(self._outputs), reversed(output_names), strict=True)) if keep_var_name else {}
        operators = []
        for operator in self._operators:
            is_kept = operator.type == INPUT or (operator.type == CONSTANT and keep_param_name)
            operands = f"({','.join(briefs[value] for value in operator.inputs)})"
            made_up = f"{operator.kind}{operands}[{operator.id}]" if operator.inputs else self._brief(operator)
            outputs = []
            for place, value in enumerate(operator.outputs):
                name = value.name if is_kept or keep_var_name == 2 else f"{made_up}:{place}" if place else made_up
                name = name if operator.type == INPUT else exported.get(value, name)
                outputs.append({"id": value.id, "name": name, "dtype": value.dtype, "shape": value.shape})
            operators.append(
                {
                    "id": operator.id,
                    "type": operator.type,
                    "name": operator.name if is_kept or keep_opr_name else made_up,
                    # JSON has no infinity or NaN, so a constant's value is text.
                    "params": {key: str(value) if key == "value" else value for key, value in operator.params.items()},
                    "inputs": [value.id for value in operator.inputs],
                    "outputs": outputs,
                }
            )
        return {"operators": operators, "outputs": [value.id for value in self._outputs]}
