"""Ops that make complex Tensors and take them apart. The arithmetic ops take them as they take any other."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracejit import _core
from tracejit._ops import Operand, as_tensor, composite
from tracejit.functional import elemwise

if TYPE_CHECKING:
    from tracejit._tensor import Tensor

__all__ = ["angle", "complex", "conj", "imag", "polar", "real"]


def complex(real: Operand, imag: Operand) -> Tensor:
    """The complex numbers with these parts."""
    return _core.elementwise["complex"](real, imag)


def real(inp: Operand) -> Tensor:
    """The real part."""
    inp = as_tensor(inp)
    return _core.complex_part(inp, False) if inp.dtype.kind == "c" else inp[...]


@composite
def imag(inp: Operand) -> Tensor:
    """The imaginary part, which is zero for a real input."""
    inp = as_tensor(inp)
    return (
        _core.complex_part(inp, True)
        if inp.dtype.kind == "c"
        else _core.broadcast_to(_core.cast(0, inp.dtype), inp.shape)
    )


@composite
def conj(inp: Operand) -> Tensor:
    """The complex conjugate."""
    inp = as_tensor(inp)
    return complex(real(inp), -imag(inp)) if inp.dtype.kind == "c" else inp[...]


@composite
def angle(inp: Operand) -> Tensor:
    """The argument, from -pi to pi."""
    return elemwise.atan2(imag(inp), real(inp))


@composite
def polar(abs: Operand, angle: Operand) -> Tensor:
    """The complex number with this magnitude and argument."""
    return complex(elemwise.cos(angle) * abs, elemwise.sin(angle) * abs)
