"""Ops on Tensors, with MegEngine's names and defaults. They also take ndarrays, DLPack objects and numbers."""

from tracejit.functional import control, elemwise, math, nn, tensor
from tracejit.functional.control import *  # noqa: F403
from tracejit.functional.elemwise import *  # noqa: F403
from tracejit.functional.math import *  # noqa: F403
from tracejit.functional.nn import *  # noqa: F403
from tracejit.functional.tensor import *  # noqa: F403

__all__ = ["control", "elemwise", "math", "nn", "tensor"]
__all__ += control.__all__
__all__ += elemwise.__all__
__all__ += math.__all__
__all__ += nn.__all__
__all__ += tensor.__all__
