"""Reads from bytecode the globals, cells, attributes and imports that some lines name, stores included."""

import dis
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType

_GLOBAL_OPS = frozenset({"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_ATTRIBUTE_OPS = frozenset({"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM"})
_CALL_OPS = frozenset({"PRECALL", "CALL"})
# The `__init__` of a frozen dataclass calls this one's `__setattr__`, but only with the literal names of its fields.
_FROZEN_BASE = "__dataclass_builtins_object__"


@dataclass
class Names:
    """What some lines name."""

    globals: set[str] = field(default_factory=set)
    free_globals: set[str] = field(default_factory=set)
    """The globals that are used other than as in `name.attribute` or `getattr(x, "attribute")`."""
    cells: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    imports: set[tuple[str, int]] = field(default_factory=set)
    """The name of each imported module, and the number of dots before it."""

    def update(self, other: "Names") -> None:
        self.globals |= other.globals
        self.free_globals |= other.free_globals
        self.cells |= other.cells
        self.attributes |= other.attributes
        self.imports |= other.imports


def names_in(code: CodeType, lines: set[int] | None) -> Names:
    """What the given lines of `code` name, or all of its lines for None."""
    return _names_in(code, tuple(code.co_lines()), None if lines is None else frozenset(lines))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions, lambdas and comprehensions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


# Code objects that differ only in their line numbers compare equal in some releases, hence `line_table`.
@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType, line_table: object, lines: frozenset[int] | None) -> Names:
    names = Names()
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        line = instruction.positions.lineno if instruction.positions else None
        if lines is not None and line is not None and line not in lines:
            continue
        operation, name = instruction.opname, instruction.argval
        if name == "__setattr__" and instructions[index - 1].argval == _FROZEN_BASE:
            names.attributes.update(each for each in code.co_consts if isinstance(each, str))
        elif operation in _ATTRIBUTE_OPS:
            names.attributes.add(name)
        elif operation in _GLOBAL_OPS:
            literal = _literal_attribute(instructions[index + 1 :]) if name in ("getattr", "hasattr") else None
            names.globals.add(name)
            if literal is not None:
                names.attributes.add(literal)
            elif instructions[index + 1].opname not in ("LOAD_ATTR", "LOAD_METHOD"):
                names.free_globals.add(name)
        elif instruction.opcode in dis.hasfree:
            names.cells.add(name)
        elif operation == "IMPORT_NAME":
            names.imports.add((name, instructions[index - 2].argval))
        elif operation == "MATCH_CLASS":
            names.attributes |= {"__dict__", "__match_args__"}  # A class pattern may read any attribute.
    # super() reads this cell without naming it.
    names.cells.add("__class__")
    return names


def _literal_attribute(arguments: Sequence[dis.Instruction]) -> str | None:
    """The name in `(a.b, "name")` or `(a.b, "name", constant)`, if the instructions start with such a call."""
    if arguments[0].opname not in ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL"):
        return None
    index = 1
    while arguments[index].opname == "LOAD_ATTR":
        index += 1
    name = arguments[index]
    if name.opname != "LOAD_CONST" or not isinstance(name.argval, str):
        return None
    count = 3 if arguments[index + 1].opname == "LOAD_CONST" else 2
    call = arguments[index + count - 1]
    return name.argval if call.opname in _CALL_OPS and call.argval == count else None
