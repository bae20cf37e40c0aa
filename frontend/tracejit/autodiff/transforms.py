"""`grad` and `value_and_grad`: the derivative of a function, as a function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._ops import as_tensor, kind_of, shape_error
from tracejit._tensor import Tensor
from tracejit._trees import Tree
from tracejit.functional.tensor import ones_like, zeros_like
from tracejit.jit.tracing import always_traced, trace


def _is_numpys(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic | float | int)


def _variable(value: Any) -> Tensor:
    """A Tensor of its own, in the value's dtype."""
    tensor = _core.cast(value, None) if _is_numpys(value) else as_tensor(value)[...]
    if kind_of(tensor.dtype) != "f":
        raise TypeError(f"{_core.current_line()}: only floats have gradients, not {tensor.dtype}")
    return tensor


def _like(model: Any, tensor: Tensor) -> Any:
    return _core.stand_in_for(tensor, not isinstance(model, np.ndarray)) if _is_numpys(model) else tensor[...]


def _one_number(value: Any) -> Tensor:
    if isinstance(value, tuple | list | dict) or value is None:
        problem = f"the function must give one number, not a {type(value).__name__}; has_aux=True allows a pair"
        raise TypeError(f"{_core.current_line()}: grad: {problem}")
    tensor = _variable(value)
    if tensor.size != 1:
        raise shape_error("grad", f"the function must give one number, not an array of shape {tensor.shape}")
    return tensor


def _differentiate(function: Callable[..., Any], places: list[int], has_aux: bool, args: list[Any], kwargs: Any) -> Any:
    if not all(-len(args) <= place < len(args) for place in places):
        raise TypeError(f"{_core.current_line()}: grad: argnums is {places}, but {len(args)} arguments have a position")
    if len({place % len(args) for place in places}) < len(places):
        raise ValueError(f"{_core.current_line()}: grad: argnums names an argument twice: {places}")
    tree = Tree([args[place] for place in places])
    variables = [_variable(leaf) for leaf in tree.leaves]
    recording = _core.GradientRecording()
    try:
        for variable in variables:
            recording.attach(variable)
        for place, argument in zip(places, tree.with_leaves(map(_like, tree.leaves, variables)), strict=True):
            args[place] = argument
        result = function(*args, **kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"{_core.current_line()}: grad: with has_aux, the function must give a pair")
        value = _one_number(result[0] if has_aux else result)
        grads = recording.differentiate([value], [ones_like(value)], True)
    finally:
        recording.end()
    filled = [zeros_like(variable) if grad is None else grad for variable, grad in zip(variables, grads, strict=True)]
    return result, tuple(tree.with_leaves(map(_like, tree.leaves, filled)))


def _derivative(
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    gives_value: bool,
    options: dict[str, Any],
) -> trace:
    if not callable(function):
        raise TypeError(f"grad takes a function, not {function!r}")
    places = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function, updated=())
    def derivative(*args: Any, **kwargs: Any) -> Any:
        if not _core.is_recording_numpy():  # Under an errstate that traps, ops would run in NumPy.
            with np.errstate(all="ignore"):
                return traced(*args, **kwargs)
        result, grads = _differentiate(function, places, has_aux, list(args), kwargs)
        grads = grads[0] if isinstance(argnums, int) else grads
        return (result, grads) if gives_value else (grads, result[1]) if has_aux else grads

    traced = always_traced(derivative, **options)
    return traced


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> trace:
    """A traced function that gives the gradient of `function`, which gives one number, by the arguments at `argnums`.

    Those are floats, ndarrays or Tensors, in any nesting of tuples, lists and dicts; a gradient is of the same kind.
    With `has_aux`, `function` gives `(value, aux)`, and this gives `(gradient, aux)`. The options are `trace`'s."""
    return _derivative(function, argnums, has_aux, False, options)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, **options: Any
) -> trace:
    """As `grad`, but the new function gives what `function` does, and then the gradient."""
    return _derivative(function, argnums, has_aux, True, options)
