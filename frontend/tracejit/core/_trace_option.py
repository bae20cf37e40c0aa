"""The default for `trace(symbolic_shape=...)`."""

_is_symbolic = False


def use_symbolic_shape() -> bool:
    return _is_symbolic


def set_symbolic_shape(option: bool) -> bool:
    """With True, functions decorated from now on take all sizes for symbols, unless they say otherwise. Returns the
    former setting."""
    global _is_symbolic
    former, _is_symbolic = _is_symbolic, bool(option)
    return former
