"""Ops that make complex Tensors and take them apart. The arithmetic ops take them as they take any other."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracejit import _core
from tracejit._ops import Operand, as_tensor, composite
from tracejit.functional import elemwise

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["angle", "complex", "conj", "imag", "polar", "real"]

complex = _core.elementwise["complex"]


def real(inp: Operand) -> Tensor:
    inp = as_tensor(inp)
    return _core.complex_part(inp, False) if inp.dtype.kind == "c" else inp[...]


@composite
def imag(inp: Operand) -> Tensor:
    inp = as_tensor(inp)
    return (
        _core.complex_part(inp, True)
        if inp.dtype.kind == "c"
        else _core.broadcast_to(_core.cast(0, inp.dtype), inp.shape)
    )


@composite
def conj(inp: Operand) -> Tensor:
    inp = as_tensor(inp)
    return complex(real(inp), -imag(inp)) if inp.dtype.kind == "c" else inp[...]


@composite
def angle(inp: Operand) -> Tensor:
    return elemwise.atan2(imag(inp), real(inp))


@composite
def polar(abs: Operand, angle: Operand) -> Tensor:
    return complex(elemwise.cos(angle) * abs, elemwise.sin(angle) * abs)
