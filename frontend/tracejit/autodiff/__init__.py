"""Gradients. docs/training.md describes them."""

from tracejit.autodiff.function import Function
from tracejit.autodiff.grad_manager import GradManager
from tracejit.autodiff.transforms import grad, value_and_grad

__all__ = ["Function", "GradManager", "grad", "value_and_grad"]
