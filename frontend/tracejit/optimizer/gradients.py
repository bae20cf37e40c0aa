"""What optimizers, clipping and the loss scaler do with gradients."""

from collections.abc import Iterable

from tracejit import _core
from tracejit._tensor import Tensor


def gradients_of(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """Without those that are None."""
    return [
        tensor.grad for tensor in ([tensors] if isinstance(tensors, Tensor) else tensors) if tensor.grad is not None
    ]


def finite_flag(grad: Tensor | None) -> Tensor | None:
    """Whether a `GradScaler` found this gradient and its fellows finite; None unless one has unscaled it."""
    return getattr(grad, "_is_finite", None)


def overwrite(tensors: list[Tensor], values: list[Tensor]) -> None:
    """In place, and in their own dtypes. The values come first, as one Tensor may be the gradient of several."""
    for tensor, value in zip(tensors, values, strict=True):
        _core.reset(tensor, value.astype(tensor.dtype))
