"""What running code does with an attribute that it is loading.

Some of NumPy's objects can be replaced only where they are called or subscripted at once: `np.float32(x)` can be
recorded, but `isinstance(x, np.float32)` needs the class itself.
"""

from __future__ import annotations

import dis
import functools
import sys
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


@functools.lru_cache(maxsize=1024)
def _uses_in(code: CodeType) -> dict[int, Use | None]:
    """By the offset of each load. The expression around it is the next one that starts where it does."""
    uses: dict[int, Use | None] = {}
    waiting: dict[tuple[object, object], dis.Instruction] = {}
    for instruction in dis.get_instructions(code):
        place = instruction.positions
        if place is None or place.col_offset is None or instruction.opname in ("COPY", "EXTENDED_ARG"):
            continue
        start = place.lineno, place.col_offset
        if start in waiting and waiting[start].positions != place:
            name = instruction.argrepr if instruction.opname == "BINARY_OP" else instruction.opname
            uses[waiting.pop(start).offset] = _USES.get(name)
        if instruction.opcode in _ATTRIBUTE_LOADS:
            waiting[start] = instruction
    return uses


def use_of_attribute(frame: FrameType) -> Use | None:
    return _uses_in(frame.f_code).get(frame.f_lasti)
