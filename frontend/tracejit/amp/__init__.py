"""Mixed precision. `enabled`, `low_prec_dtype` and `high_prec_dtype` are this thread's settings of `autocast`."""

import sys
import types
from typing import Any

from tracejit import _core
from tracejit.amp.autocast import autocast, change_setting
from tracejit.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast"]

enabled: bool
low_prec_dtype: str
high_prec_dtype: str


def _setting(place: int) -> property:
    def read(module: object) -> Any:
        value = _core.get_autocast()[place]
        return value if isinstance(value, bool) else value.name

    # Guards see the change run, but by no way that they can follow. So a body that makes it is never skipped.
    return property(read, lambda module, value: change_setting(place, value))


class _Settings(types.ModuleType):
    enabled, low_prec_dtype, high_prec_dtype = map(_setting, range(3))


sys.modules[__name__].__class__ = _Settings
