"""Ops on Tensors, with MegEngine's names and defaults. They also take ndarrays, DLPack objects and numbers."""

from tracejit.functional import (
    activation,
    attention,
    complex_numbers,
    contraction,
    control,
    convolution,
    distributed,
    elemwise,
    layers,
    linalg,
    loss,
    math,
    metric,
    nn,
    noise,
    normalization,
    ordering,
    padding,
    pooling,
    spectral,
    tensor,
    vision,
)
from tracejit.functional.activation import *  # noqa: F403
from tracejit.functional.attention import *  # noqa: F403
from tracejit.functional.complex_numbers import *  # noqa: F403
from tracejit.functional.contraction import *  # noqa: F403
from tracejit.functional.control import *  # noqa: F403
from tracejit.functional.convolution import *  # noqa: F403
from tracejit.functional.elemwise import *  # noqa: F403
from tracejit.functional.layers import *  # noqa: F403
from tracejit.functional.linalg import *  # noqa: F403
from tracejit.functional.math import *  # noqa: F403
from tracejit.functional.noise import *  # noqa: F403
from tracejit.functional.normalization import *  # noqa: F403
from tracejit.functional.ordering import *  # noqa: F403
from tracejit.functional.padding import *  # noqa: F403
from tracejit.functional.pooling import *  # noqa: F403
from tracejit.functional.spectral import *  # noqa: F403
from tracejit.functional.tensor import *  # noqa: F403
from tracejit.functional.vision import remap, warp_affine, warp_perspective

__all__ = ["distributed", "elemwise", "loss", "math", "metric", "nn", "tensor", "vision"]
__all__ += ["remap", "warp_affine", "warp_perspective"]
__all__ += activation.__all__
__all__ += attention.__all__
__all__ += complex_numbers.__all__
__all__ += contraction.__all__
__all__ += control.__all__
__all__ += convolution.__all__
__all__ += elemwise.__all__
__all__ += layers.__all__
__all__ += linalg.__all__
__all__ += math.__all__
__all__ += noise.__all__
__all__ += normalization.__all__
__all__ += ordering.__all__
__all__ += padding.__all__
__all__ += pooling.__all__
__all__ += spectral.__all__
__all__ += tensor.__all__

# MegEngine has these in modules that their definitions depend on.
for _home, _names in ((math, "argsort cross isinf isnan matinv sign sort svd topk"), (tensor, "cumsum scatter")):
    vars(_home).update({name: globals()[name] for name in _names.split()})
