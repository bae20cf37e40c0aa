"""Control flow that stays inside one graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tracejit import _core
from tracejit._ops import Operand, as_tensor

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["while_loop"]


def _record_loop(cond: Callable[..., Operand], body: Callable[..., Any], initial: Sequence[Operand]) -> list[Tensor]:
    carried = _core.begin_loop([as_tensor(value) for value in initial])
    try:
        condition = as_tensor(cond(*(value[...] for value in carried)))
        _core.test_loop(_core.reshape(condition, ()))
        following = body(*carried)
        return _core.end_loop(
            [as_tensor(v) for v in (following if isinstance(following, list | tuple) else [following])]
        )
    except BaseException:
        _core.abandon_loop()
        raise


_loop = _core.eager_function(_record_loop, "")


def while_loop(cond: Callable[..., Operand], body: Callable[..., Any], init: Any) -> Any:
    """Runs `values = body(*values)` for as long as `cond(*values)` holds, and gives the final values.

    `init` is one value, or a tuple or list of them. Both functions are recorded once, and cannot read values. They may
    use any other Tensor but not change it, and the body must keep each value's dtype and shape.
    """
    if isinstance(init, list | tuple):
        return tuple(_loop(cond, body, init))
    return _loop(cond, body, [init])[0]
