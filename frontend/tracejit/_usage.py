"""What running code does with an attribute that it is loading.

Some of NumPy's objects can be replaced only where they are called or subscripted at once: `np.float32(x)` can be
recorded, but `isinstance(x, np.float32)` needs the class itself.
"""

from __future__ import annotations

import dis
import functools
import numbers
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Literal

_ATTRIBUTE_LOADS = {dis.opmap["LOAD_ATTR"], dis.opmap.get("LOAD_METHOD")}
_NAME_SHIFT = 1 if sys.version_info >= (3, 12) else 0

Use = Literal["call", "subscript"]
_USES: dict[str, Use] = {
    **dict.fromkeys(("KW_NAMES", "PRECALL", "CALL", "CALL_KW"), "call"),
    **dict.fromkeys(("BINARY_SUBSCR", "STORE_SUBSCR", "BINARY_SLICE", "STORE_SLICE", "[]"), "subscript"),
}


def is_loading(frame: FrameType, name: str) -> bool:
    """Whether the frame itself asks for this attribute. Compiled code has no frame, and must get real arrays."""
    code = frame.f_code
    operation, argument = code.co_code[frame.f_lasti : frame.f_lasti + 2]
    if operation not in _ATTRIBUTE_LOADS or name not in code.co_names:
        return False
    return code.co_names.index(name) % (256 >> _NAME_SHIFT) == argument >> _NAME_SHIFT


def _loads_and_uses(code: CodeType) -> Iterator[tuple[dis.Instruction, dis.Instruction]]:
    """The expression around a load is the next one that starts where it does."""
    waiting: dict[tuple[object, object], dis.Instruction] = {}
    for instruction in dis.get_instructions(code):
        place = instruction.positions
        if place is None or place.col_offset is None or instruction.opname in ("COPY", "EXTENDED_ARG"):
            continue
        start = place.lineno, place.col_offset
        if start in waiting and waiting[start].positions != place:
            yield waiting.pop(start), instruction
        if instruction.opcode in _ATTRIBUTE_LOADS or instruction.opname == "LOAD_GLOBAL":
            waiting[start] = instruction


@functools.lru_cache(maxsize=1024)
def _uses_in(code: CodeType) -> dict[int, Use | None]:
    """By the offset of each load."""
    return {
        load.offset: _USES.get(use.argrepr if use.opname == "BINARY_OP" else use.opname)
        for load, use in _loads_and_uses(code)
    }


def use_of_attribute(frame: FrameType) -> Use | None:
    return _uses_in(frame.f_code).get(frame.f_lasti)


def is_calling(frame: FrameType, name: str) -> bool:
    """Whether the frame is in the midst of a call of a global or an attribute with this name."""
    code = frame.f_code
    if name not in code.co_names:
        return False
    place = list(code.co_positions())[frame.f_lasti // 2]
    return any(load.argval == name and use.positions == place for load, use in _loads_and_uses(code))


def is_permuting(frame: FrameType, value: object) -> bool:
    """`numpy.random` takes only a real integer for a count. Of anything else it asks for the array to permute."""
    return isinstance(value, numbers.Integral) and is_calling(frame, "permutation")
