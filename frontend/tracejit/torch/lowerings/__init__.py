"""ATen's ops in terms of tracejit's. Importing a family adds it to the table."""

from tracejit.torch.lowerings import (  # noqa: F401
    attention,
    creation,
    elementwise,
    indexing,
    normalization,
    numbers,
    products,
    recurrent,
    reductions,
    shapes,
    windows,
)
from tracejit.torch.lowerings.decompositions import decompositions
from tracejit.torch.lowerings.table import Site, lower, obstacle

__all__ = ["Site", "decompositions", "lower", "obstacle"]
