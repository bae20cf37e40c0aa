"""Loggers for programs. Of tracejit itself, only the PyTorch back end logs."""

import logging
import os
from typing import TextIO

__all__ = ["enable_debug_log", "get_logger", "set_log_file", "set_log_level"]

_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%d %H:%M:%S")

_loggers: dict[str | None, logging.Logger] = {}
_handlers: list[logging.Handler] = []
_level: int | str = os.environ.get("TRACEJIT_LOGGING_LEVEL", "INFO").upper()


def _add(handler: logging.Handler) -> None:
    handler.setFormatter(_FORMAT)
    _handlers.append(handler)
    for logger in _loggers.values():
        logger.addHandler(handler)


def get_logger(name: str | None = None) -> logging.Logger:
    """A standard logger that writes to standard error, with the time."""
    if name not in _loggers:
        logger = _loggers[name] = logging.getLogger(name or "tracejit")
        logger.propagate = False
        logger.setLevel(_level)
        for handler in _handlers:
            logger.addHandler(handler)
    return _loggers[name]


def set_log_level(level: int | str, update_existing: bool = True) -> None:
    """Sets the level of the loggers to come and, with `update_existing`, of those so far."""
    global _level
    _level = level
    for logger in _loggers.values() if update_existing else ():
        logger.setLevel(level)


def enable_debug_log() -> None:
    """Sets the level to `logging.DEBUG`."""
    set_log_level(logging.DEBUG)


def set_log_file(fout: str | os.PathLike[str] | TextIO, mode: str = "a") -> None:
    """All loggers also write there."""
    _add(logging.FileHandler(fout, mode) if isinstance(fout, str | os.PathLike) else logging.StreamHandler(fout))


_add(logging.StreamHandler())
