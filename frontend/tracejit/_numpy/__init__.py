"""Traces plain NumPy code. Importing a module of lowerings enters them in the table."""

from tracejit._numpy import (  # noqa: F401
    calculus,
    elementwise,
    histograms,
    joining,
    matrices,
    ordering,
    products,
    reductions,
    selection,
    statistics,
    views,
)
