"""Walks all that the lines of a watched run can reach, and makes the guards that say it is unchanged."""

import collections
import functools
import gc
import importlib.util
import sys
import types
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tracejit import _core
from tracejit._guards import purity
from tracejit._guards.names import Names, names_in, nested_code
from tracejit._guards.rows import Entry, Kind, Row, UnguardableError
from tracejit._guards.watch import Run

MAX_VALUES = 50_000  # Checking this many takes about 0.3 ms.
MAX_ARRAY_BYTES = 64 * 1024  # Comparing this many takes about 2 µs.

_IMMUTABLE_TYPE_FLAG = 1 << 8

# NumPy, dict() and ** read these from an object, though no line names them.
_PROTOCOL_ATTRIBUTES = frozenset({"shape", "dtype", "ndim", "size", "keys", "__array__", "__array_interface__"})

# Stands among the named attributes once a layer is scanned, as by `parameters()`. That reads every attribute of
# layers, but of nothing else.
_MEMBERS = "<members>"
_LAYERS = "tracejit.module."

# Objects that cannot change, and the attributes through which they lead on.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.partial: ("func", "args", "keywords"),
    slice: ("start", "stop", "step"),
    types.GenericAlias: ("__origin__", "__args__"),
    types.UnionType: ("__args__",),
}
_C_METHOD_TYPES = (types.BuiltinFunctionType, types.MethodWrapperType)
_C_DESCRIPTOR_TYPES = (
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
    types.WrapperDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)
_CACHED_FUNCTION_TYPE = type(functools.cache(len))

# The C types whose instances, and those of their subclasses, hold nothing that the walk does not see.
_TRANSPARENT_TYPES = (
    {object, tuple, list, dict, set, frozenset, int, float, complex, str, bytes}
    | {collections.OrderedDict, collections.defaultdict, collections.deque}
    | {types.SimpleNamespace, types.ModuleType, _core.TensorType}
)


def make_rows(function: object, objects: Iterable[object], runs: Mapping[int, Run], constants: bool) -> list[Row]:
    """The guards for a run of `function`. With `constants`, a large captured array is guarded by its layout alone."""
    # NumPy and tracejit call the standard library too, so its lines count only once the walk reaches them.
    attributes: set[str] = set()
    for run in runs.values():
        if not purity.is_standard_module(run.module):
            attributes |= names_in(run.code, run.lines).attributes
    while True:
        walk = _Walk(runs, frozenset(attributes), constants)
        walk.run(function, objects)
        if walk.found_attributes <= attributes:
            break
        attributes |= walk.found_attributes
    for key, run in runs.items():
        if key not in walk.reached_code and not purity.is_standard_module(run.module):
            raise UnguardableError(f"it ran {run.module}.{run.code.co_qualname} by a way that guards cannot follow")
    return walk.rows


def _is_dunder(name: object) -> bool:
    return type(name) is str and name[:2] == "__" == name[-2:]


def _is_hook(name: str, value: object) -> bool:
    """Whether Python may use a class attribute unnamed: `__add__`, but not `__doc__` or `__annotations__`."""
    return _is_dunder(name) and (callable(value) or hasattr(type(value), "__get__"))


def _is_written_in_python(kind: type) -> bool:
    # A C type that leaves this flag off is caught by its methods, which are not on the pure list.
    return not kind.__flags__ & _IMMUTABLE_TYPE_FLAG and kind is not _core.TensorType


def _is_trusted_module(value: object) -> bool:
    return issubclass(type(value), types.ModuleType) and purity.is_trusted_module(vars(value).get("__name__", ""))


def _impure(path: str, name: str) -> UnguardableError:
    described = path if name.removeprefix("builtins.") == path else f"{path} ({name})"
    return UnguardableError(f"it reaches {described}, which is not known to be pure")


def _entry(namespace: Mapping[str, object], name: str) -> Entry:
    return (name, namespace[name]) if name in namespace else (name,)


