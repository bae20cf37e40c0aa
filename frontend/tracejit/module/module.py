"""`Module`. Guards watch this package as they do the user's code, so a call reads attributes only by their names."""

from __future__ import annotations

import collections
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from tracejit._core import is_naming, reset
from tracejit._tensor import Parameter, Tensor
from tracejit.device import Device
from tracejit.utils.hook import HookHandler
from tracejit.utils.members import members_in
from tracejit.utils.naming import call_in_scope


def _sorted_keys(keys: Any) -> list[Any]:
    return sorted(keys, key=str)


class Module:
    """Subclass it and define `forward`. Its attributes are scanned for submodules, Parameters and other Tensors, which
    are its buffers; lists, tuples and dicts are scanned too."""

    name: str | None = None
    """Stands for it in a dumped graph's names, in place of the attribute that holds it."""
    training = True

    _attribute: str | None = None
    _forward_pre_hooks: Mapping[int, Callable[..., Any]] = {}
    _forward_hooks: Mapping[int, Callable[..., Any]] = {}
    _shown: ClassVar[tuple[str, ...]] = ()
    """The attributes in its `repr`."""
    _loads_any_shape: ClassVar[bool] = False

    def __init__(self, name: str | None = None) -> None:
        if name is not None:
            if not isinstance(name, str) or not name.strip():
                raise ValueError(f"a module's name must be a string that is not empty, not {name!r}")
            self.name = name

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """What a call computes, between the hooks. A subclass defines it; call the module, not this."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if is_naming():
            return call_in_scope(self, self.name, self._call_with_hooks, inputs, options)
        return self._call_with_hooks(inputs, options)

    def _call_with_hooks(self, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        for hook in self._forward_pre_hooks.values():
            if (changed := hook(self, inputs)) is not None:
                inputs = changed if isinstance(changed, tuple) else (changed,)
        outputs = self.forward(*inputs, **options)
        for hook in self._forward_hooks.values():
            if (changed := hook(self, inputs, outputs)) is not None:
                outputs = changed
        return outputs

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandler:
        """`hook(module, inputs)` runs before `forward`, and may return other inputs."""
        return HookHandler(self, "_forward_pre_hooks", hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandler:
        """`hook(module, inputs, outputs)` runs after `forward`, and may return other outputs."""
        return HookHandler(self, "_forward_hooks", hook)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Module) and value._attribute is None:
            object.__setattr__(value, "_attribute", name)
        object.__setattr__(self, name, value)

    def _attributes(self) -> Mapping[str, Any]:
        return vars(self)

    def _members(self, in_order: Callable[[Any], Any] = list) -> Iterator[tuple[str, Any]]:
        """Its own Tensors and submodules, with repeats."""
        return members_in(self._attributes(), in_order)

    def _flatten(
        self,
        *,
        recursive: bool = True,
        with_key: bool = False,
        with_parent: bool = False,
        prefix: str | None = None,
        predicate: Callable[[Any], bool] = lambda _: True,
    ) -> Iterator[Any]:
        """Each Tensor and submodule once, depth first, in the sorted order of attributes."""
        seen = {self}

        def walk(parent: Module, path: str | None) -> Iterator[Any]:
            for key, member in parent._members(_sorted_keys):
                if member in seen:
                    continue
                seen.add(member)
                full = key if path is None else f"{path}.{key}"
                if predicate(member):
                    found = (full,) * with_key + (member,) + (parent,) * with_parent
                    yield found if len(found) > 1 else member
                if recursive and isinstance(member, Module):
                    yield from walk(member, full)

        return walk(self, prefix)

    def named_parameters(self, prefix: str | None = None, recursive: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each Parameter once, with its dotted path."""
        return self._flatten(with_key=True, prefix=prefix, recursive=recursive, predicate=_is_parameter)

    def named_buffers(self, prefix: str | None = None, recursive: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Each Tensor that is no Parameter once, with its dotted path."""
        return self._flatten(with_key=True, prefix=prefix, recursive=recursive, predicate=_is_buffer)

    def named_tensors(self, prefix: str | None = None, recursive: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Each Parameter and buffer once, with its dotted path."""
        return self._flatten(with_key=True, prefix=prefix, recursive=recursive, predicate=_is_tensor)

    def named_children(self, prefix: str | None = None) -> Iterator[tuple[str, Module]]:
        """Each direct submodule once, with its name."""
        return self._flatten(with_key=True, prefix=prefix, recursive=False, predicate=_is_module)

    def named_modules(self, prefix: str | None = None) -> Iterator[tuple[str, Module]]:
        """Itself first."""
        yield prefix or "", self
        yield from self._flatten(with_key=True, prefix=prefix, predicate=_is_module)

    def parameters(self, recursive: bool = True) -> Iterator[Parameter]:
        """Each Parameter once."""
        return self._flatten(recursive=recursive, predicate=_is_parameter)

    def buffers(self, recursive: bool = True) -> Iterator[Tensor]:
        """Each Tensor that is no Parameter once."""
        return self._flatten(recursive=recursive, predicate=_is_buffer)

    def tensors(self, recursive: bool = True) -> Iterator[Tensor]:
        """Each Parameter and buffer once."""
        return self._flatten(recursive=recursive, predicate=_is_tensor)

    def children(self) -> Iterator[Module]:
        """Each direct submodule once."""
        return self._flatten(recursive=False, predicate=_is_module)

    def modules(self) -> Iterator[Module]:
        """This module, and each below it once."""
        return (module for _, module in self.named_modules())

    def apply(self, fn: Callable[[Module], Any]) -> None:
        """Calls `fn` on each of `modules()`."""
        for module in self.modules():
            fn(module)

    def train(self, mode: bool = True, recursive: bool = True) -> None:
        """Sets `training`, by default also in all submodules."""
        if recursive:
            self.apply(lambda module: module.train(mode, recursive=False))
        else:
            self.training = mode

    def eval(self) -> None:
        """`train(False)`. It returns None."""
        self.train(False)

    def to(self, device: Device) -> Self:
        """Moves its Parameters and buffers, which stay the same objects. After an error none has moved."""
        for tensor, moved in [(tensor, tensor.to(device)) for tensor in self.tensors()]:
            reset(tensor, moved)
        return self

    def _states(self, prefix: str, ancestors: tuple[Module, ...] = ()) -> Iterator[tuple[str, Tensor, Module]]:
        """With a key for each way to a Tensor that several submodules share."""
        for key, tensor in self.named_tensors(recursive=False):
            yield prefix + key, tensor, self
        for key, child in self.named_children():
            if not any(child is ancestor for ancestor in ancestors):
                yield from child._states(f"{prefix}{key}.", (*ancestors, self))

    def state_dict(self, rst: dict[str, Any] | None = None, prefix: str = "", keep_var: bool = False) -> dict[str, Any]:
        """Copies of all its Tensors as ndarrays, or with `keep_var` the Tensors, added to `rst`."""
        states = collections.OrderedDict() if rst is None else rst
        states.update((key, tensor if keep_var else tensor.numpy()) for key, tensor, _ in self._states(prefix))
        return states

    def load_state_dict(
        self, state_dict: Mapping[str, Any] | Callable[[str, Tensor], Any], strict: bool = True
    ) -> None:
        """Gives its Tensors new values, from a dict or from a function of a key and the Tensor. None leaves one as it
        is. Unless `strict`, keys that do not match only warn. After an error nothing has changed."""
        states = list(self._states(""))
        given = {key: state_dict(key, tensor) for key, tensor, _ in states} if callable(state_dict) else state_dict
        missing = [key for key, _, _ in states if given.get(key) is None]
        extra = sorted(given.keys() - {key for key, _, _ in states})
        if problems := [f"{what} keys: {keys}" for what, keys in (("missing", missing), ("unused", extra)) if keys]:
            if strict:
                raise KeyError(f"load_state_dict: {'; '.join(problems)}; strict=False allows that")
            warnings.warn(f"load_state_dict: {'; '.join(problems)}", stacklevel=2)

        loaded = []
        for key, tensor, owner in states:
            if (value := given.get(key)) is None:
                continue
            shape = np.shape(value)
            if shape != tensor.shape and not (owner._loads_any_shape and math.prod(shape) == tensor.size):
                raise ValueError(f"load_state_dict: {key!r} has shape {tensor.shape}, but got {shape}")
            loaded.append((tensor, Tensor(value, tensor.dtype, tensor.device).reshape(tensor.shape)))
        for tensor, value in loaded:
            tensor._reset(value)

    def _module_info_string(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def __repr__(self) -> str:
        own = self._module_info_string()
        children = [f"({key}): {member!r}" for key, member in self._members() if isinstance(member, Module)]
        lines = textwrap.indent("\n".join([own, *children] if own else children), "  ")
        return f"{type(self).__name__}(\n{lines}\n)" if children else f"{type(self).__name__}({own})"


def _is_module(value: object) -> bool:
    return isinstance(value, Module)


def _is_tensor(value: object) -> bool:
    return isinstance(value, Tensor)


def _is_parameter(value: object) -> bool:
    return isinstance(value, Parameter)


def _is_buffer(value: object) -> bool:
    return _is_tensor(value) and not _is_parameter(value)


def new_parameter(*shape: int, fill: float = 0) -> Parameter:
    return Parameter(np.full(shape, fill, np.float32))
