"""`Optimizer`. Guards watch this package as they do the user's code, so a step reads attributes only by their names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from tracejit import _core
from tracejit._ops import as_tensor, composite, kind_of, shape_error, widened
from tracejit._tensor import Parameter, Tensor
from tracejit.functional.elemwise import select
from tracejit.optimizer.gradients import finite_flag
from tracejit.optimizer.param_group import ParamGroup, check_range

Params: TypeAlias = Iterable[Parameter] | Iterable[Mapping[str, Any]] | Parameter | Mapping[str, Any]
State: TypeAlias = dict[str, Tensor]
_Work: TypeAlias = tuple[Tensor, dict[str, Any], list[tuple[Parameter, Tensor, State]]]
"""A group's learning rate and other options, and each parameter with its gradient and state."""

required: Any = object()
"""In place of a default, for an option that each group must give."""

_UPPER_BOUNDS = {"eps": np.inf, "lr_decay": np.inf, "momentum": np.inf, "rho": 1, "weight_decay": np.inf}


@composite
def _update(kind: type[Optimizer], groups: list[_Work], finite_flags: list[Tensor]) -> None:
    is_finite = None
    for flag in finite_flags:
        is_finite = flag if is_finite is None else is_finite & flag
    for rate, options, entries in groups:
        for param, grad, state in entries:
            weight, grad, moved = widened(param), as_tensor(grad), dict(state)
            if grad.shape != param.shape:
                raise shape_error("step", f"a parameter of shape {param.shape} has a gradient of shape {grad.shape}")
            weight = kind._rule(weight, grad.astype(weight.dtype), moved, rate.astype(weight.dtype), **options)
            for old, new in [(param, weight), *((state[name], moved[name]) for name in state)]:
                new = new.astype(old.dtype)
                _core.reset(old, new if is_finite is None else select(is_finite, new, old))


def _finite_flags(groups: Sequence[ParamGroup]) -> list[Tensor]:
    flags = (finite_flag(param.grad) for group in groups for param in group["params"])
    return list(dict.fromkeys(flag for flag in flags if flag is not None))


