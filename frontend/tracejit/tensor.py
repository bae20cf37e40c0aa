"""MegEngine's path to `Tensor`. As an attribute of the package, `tensor` is the class."""

from tracejit._tensor import Parameter, Tensor

__all__ = ["Parameter", "Tensor", "tensor"]

tensor = Tensor
