"""`GradManager`, which adds gradients to `.grad`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self
from weakref import ref

from tracejit import _core
from tracejit._ops import Operand, as_gradient_of, kind_of
from tracejit._tensor import Tensor
from tracejit.functional.tensor import ones_like

Callback = Callable[[Tensor, Tensor], Tensor | None]


def _listed(values: Any) -> list[Any]:
    return [] if values is None else list(values) if isinstance(values, tuple | list) else [values]


class GradManager:
    """Differentiates the ops between `record()` and `backward()` or `release()`, or in `with manager:`."""

    def __init__(self) -> None:
        self._attached: list[tuple[ref[Tensor], list[Callback]]] = []
        self._recording: _core.GradientRecording | None = None
        self._leaves: list[tuple[Tensor, list[Callback]]] | None = None

    def attach(
        self, tensors: Tensor | Iterable[Tensor], callbacks: Callback | Iterable[Callback] | None = None
    ) -> Self:
        """Asks for their gradients, in this recording from now on and in all later ones. It does not keep them alive.

        Each callback takes the Tensor and its gradient, and gives the gradient to go on with."""
        given = [tensors] if isinstance(tensors, Tensor) else list(tensors)
        more = [] if callbacks is None else list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
        for tensor in given:
            if not isinstance(tensor, Tensor):
                raise TypeError(f"{_core.current_line()}: attach takes Tensors, not {type(tensor).__name__}")
            if kind_of(tensor.dtype) != "f":
                raise AssertionError(f"{_core.current_line()}: only floats have gradients, not {tensor.dtype}")
        known = dict(self._living())  # A Tensor hashes by identity.
        if len(known) < len(self._attached):
            self._attached = [(ref(tensor), own) for tensor, own in known.items()]
        for tensor in given:
            if tensor not in known:
                known[tensor] = []
                self._attached.append((ref(tensor), known[tensor]))
                self._watch(tensor, known[tensor])
            known[tensor] += more
        return self

    def attached_tensors(self) -> list[Tensor]:
        """Those that still live."""
        return [tensor for tensor, _ in self._living()]

    def _living(self) -> list[tuple[Tensor, list[Callback]]]:
        return [(tensor, own) for weak, own in self._attached if (tensor := weak()) is not None]

    def _watch(self, tensor: Tensor, callbacks: list[Callback]) -> None:
        if self._recording is not None and self._leaves is not None:
            self._recording.attach(tensor)
            self._leaves.append((tensor, callbacks))

    def record(self) -> None:
        """Begins a recording, which `backward` or `release` ends."""
        if self._recording is not None:
            raise RuntimeError(f"{_core.current_line()}: this GradManager is already recording")
        self._recording, self._leaves = _core.GradientRecording(), []
        try:
            for tensor, callbacks in self._living():
                self._watch(tensor, callbacks)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        """Ends the recording, if there is one."""
        recording, self._recording, self._leaves = self._recording, None, None
        if recording is not None:
            recording.end()

    def backward(self, y: Tensor | Sequence[Tensor] | None = None, dy: Operand = None) -> None:
        """Adds the gradient of `sum(y * dy)` to `.grad` of each attached Tensor that `y` depends on, and ends the
        recording. `dy` is ones by default. Both may be lists."""
        if self._recording is None or self._leaves is None:
            raise RuntimeError(f"{_core.current_line()}: backward needs a recording: call it once in `with manager:`")
        try:
            results = _listed(y)
            grads = self._recording.differentiate(results, _weights(results, dy), False)
            reached = {tensor: grad for (tensor, _), grad in zip(self._leaves, grads, strict=True) if grad is not None}
            totals = {
                tensor: grad if tensor.grad is None else tensor.grad + grad
                for tensor, grad in _called_back(reached, self._leaves).items()
            }
        finally:
            self.release()
        # Outside a trace the ops have only now run. Had they failed, each `.grad` would be as it was.
        for tensor, total in totals.items():
            if tensor.grad is None:
                tensor.grad = total
            else:
                tensor.grad._reset(total)

    def __getstate__(self) -> list[tuple[Tensor, list[Callback]]]:
        """A copy follows the copies of its Tensors."""
        return self._living()

    def __setstate__(self, attached: list[tuple[Tensor, list[Callback]]]) -> None:
        self._attached = [(ref(tensor), list(own)) for tensor, own in attached]
        self._recording = self._leaves = None

    def __enter__(self) -> Self:
        self.record()
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __or__(self, other: GradManager | GradManagerGroup) -> GradManagerGroup:
        return GradManagerGroup([self]) | other


def _weights(results: list[Any], given: Operand) -> list[Tensor]:
    for result in results:
        if not isinstance(result, Tensor) or result.dtype.kind == "c":
            raise TypeError(f"{_core.current_line()}: backward takes real Tensors, not {type(result).__name__}")
    weights = [None] * len(results) if given is None else _listed(given)
    if len(weights) != len(results):
        raise ValueError(f"{_core.current_line()}: backward: got {len(weights)} of dy for {len(results)} of y")
    return [ones_like(y) if dy is None else as_gradient_of(y, dy) for y, dy in zip(results, weights, strict=True)]


def _called_back(grads: dict[Tensor, Tensor], leaves: list[tuple[Tensor, list[Callback]]]) -> dict[Tensor, Tensor]:
    """A callback that has `apply_all` gets all its Tensors at once, and so can join their gradients."""
    for place in range(max([len(callbacks) for _, callbacks in leaves], default=0)):
        shares: list[tuple[Any, list[Tensor]]] = []
        for tensor, callbacks in leaves:
            if tensor in grads and place < len(callbacks):
                if not any(callback is callbacks[place] for callback, _ in shares):
                    shares.append((callbacks[place], []))
                next(own for callback, own in shares if callback is callbacks[place]).append(tensor)
        for callback, tensors in shares:
            given = [grads.pop(tensor) for tensor in tensors]
            changed = (
                callback.apply_all(tensors, given) if hasattr(callback, "apply_all") else map(callback, tensors, given)
            )
            grads |= {tensor: grad[...] for tensor, grad in zip(tensors, changed, strict=True) if grad is not None}
    return grads


class GradManagerGroup:
    """`with first | second:` records with both."""

    def __init__(self, managers: Iterable[GradManager]) -> None:
        self._managers = list(managers)

    def __or__(self, other: GradManager | GradManagerGroup) -> GradManagerGroup:
        return GradManagerGroup([*self._managers, *([other] if isinstance(other, GradManager) else other._managers)])

    def __enter__(self) -> Self:
        for count, manager in enumerate(self._managers):
            try:
                manager.record()
            except BaseException:
                GradManagerGroup(self._managers[:count]).__exit__()
                raise
        return self

    def __exit__(self, *exception: object) -> None:
        for manager in reversed(self._managers):
            manager.release()
