"""`GradScaler`. Its state is in Tensors, so a step reads no value.

An unscaled gradient has the attribute `_is_finite`: a bool Tensor, which the optimizer's graph takes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from tracejit import _core
from tracejit import functional as F
from tracejit._ops import as_tensor, check_option, composite, widened
from tracejit._tensor import Tensor
from tracejit.optimizer.gradients import finite_flag, gradients_of, overwrite

if TYPE_CHECKING:
    from tracejit.autodiff import GradManager

# Within these, the scale and its reciprocal are normal numbers.
_LEAST_SCALE, _GREATEST_SCALE = 2.0**-126, 2.0**126


@composite
def _scaled_seed(y: Tensor, dy: Tensor | None, scale: Tensor) -> Tensor:
    seed = scale if dy is None else widened(as_tensor(dy)) * scale
    return F.broadcast_to(seed.astype(y.dtype), y.shape)


@composite
def _unscale(grads: list[Tensor], scale: Tensor, has_overflowed: Tensor) -> Tensor:
    unscaled = [(widened(grad) * (1 / scale)).astype(grad.dtype) for grad in grads]
    is_finite = _core.cast(True, "bool")
    for grad in unscaled:
        is_finite = is_finite & _core.reduce("all", F.isfinite(grad), None, False, None)
    overwrite(grads, [F.where(is_finite, grad, 0) for grad in unscaled])
    _core.reset(has_overflowed, has_overflowed | ~is_finite)
    return is_finite


@composite
def _adapt(scale: Tensor, streak: Tensor, has_overflowed: Tensor, growth: float, backoff: float, interval: int) -> None:
    longer = F.where(has_overflowed, 0, streak + 1)
    grows = longer >= interval
    if interval:
        adapted = F.where(has_overflowed, scale * backoff, F.where(grows, scale * growth, scale))
        _core.reset(scale, F.clip(adapted, _LEAST_SCALE, _GREATEST_SCALE))
    _core.reset(streak, F.where(grows, 0, longer))
    _core.reset(has_overflowed, F.zeros_like(has_overflowed))


def _mark(grad: Any, is_finite: Tensor) -> None:
    grad._is_finite = is_finite


def _as_list(tensors: Any) -> list[Any]:
    return list(tensors) if isinstance(tensors, list | tuple) else [tensors]


def _check_scale(scale: float) -> None:
    if not _LEAST_SCALE <= scale <= _GREATEST_SCALE:
        raise ValueError(f"{_core.current_line()}: a loss scale must be positive and fit float32, not {scale}")


def _check_factors(growth: float, backoff: float, interval: int) -> None:
    if not (1 <= growth < math.inf and 0 < backoff <= 1 and interval >= 0):
        needs = "growth_factor >= 1, 0 < backoff_factor <= 1 and growth_interval >= 0"
        raise ValueError(f"{_core.current_line()}: GradScaler: needs {needs}, not {growth}, {backoff} and {interval}")


class GradScaler:
    """Scales the loss, so that small gradients survive float16.

    If any gradient is not finite, all become zero, an optimizer's step with them changes nothing, and the scale is
    multiplied by `backoff_factor`. `growth_interval` clean steps in a row multiply it by `growth_factor`; an interval
    of 0 fixes it."""

    def __init__(
        self,
        init_scale: float = 16.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
    ) -> None:
        _check_scale(init_scale)
        _check_factors(growth_factor, backoff_factor, growth_interval)
        self.growth_factor, self.backoff_factor, self.growth_interval = growth_factor, backoff_factor, growth_interval
        self._scale, self._streak, self._has_overflowed = Tensor(init_scale, "float32"), Tensor(0), Tensor(False)

    @property
    def scale_factor(self) -> float:
        """Reading it is a host read."""
        return float(self._scale)

    @scale_factor.setter
    def scale_factor(self, scale: float | Tensor) -> None:
        if not isinstance(scale, Tensor):
            _check_scale(scale)
        self._scale._reset(Tensor(scale, "float32").reshape(()))

    def backward(
        self,
        gm: GradManager,
        y: Tensor | Sequence[Tensor] | None = None,
        dy: Tensor | Sequence[Tensor] | None = None,
        *,
        unscale_grad: bool = True,
        update_scale: bool | Literal["if_unscale_grad"] = "if_unscale_grad",
    ) -> None:
        """In place of `gm.backward(y, dy)`, and then of `unscale` and `update`. Over micro-batches it is fastest to
        unscale only with the last."""
        check_option("update_scale", update_scale, (False, True, "if_unscale_grad"))
        results = [] if y is None else _as_list(y)
        seeds = [None] * len(results) if dy is None else _as_list(dy)
        if len(seeds) != len(results):
            raise ValueError(f"{_core.current_line()}: backward: y has {len(results)} Tensors, and dy {len(seeds)}")
        tensors = [tensor for tensor in gm.attached_tensors() if tensor is not None]
        earlier = [(tensor, tensor.grad) for tensor in tensors if finite_flag(tensor.grad) is not None]
        if earlier and not unscale_grad:
            raise RuntimeError(
                f"{_core.current_line()}: scaled gradients cannot add to unscaled ones; clear those first"
            )
        for tensor, _ in earlier:  # They must not be unscaled a second time.
            tensor.grad = None
        try:
            gm.backward(results, [_scaled_seed(*pair, self._scale) for pair in zip(results, seeds, strict=True)])
            if unscale_grad:
                self.unscale(tensors)
        finally:
            for tensor, grad in earlier:
                _add_unscaled(tensor, grad)
        if unscale_grad if update_scale == "if_unscale_grad" else update_scale:
            self.update()

    def unscale(self, grad_tensors: Tensor | Iterable[Tensor]) -> GradScaler:
        """Checks the gradients of these Tensors, and divides them by the scale in place, unless that has been done."""
        if grads := [grad for grad in gradients_of(grad_tensors) if finite_flag(grad) is None]:
            is_finite = _unscale(grads, self._scale, self._has_overflowed)
            for grad in grads:
                _mark(grad, is_finite)
        return self

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adapts the scale to what `unscale` has found since the last update, or sets it."""
        factors = self.growth_factor, self.backoff_factor, self.growth_interval
        _adapt(self._scale, self._streak, self._has_overflowed, *factors)
        if new_scale is not None:
            self.scale_factor = new_scale

    def state_dict(self) -> dict[str, Any]:
        """The scale, the options and the count of clean updates. It reads values on the host."""
        return {
            "scale_factor": self.scale_factor,
            "growth_factor": self.growth_factor,
            "backoff_factor": self.backoff_factor,
            "growth_interval": self.growth_interval,
            "_growth_tracker": int(self._streak),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes what `state_dict` gave."""
        factors = state["growth_factor"], state["backoff_factor"], state["growth_interval"]
        streak = Tensor(state["_growth_tracker"], "int32")
        _check_factors(*factors)
        self.scale_factor = state["scale_factor"]
        self.growth_factor, self.backoff_factor, self.growth_interval = factors
        self._streak._reset(streak)
        self._has_overflowed._reset(False)


def _add_unscaled(tensor: Tensor, earlier: Any) -> None:
    later: Any = tensor.grad
    tensor.grad = earlier
    if finite_flag(later) is not None:
        tensor.grad = earlier + later
        # Once a step has been skipped for an overflow, the zeros that it left spoil no later one.
        _mark(tensor.grad, later._is_finite if hasattr(earlier, "_is_spent") else earlier._is_finite & later._is_finite)
