"""MegEngine's `F.nn`: the layers, activations, losses, metrics and vision ops."""

from tracejit.functional import (
    activation,
    attention,
    convolution,
    layers,
    loss,
    metric,
    noise,
    normalization,
    pooling,
    vision,
)
from tracejit.functional.activation import *  # noqa: F403
from tracejit.functional.attention import *  # noqa: F403
from tracejit.functional.convolution import *  # noqa: F403
from tracejit.functional.layers import *  # noqa: F403
from tracejit.functional.loss import *  # noqa: F403
from tracejit.functional.metric import *  # noqa: F403
from tracejit.functional.noise import *  # noqa: F403
from tracejit.functional.normalization import *  # noqa: F403
from tracejit.functional.padding import pad
from tracejit.functional.pooling import *  # noqa: F403
from tracejit.functional.tensor import indexing_one_hot, one_hot
from tracejit.functional.vision import *  # noqa: F403

__all__ = ["indexing_one_hot", "one_hot", "pad"]
__all__ += activation.__all__
__all__ += attention.__all__
__all__ += convolution.__all__
__all__ += layers.__all__
__all__ += loss.__all__
__all__ += metric.__all__
__all__ += noise.__all__
__all__ += normalization.__all__
__all__ += pooling.__all__
__all__ += vision.__all__
