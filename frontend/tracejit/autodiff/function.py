"""An op with a gradient of the user's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracejit import _core
from tracejit._ops import with_gradient
from tracejit._tensor import Tensor


class Function:
    """Subclass it, and call an instance. `forward` may keep on `self` what `backward` needs. Both may read values."""

    def forward(self, *inputs: Any) -> Any:
        """Gives a Tensor, or a tuple or list of them."""
        raise NotImplementedError

    def backward(self, *grads: Any) -> Any:
        """Takes the gradient of each output, and gives one or None for each input."""
        raise NotImplementedError

    def __call__(self, *inputs: Tensor) -> Any:
        self._require_tensors("take", inputs)
        given = [each[...] for each in inputs]  # `forward` may change them in place.
        result = _core.call_excused(self.forward, *inputs)
        outputs = list(result) if isinstance(result, tuple | list) else [result]
        self._require_tensors("give", outputs)
        outputs = with_gradient(given, outputs, self._rule)
        return tuple(outputs) if isinstance(result, tuple | list) else outputs[0]

    def _require_tensors(self, verb: str, values: Sequence[object]) -> None:
        for value in values:
            if not isinstance(value, Tensor):
                problem = f"must {verb} Tensors, not {type(value).__name__}"
                raise TypeError(f"{_core.current_line()}: {type(self).__name__}.forward {problem}")

    def _rule(self, inputs: list[Tensor], outputs: list[Tensor], grads: list[Tensor]) -> Any:
        return self.backward(*grads)