class Optimizer:
    """`params` has Parameters, or dicts with "params" and the options that differ from `defaults`.

    A subclass defines `_rule`, and `_create_state` if it has any. As in MegEngine it may define `_updates` instead of
    `_rule`, whose ops then run one by one outside a trace."""

    def __init__(self, params: Params, defaults: Mapping[str, Any]) -> None:
        self._defaults = dict(defaults)
        self._state: dict[Parameter, State] = {}
        self.param_groups: list[ParamGroup] = []
        items: list[Any] = [params] if isinstance(params, Tensor | Mapping) else list(params)
        if not items:
            raise ValueError(f"{_core.current_line()}: {type(self).__name__} got no parameters")
        for group in items if isinstance(items[0], Mapping) else [{"params": items}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Adds more parameters, as when layers are unfrozen."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise TypeError(f'{_core.current_line()}: a group of parameters must be a dict with the key "params"')
        given = param_group["params"]
        params: list[Any] = [given] if isinstance(given, Tensor) else list(given)
        for param in params:
            if not isinstance(param, Parameter) or kind_of(param.dtype) != "f":
                what = f"a Parameter of {param.dtype}" if isinstance(param, Parameter) else type(param).__name__
                raise TypeError(f"{_core.current_line()}: an optimizer takes Parameters of floats, not {what}")
        if len(set(params) - self._state.keys()) != len(params):
            raise ValueError(f"{_core.current_line()}: a parameter is given twice, so a step would move it twice")
        options = {**self._defaults, **param_group, "params": params}
        if missing := [name for name, value in options.items() if value is required]:
            raise ValueError(f"{_core.current_line()}: a group of parameters needs a value for {missing[0]}")
        self._check(options)
        group = ParamGroup(options)
        self._state.update((param, {}) for param in params)
        self._create_state(group)
        self.param_groups.append(group)

    def _check(self, options: Mapping[str, Any]) -> None:
        """Raises unless a group may have these options."""
        for name in _UPPER_BOUNDS.keys() & options.keys():
            check_range(name, options[name], _UPPER_BOUNDS[name])

    def _create_state(self, param_group: ParamGroup) -> None:
        """Calls `_add_state`. State is made at once, so that the first step has the same graph as the rest."""

    def _add_state(self, param: Parameter, state_name: str, initializer: Any = None) -> None:
        """Zeros in the parameter's shape, by default. State is float32, or float64 for such a parameter."""
        value = np.zeros(param._tuple_shape, np.float32) if initializer is None else initializer
        self._state[param][state_name] = Tensor(
            value, "float64" if param.dtype.itemsize == 8 else "float32", param.device
        )

    @staticmethod
    def _rule(param: Tensor, grad: Tensor, state: State, lr: Tensor, /, **options: Any) -> Tensor:
        """Gives the parameter's new value, and puts new Tensors in `state`. It must be pure, as it is recorded once."""
        raise NotImplementedError("an Optimizer must define _rule or _updates")

    def _updates(self, param_group: ParamGroup) -> None:
        self._apply_rule([param_group])

    def _apply_rule(self, groups: Sequence[ParamGroup]) -> None:
        work = [
            (
                group.rate,
                {name: group[name] for name in self._defaults if name != "lr"},
                [(param, param.grad, self._state[param]) for param in group["params"] if param.grad is not None],
            )
            for group in groups
        ]
        _update(type(self), work, _finite_flags(groups))

    def step(self) -> Self:
        """Updates in place each parameter that has a gradient, and leaves the gradients as they are. After an overflow
        under a `GradScaler` it changes nothing."""
        if type(self)._updates is Optimizer._updates:
            self._apply_rule(self.param_groups)
        elif all(_finite_flags(self.param_groups)):
            for group in self.param_groups:
                self._updates(group)
        for group in self.param_groups:
            for param in group["params"]:
                if finite_flag(param.grad) is not None:
                    param.grad._is_spent = True
        return self

    def clear_grad(self) -> None:
        """Sets each gradient to None."""
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None and _core.is_from_outside_region(param.grad):
                    raise _core.TraceError(
                        f"{_core.current_line()}: a loop or a branch cannot clear a gradient from before it, as that "
                        "would happen whether it runs or not; zero it with `param.grad[...] = 0`"
                    )
                param.grad = None

    def _numbers(self) -> dict[Parameter, int]:
        params = (param for group in self.param_groups for param in group["params"])
        return {param: number for number, param in enumerate(params)}

    def state_dict(self, keep_var: bool = False) -> dict[str, Any]:
        """The groups, and copies of the state as ndarrays, or with `keep_var` the Tensors. Parameters are numbered."""
        numbers = self._numbers()
        return {
            "param_groups": [
                {**group, "params": [numbers[param] for param in group["params"]]} for group in self.param_groups
            ],
            "state": {
                number: {name: value if keep_var else value.numpy() for name, value in self._state[param].items()}
                for param, number in numbers.items()
                if self._state[param]
            },
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes the options and the state of an optimizer with groups of the same sizes. After an error nothing has
        changed."""
        saved_groups = state["param_groups"]
        own, saved = ([len(group["params"]) for group in groups] for groups in (self.param_groups, saved_groups))
        if own != saved:
            raise ValueError(f"load_state_dict: the groups have {own} parameters, but the saved ones have {saved}")
        loaded = {}
        for group, saved_group in zip(self.param_groups, saved_groups, strict=True):
            self._check(ParamGroup({**group, **saved_group}))
            for param, number in zip(group["params"], saved_group["params"], strict=True):
                loaded[param] = self._loaded_state(param, number, state["state"].get(number, {}))
        for group, saved_group in zip(self.param_groups, saved_groups, strict=True):
            group.update({**saved_group, "params": group["params"]})
        for param, values in loaded.items():
            for name, value in values.items():  # The Tensors stay the same objects, so guards still hold.
                self._state[param].setdefault(name, value)._reset(value)

    def _loaded_state(self, param: Parameter, number: int, saved: Mapping[str, Any]) -> State:
        own = self._state[param]
        if missing := sorted(own.keys() - saved.keys()):
            raise ValueError(f"load_state_dict: the state of parameter {number} lacks {missing}")
        values = {}
        for name, value in saved.items():
            like = own.get(name, param)
            value = Tensor(value, like.dtype if name in own else None, param.device)
            if value.shape != like.shape and not value.size == like.size == 1:
                raise ValueError(
                    f"load_state_dict: {name} of parameter {number} is {like.shape}, but got {value.shape}"
                )
            values[name] = value.reshape(like.shape)
        return values


def decayed(grad: Tensor, param: Tensor, weight_decay: float) -> Tensor:
    return grad + weight_decay * param if weight_decay else grad