class _Walk:
    """One pass, for a fixed set of attribute names. If it finds more names, another pass is needed."""

    def __init__(self, runs: Mapping[int, Run], attributes: frozenset[str], constants: bool) -> None:
        self.rows: list[Row] = []
        self.found_attributes: set[str] = set()
        self.reached_code: set[int] = set()
        self._runs = runs
        self._attributes = attributes
        self._instance_attributes = attributes | _PROTOCOL_ATTRIBUTES
        self._every_attribute = not attributes.isdisjoint(purity.REFLECTIVE_ATTRIBUTES)
        self._constants = constants
        self._seen: dict[int, object] = {}
        self._queue: collections.deque[tuple[object, str]] = collections.deque()
        self._guarded_globals: set[tuple[int, str]] = set()
        self._guarded_modules: set[int] = set()
        self._values = 0
        self._array_bytes = 0

    def run(self, function: object, objects: Iterable[object]) -> None:
        self._reach(function, function.__name__ if type(function) is types.FunctionType else "self")
        for argument in objects:
            is_module = type(argument) is types.ModuleType
            self._reach(argument, getattr(argument, "__name__", "") if is_module else f"<{type(argument).__name__}>")
        while self._queue:
            self._visit(*self._queue.popleft())
        if escaping := self._attributes & purity.ESCAPING_ATTRIBUTES:
            raise UnguardableError(f"it names the attribute {min(escaping)}")

    def _reach(self, value: object, path: str) -> None:
        if id(value) not in self._seen and type(value) not in purity.SCALAR_TYPES:
            self._seen[id(value)] = value
            self._queue.append((value, path))

    def _check_room(self, values: int, path: str) -> None:
        if self._values + values > MAX_VALUES:
            raise UnguardableError(f"it reaches over {MAX_VALUES} values, such as those of {path}")

    def _guard(self, kind: Kind, path: str, owner: object, entries: Iterable[Entry] = ()) -> None:
        row = (kind, path, owner, tuple(entries))
        self._values += 1 + len(row[3])
        self._check_room(0, path)
        self.rows.append(row)

    def _visit(self, value: Any, path: str) -> None:
        kind = type(value)
        if kind is types.FunctionType:
            self._visit_function(value, path)
        elif issubclass(kind, type):
            self._visit_class(value, path)
        elif kind is np.ndarray:
            self._visit_array(value, path)
        elif kind in _WRAPPERS:
            for name in _WRAPPERS[kind]:
                self._reach(getattr(value, name), path)
            self._visit_attributes(value, path)
        elif kind is weakref.ref and issubclass(type(value()), (_core.TensorType, type(None))):
            # A GradManager has these. Guards expire with a Tensor that they hold.
            self._reach(value(), f"{path}()")
        elif kind in _C_METHOD_TYPES or kind in _C_DESCRIPTOR_TYPES:
            self._visit_c_function(value, path)
        elif kind is _CACHED_FUNCTION_TYPE or kind is types.MappingProxyType:
            self._visit_hidden_dict(value, path)
        elif _is_trusted_module(value):
            if self._every_attribute:
                raise UnguardableError(f"it may look up any name in {path}")
            self._visit_trusted_module(value, path)
        elif purity.is_immutable(value):
            pass
        elif purity.is_trusted_module(kind.__module__) and not issubclass(kind, (_core.TensorType, tuple)):
            self._visit_trusted_object(value, path)
        else:
            self._visit_instance(value, path)

    def _require_pure(self, value: object, path: str) -> None:
        name = purity.qualified_name(value)
        if name in purity.REFLECTIVE_FUNCTIONS:
            self.found_attributes.add("__dict__")
        elif not purity.is_pure(value):
            raise _impure(path, name)

    def _visit_c_function(self, function: Any, path: str) -> None:
        owner = getattr(function, "__objclass__", None) or function.__self__
        # A pybind11 function's `__self__` is the record of its overloads.
        is_ours = getattr(function, "__module__", None) == _core.__name__
        if owner is None or isinstance(owner, types.ModuleType) or is_ours:
            self._require_pure(function, path)
            return
        if type(function) is types.MemberDescriptorType and "__slots__" in vars(owner):
            return  # The walk guards a slot at each instance.
        if function.__name__ in ("__dict__", "__weakref__"):
            return
        if function.__name__ in purity.REFLECTIVE_ATTRIBUTES | purity.ESCAPING_ATTRIBUTES:
            self.found_attributes.add(function.__name__)
        if isinstance(owner, type) and not purity.is_pure(owner):
            raise _impure(path, purity.qualified_name(owner))
        self._reach(getattr(function, "__self__", owner), path)

    def _visit_function(self, function: types.FunctionType, path: str) -> None:
        if purity.is_trusted_module(str(function.__globals__.get("__name__"))):
            self._require_pure(function, path)
            return
        self._visit_attributes(function, path)
        if id(function.__code__) not in self._runs:
            return  # Nor will it run, while the guards hold.
        names = Names()
        for code in nested_code(function.__code__):
            if run := self._runs.get(id(code)):
                self.reached_code.add(id(code))
                names.update(names_in(code, run.lines))
        self.found_attributes |= names.attributes
        parts = {name: getattr(function, name) for name in ("__code__", "__defaults__", "__kwdefaults__")}
        self._guard(Kind.FUNCTION, path, function, parts.items())
        for name, part in parts.items():
            self._reach(part, f"{path}.{name}")
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name in names.cells:
                self._visit_cell(cell, name)
        for name in sorted(names.globals):
            value = self._guard_global(function, name)
            if value is vars and str(function.__globals__.get("__name__")).startswith(_LAYERS):
                self.found_attributes.add(_MEMBERS)
            else:
                self._visit_global(value, name, is_free=name in names.free_globals)
        for name, level in sorted(names.imports):
            self._visit_import(importlib.util.resolve_name("." * level + name, function.__globals__.get("__package__")))

    def _visit_cell(self, cell: types.CellType, name: str) -> None:
        try:
            self._guard(Kind.CELL, name, cell, [(None, cell.cell_contents)])
            self._reach(cell.cell_contents, name)
        except ValueError:
            self._guard(Kind.CELL, name, cell, [(None,)])

    def _guard_global(self, function: Any, name: str) -> object:
        for namespace in (function.__globals__, function.__builtins__):
            if type(namespace) is not dict:
                raise UnguardableError(f"the globals of {function.__qualname__} are not a plain dict")
            if (id(namespace), name) not in self._guarded_globals:
                self._guarded_globals.add((id(namespace), name))
                self._guard(Kind.LOOKUP, "", namespace, [_entry(namespace, name)])
            if name in namespace:
                return namespace[name]
        return None

    def _visit_global(self, value: Any, name: str, is_free: bool) -> None:
        if is_free:
            self._reach(value, name)
        elif _is_trusted_module(value):
            self._visit_trusted_module(value, name)
        elif value is not getattr and value is not hasattr:
            self._reach(value, name)

    def _visit_import(self, name: str) -> None:
        if name not in sys.modules:
            raise UnguardableError(f"it tries to import {name}")
        for module in {name, name.partition(".")[0]}:
            self._guard(Kind.LOOKUP, "sys.modules", sys.modules, [_entry(sys.modules, module)])
            self._reach(sys.modules.get(module), module)

    def _visit_class(self, kind: type, path: str) -> None:
        if not _is_written_in_python(kind) or purity.is_trusted_module(kind.__module__) or purity.is_pure(kind):
            self._require_pure(kind, path)
            return
        path = kind.__qualname__
        namespace = dict(vars(kind))
        used = self._used_attributes(namespace, self._instance_attributes)
        used |= {name: value for name, value in namespace.items() if _is_hook(name, value)}
        entries = [(name, value) if name in used else (name,) for name, value in namespace.items()]
        self._guard(Kind.CLASS, path, kind, [("__bases__", kind.__bases__), *entries])
        for name, value in used.items():
            self._reach(value, f"{path}.{name}")
        for other in (*kind.__bases__, type(kind)):
            self._reach(other, other.__qualname__)

    def _used_attributes(self, namespace: Mapping[str, object], named: frozenset[str]) -> dict[str, object]:
        return {
            name: value
            for name, value in namespace.items()
            if name in named or (self._every_attribute and not _is_dunder(name))
        }

    def _visit_attributes(self, owner: object, path: str, every: bool = False) -> None:
        """Guards the instance dict, by the cheaper of a scan of its keys and a lookup of each name."""
        if (attributes := _core.attributes_of(owner)) is None:
            return
        namespace = attributes.copy()
        named = self._attributes | {"__getattr__"} if type(owner) is types.ModuleType else self._instance_attributes
        used = namespace if every else self._used_attributes(namespace, named)
        if every or self._every_attribute or len(namespace) <= 2 * len(named):
            entries = [(name, value) if name in used else (name,) for name, value in namespace.items()]
            self._guard(Kind.SCAN, path, owner, entries)
        else:
            self._guard(Kind.LOOKUP, path, owner, [_entry(namespace, name) for name in sorted(named)])
        for name, value in used.items():
            self._reach(value, f"{path}.{name}")

    def _visit_trusted_module(self, module: types.ModuleType, path: str) -> None:
        if id(module) in self._guarded_modules:
            return
        self._guarded_modules.add(id(module))
        namespace = vars(module)
        entries = [(name, namespace[name]) for name in sorted(self._attributes) if name in namespace]
        self._guard(Kind.LOOKUP, path, module, entries)
        self._guard(Kind.SIZE, path, module)  # One guard in place of one for each absent name.
        for name, value in entries:
            self._reach(value, f"{path}.{name}")

    def _visit_trusted_object(self, value: object, path: str) -> None:
        kind = type(value)
        if kind.__module__.startswith("tracejit") and hasattr(value, "__wrapped__"):
            self._reach(value.__wrapped__, path)
            if parts := [(name, getattr(value, name)) for name in getattr(kind, "_guarded", ())]:
                self._guard(Kind.LOOKUP, path, value, parts)
                for _, part in parts:
                    self._reach(part, path)
            self._visit_attributes(value, path)
        elif kind is np.ufunc or kind is type(np.sum):
            self._require_pure(value, path)
        else:
            raise UnguardableError(f"it reaches {path}, a {purity.qualified_name(kind)}, whose state guards cannot see")

    def _visit_hidden_dict(self, owner: object, path: str) -> None:
        """Looks through a mapping proxy or an `lru_cache`, whose results may be arrays that someone then changes."""
        referents = gc.get_referents(owner)
        for referent in referents:
            if type(referent) is dict and any(type(item).__name__ == "_lru_list_elem" for item in referent.values()):
                self._guard(Kind.CONTENTS, path, referent, referent.items())
            elif not isinstance(referent, type) and referent is not _core.attributes_of(owner):
                self._reach(referent, path)
        self._visit_attributes(owner, path)

    def _visit_array(self, array: np.ndarray[Any, Any], path: str) -> None:
        if array.dtype.hasobject:
            raise UnguardableError(f"it reaches {path}, an array of objects")
        span = sum((size - 1) * abs(stride) for size, stride in zip(array.shape, array.strides, strict=True))
        size = span + array.itemsize if array.size else 0
        fits = self._array_bytes + size <= MAX_ARRAY_BYTES
        if not fits and not self._constants:
            raise UnguardableError(
                f"it reaches over {MAX_ARRAY_BYTES // 1024} KB of ndarrays, such as {path}, which is too much to "
                "compare on each call; pass them as arguments, make them Tensors or set capture_as_const"
            )
        self._array_bytes += size if fits else 0
        self._guard(Kind.ARRAY if fits else Kind.LAYOUT, path, array, [("dtype", array.dtype)])
        if "base" in self._attributes or self._every_attribute:
            self._reach(array.base, f"{path}.base")

    def _visit_instance(self, value: Any, path: str) -> None:
        kind = type(value)
        if kind.__flags__ & _IMMUTABLE_TYPE_FLAG == 0 or kind is types.ModuleType:
            self._guard(Kind.TYPE, path, value, [("__class__", kind)])
        for base in kind.__mro__:
            if _is_written_in_python(base):
                self._visit_slots(value, base, path)
            elif base in _TRANSPARENT_TYPES:
                self._visit_contents(value, base, path)
            elif purity.qualified_name(base) != "typing.Generic":
                name = purity.qualified_name(base)
                raise UnguardableError(f"it reaches {path}, a {name}, whose state guards cannot see")
        self._reach(kind, kind.__qualname__)
        is_scanned = _MEMBERS in self._attributes and any(
            str(base.__module__).startswith(_LAYERS) for base in kind.__mro__
        )
        self._visit_attributes(value, path, every=is_scanned or issubclass(kind, types.SimpleNamespace))

    def _visit_slots(self, value: object, base: type, path: str) -> None:
        if "__slots__" not in vars(base):
            return
        for name, slot in self._used_attributes(vars(base), self._instance_attributes).items():
            if type(slot) is types.MemberDescriptorType:
                self._visit_slot(value, slot, f"{path}.{name}")

    def _visit_slot(self, value: object, slot: types.MemberDescriptorType, path: str) -> None:
        try:
            content = slot.__get__(value)
        except AttributeError:
            self._guard(Kind.SLOT, path, value, [(slot,)])
        else:
            self._guard(Kind.SLOT, path, value, [(slot, content)])
            self._reach(content, path)

    def _visit_contents(self, value: Any, base: Any, path: str) -> None:
        """Guards what `value` holds as a `base`. It uses that type's methods, and so runs none of a subclass."""
        if base is _core.TensorType:
            self._guard(Kind.TENSOR, path, value)
        elif base is dict:
            self._check_room(dict.__len__(value), path)
            pairs = list(dict.items(value))
            self._guard(Kind.CONTENTS, path, value, pairs)
            for key, item in pairs:
                self._reach(key, f"a key of {path}")
                self._reach(item, f"{path}[{key!r}]" if type(key) in purity.SCALAR_TYPES else f"{path}[...]")
        elif base is collections.defaultdict:
            self._visit_slot(value, vars(base)["default_factory"], f"{path}.default_factory")
        elif base in (tuple, list, set, frozenset, collections.deque, collections.OrderedDict):
            self._check_room(base.__len__(value), path)
            items = list(enumerate(base.__iter__(value)))
            if base is list:
                self._guard(Kind.LIST, path, value, items)
            elif base not in (tuple, frozenset):
                self._guard(Kind.ITERATE, path, value, [(base,), *items])
            for index, item in items:
                self._reach(item, f"{path}[{index}]")
