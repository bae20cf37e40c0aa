"""Control flow that stays inside one graph.

The functions given to it are recorded, perhaps more than once, and cannot read values. Carried values, operands and
results may be nested in tuples, lists and dicts. A function may change a Tensor from outside in place.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tracejit import _core
from tracejit._draws import with_draws
from tracejit._ops import Operand, as_tensor, kind_of
from tracejit._tallies import rewinding
from tracejit._trees import Tree

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["assert_", "cond", "scan", "while_loop"]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def _require_functions(op: str, **functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{_core.current_line()}: {op}: {name} must be a function, not {type(function).__name__}")


class _RecordAgain(BaseException):
    """A number has met a dtype that it must take."""


class _Values:
    """A structure that must be given again with the same types: by a loop's body, or by a branch's second arm.

    A Python number takes the dtype of its counterpart, which may be known only once that has been recorded."""

    def __init__(self, op: str, problem: str) -> None:
        self._op, self._problem = op, problem
        self._dtypes: dict[int, np.dtype[Any]] = {}

    def first(self, value: Any) -> list[Tensor]:
        self.tree = Tree(value)
        tensors = [
            _core.convert(leaf, self._dtypes[place]) if place in self._dtypes else as_tensor(leaf)
            for place, leaf in enumerate(self.tree.leaves)
        ]
        self._types = [tensor.dtype for tensor in tensors]
        return tensors

    def again(self, value: Any) -> list[Tensor]:
        leaves = self.tree.leaves_of(value)
        if leaves is None:
            raise TypeError(f"{_core.current_line()}: {self._op}: {self._problem}: {self.tree} and {Tree(value)}")
        tensors, settled = [], dict(self._dtypes)
        for place, (old, dtype, new) in enumerate(zip(self.tree.leaves, self._types, leaves, strict=True)):
            tensor = _core.convert(new, dtype) if _is_number(new) and _takes(dtype, new) else as_tensor(new)
            if _is_number(old) and tensor.dtype != dtype and _takes(tensor.dtype, old) and place not in settled:
                self._dtypes[place] = tensor.dtype
            tensors.append(tensor)
        if self._dtypes != settled:
            raise _RecordAgain
        return tensors


def _takes(dtype: np.dtype[Any], number: Any) -> bool:
    kinds = "biufc" if isinstance(number, bool) else "iufc" if isinstance(number, int) else "fc"
    return kind_of(dtype) in ("c" if isinstance(number, complex) else kinds)


def _settle(record: Callable[[], Any], *_: Tensor) -> Any:
    while True:
        with contextlib.suppress(_RecordAgain):
            return with_draws(record)


def _as_condition(value: Operand) -> Tensor:
    """Tests an array in its own dtype, as narrowing it could change whether it is zero."""
    return _core.cast(value, np.bool_)


_all_true = _core.eager_function(lambda value: _core.reduce("all", _as_condition(value), None, False, None), "")
_eagerly = _core.eager_function(_settle, "")


def _in_graph(record: Callable[[], list[Tensor]], inputs: Any) -> Any:
    """Outside a trace, passing the Tensors makes their sizes symbols."""
    return _eagerly(record, *(leaf for leaf in Tree(inputs).leaves if isinstance(leaf, _core.TensorBase)))


def _own(value: Any) -> Any:
    """What a function may change without changing the caller's value."""
    if isinstance(value, _core.TensorBase):
        return value[...]
    return as_tensor(value) if isinstance(value, np.ndarray) else value


def cond(pred: Operand, true_fn: Callable[..., Any], false_fn: Callable[..., Any] | None = None, *operands: Any) -> Any:
    """Gives `true_fn(*operands)` if `pred`, which has one element, is true, and else `false_fn(*operands)`.

    Only that function's ops run. Both must give the same structure, dtypes and ranks; sizes may differ. If
    `pred` is a Python number, the other function is not even recorded."""
    otherwise = (lambda *_: None) if false_fn is None else false_fn
    _require_functions("cond", true_fn=true_fn, false_fn=otherwise)
    arguments = Tree(operands)
    results = _Values("cond", "the two functions give different structures")

    def call(function: Callable[..., Any]) -> Any:
        return function(*arguments.with_leaves(map(_own, arguments.leaves)))

    if _is_number(pred):
        leaves = list(map(_own, results.first(call(true_fn if pred else otherwise))))
    else:
        arms = (rewinding(lambda: results.first(call(true_fn))), lambda: results.again(call(otherwise)))
        leaves = _in_graph(lambda: _core.record_branch(_as_condition(pred), arms), operands)
    return results.tree.with_leaves(leaves)


def while_loop(cond: Callable[..., Operand], body: Callable[..., Any], init: Any) -> Any:
    """Runs `values = body(*values)` for as long as `cond(*values)` holds, and gives the final values.

    `init` is a tuple or list of values, or else the only one. The body must keep each dtype and rank."""
    _require_functions("while_loop", cond=cond, body=body)
    is_single = not isinstance(init, list | tuple)
    carried = _Values("while_loop", "the body changes the structure of the values")

    def call(function: Callable[..., Any], leaves: Sequence[Tensor]) -> Any:
        values = carried.tree.with_leaves(leaves)
        return function(values) if is_single else function(*values)

    def step(leaves: Sequence[Tensor]) -> list[Tensor]:
        following = call(body, leaves)
        is_bare = not is_single and len(init) == 1 and carried.tree.leaves_of(following) is None
        return carried.again((following,) if is_bare else following)

    test = rewinding(lambda leaves: _as_condition(call(cond, leaves)))
    leaves = _in_graph(lambda: _core.record_while(carried.first(init), test, step), init)
    return carried.tree.with_leaves(leaves)


def scan(
    fn: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any = None, length: Any = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `carry, y = fn(carry, x)` for each row `x` of `xs`, and gives the last `carry` and the stack of all `y`.

    Without `xs`, it runs `length` times and `x` is None. With `reverse` it starts at the last row, and each `y` still
    goes to the place of its `x`."""
    _require_functions("scan", fn=fn)
    rows = Tree(xs)
    if not rows.leaves and length is None:
        raise TypeError(f"{_core.current_line()}: scan: needs an array in xs, or a length")
    carried = _Values("scan", "fn changes the structure of the carry")
    stacked = _Values("scan", "")

    @rewinding
    def step(leaves: Sequence[Tensor]) -> list[Tensor]:
        count = len(carried.tree.leaves)
        pair = fn(carried.tree.with_leaves(leaves[:count]), rows.with_leaves(leaves[count:]))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{_core.current_line()}: scan: fn must give a pair (carry, y), not {Tree(pair)}")
        return carried.again(pair[0]) + stacked.first(pair[1])

    leaves = _in_graph(
        lambda: _core.record_scan(carried.first(init), list(map(as_tensor, rows.leaves)), length, bool(reverse), step),
        (init, xs),
    )
    count = len(carried.tree.leaves)
    return carried.tree.with_leaves(leaves[:count]), stacked.tree.with_leaves(leaves[count:])


def assert_(condition: Operand, message: str = "an assertion does not hold") -> None:
    """Raises `AssertionError` unless all elements of `condition` are true. A dumped file checks it too."""
    if not isinstance(message, str):
        raise TypeError(f"{_core.current_line()}: assert_: the message must be a str, not {type(message).__name__}")
    if _core.is_recording():
        _core.record_assertion(_as_condition(condition), message)
    elif not _all_true(condition).item():
        raise AssertionError(f"{_core.current_line()}: {message}")
