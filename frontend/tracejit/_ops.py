"""What ops are written with."""

from __future__ import annotations

import copyreg
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np

from tracejit import _core
from tracejit.device import for_new_tensor

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

Operand: TypeAlias = Any
"""A Tensor, an ndarray, a DLPack object, a list or a number."""
Axes: TypeAlias = int | Sequence[int] | None
DTypeLike: TypeAlias = Any

_Function = TypeVar("_Function", bound=Callable[..., Any])


def composite(function: _Function) -> _Function:
    """Makes a pure function of Tensors an op. In a trace its ops are recorded under its name. Outside one it runs as a
    single graph, which is recorded once for each kind of arguments."""
    return cast(_Function, functools.update_wrapper(_core.eager_function(function, function.__name__), function))


def creator(function: _Function) -> _Function:
    """A composite that makes a Tensor on its `device`. The default is looked up first, as a cached op would keep it."""
    op = composite(function)

    @functools.wraps(function)
    def create(*args: Any, device: Any = None, **options: Any) -> Any:
        return op(*args, device=for_new_tensor(device), **options)

    return cast(_Function, create)


def layer(function: _Function) -> _Function:
    """As `composite`, but its ops keep their own names."""
    return cast(_Function, functools.update_wrapper(_core.eager_function(function, ""), function))


# An op is pickled and copied by its name, as a function is.
copyreg.pickle(_core.Function, lambda op: op.__qualname__)  # type: ignore[attr-defined]

convert: Callable[[Operand, DTypeLike], Tensor] = _core.eager_function(_core.convert, "")


def as_tensor(value: Operand) -> Tensor:
    return cast("Tensor", value if isinstance(value, _core.TensorBase) else convert(value, None))


def check_places_fit(*counts: int) -> None:
    """For an op that gives int32 places among so many elements."""
    for count in counts:
        if _core.is_known_above(count, 1 << 31):
            raise OverflowError(f"{_core.current_line()}: the places of {count} elements do not fit in int32")


def kind_of(dtype: np.dtype[Any]) -> str:
    """`dtype.kind`, but "f" for bfloat16 too."""
    return "f" if dtype.type.__name__ == "bfloat16" else dtype.kind


def as_float(value: Operand) -> Tensor:
    """Integers and bools become float32. Only for use in a composite."""
    tensor = as_tensor(value)
    return tensor if kind_of(tensor.dtype) == "f" else _core.cast(tensor, np.float32)


def widened(tensor: Tensor) -> Tensor:
    """A 16-bit float becomes float32, so that a formula is rounded only once. Only for use in a composite."""
    return _core.cast(tensor, np.float32) if tensor.dtype.itemsize == 2 and kind_of(tensor.dtype) == "f" else tensor


def lowered(value: Operand) -> Any:
    """Under `autocast`, an operand of a product, or its bias, takes the low precision. Only for use in a composite."""
    is_enabled, low, _ = _core.get_autocast()
    if not is_enabled:
        return value
    tensor = as_tensor(value)
    return _core.cast(tensor, low) if kind_of(tensor.dtype) == "f" and tensor.dtype.itemsize <= 4 else tensor


def as_precise(value: Operand) -> Tensor:
    """As `as_float`; and under `autocast`, a 16-bit float takes the high precision."""
    tensor, (is_enabled, _, high) = as_float(value), _core.get_autocast()
    return _core.cast(tensor, high) if is_enabled and tensor.dtype.itemsize == 2 else tensor


def as_gradient_of(value: Tensor, gradient: Operand) -> Tensor:
    """Checks a gradient that a user gives, and casts it. One number stands for all elements."""
    given = _core.cast(gradient, value.dtype)
    if given.ndim > 0 and given.shape != value.shape:
        raise shape_error("gradient", f"its shape is {given.shape}, and that of its value {value.shape}")
    return _core.broadcast_to(given, value.shape)


def with_gradient(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    rule: Callable[..., Any],
    always: bool = False,
    keeps: bool = False,
) -> list[Tensor]:
    """The outputs, whose gradients then reach the inputs by `rule(inputs, outputs, grads)` and not through their ops.

    The rule gives a gradient or None for each input. It may be applied to a copy of the ops, so it should use only the
    Tensors that it is given. With `always`, it runs even if no gradient passes here. `keeps` says that it
    reads the outputs, so that the backward pass may compute what follows from them again."""
    if not _core.records_gradients():
        return list(outputs)

    def checked(inputs: list[Tensor], outputs: list[Tensor], grads: list[Tensor]) -> list[Tensor | None]:
        is_enabled, *dtypes = _core.get_autocast()
        _core.set_autocast(False, *dtypes)  # The forward pass has settled the dtypes, wherever the backward one runs.
        try:
            found = rule(inputs, outputs, grads)
        finally:
            _core.set_autocast(is_enabled, *dtypes)
        found = found if isinstance(found, tuple | list) else [found]
        if len(found) != len(inputs):
            raise ValueError(f"{_core.current_line()}: got {len(found)} gradients for {len(inputs)} inputs")
        return [None if grad is None else as_gradient_of(x, grad) for x, grad in zip(inputs, found, strict=True)]

    return _core.with_gradient(inputs, outputs, checked, always, keeps)


def with_rule(result: Tensor, inputs: Sequence[Tensor], rule: Callable[..., Any], keeps: bool = False) -> Tensor:
    """`with_gradient` for one result, with `rule(grad, result, *inputs)`."""
    return with_gradient(inputs, [result], lambda given, results, grads: rule(*grads, *results, *given), keeps=keeps)[0]


def detached(tensor: Tensor) -> Tensor:
    """The same value, through which no gradient passes."""
    return with_rule(tensor[...], [], lambda *_: [])


def as_sizes(sizes: Any) -> list[int]:
    """Of a size, or of a sequence or an integer vector of them."""
    is_vector = isinstance(sizes, Sequence) or getattr(sizes, "ndim", 0) > 0
    return [_core.as_size(size) for size in (sizes if is_vector else [sizes])]


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one axis of an array of this rank."""
    return _core.reshape(vector, (vector.shape[0],) + (1,) * (rank - axis - 1))


def at(axis: int, index: object) -> tuple[object, ...]:
    """The subscript that applies `index` to one axis."""
    return (slice(None),) * axis + (index,)


def check_option(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{_core.current_line()}: {name} must be one of {listed}, not {value!r}")


def shape_error(op: str, problem: str) -> Exception:
    return _core.ShapeError(f"{_core.current_line()}: {op}: {problem}")
