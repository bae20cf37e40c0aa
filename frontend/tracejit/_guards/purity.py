"""The functions, types and objects that are known to be pure. docs/tracing.md lists them for users."""

import abc
import collections
import functools
import re
import sys
import types
import weakref

import numpy as np

_TRUSTED_PACKAGES = ("numpy", "tracejit")

# These read their attributes as the user's classes do, so they are watched in the same way.
_WATCHED_PACKAGES = (
    "tracejit.amp.",
    "tracejit.autodiff.",
    "tracejit.models.",
    "tracejit.module.",
    "tracejit.optimizer.",
    "tracejit.quantization.weights",
    "tracejit.traced_module.",
)

SCALAR_TYPES = frozenset({type(None), bool, int, float, complex, str, bytes})

_IMMUTABLE_TYPES = frozenset(
    {
        range,
        types.EllipsisType,
        types.NotImplementedType,
        types.CodeType,
        re.Pattern,
        np.finfo,
        np.iinfo,
        type(np.s_),
        type(np.r_),
        type(np.c_),
        type(np.mgrid),
        type(np.ogrid),
        type(vars(collections.namedtuple("Pair", "first"))["first"]),
        type(vars(abc.ABC)["_abc_impl"]),
    }
)

_PURE_TYPES = (
    SCALAR_TYPES
    | _IMMUTABLE_TYPES
    | {object, type, super, tuple, list, dict, set, frozenset, bytearray, slice}
    | {enumerate, filter, map, reversed, zip, property, classmethod, staticmethod}
    | {collections.OrderedDict, collections.defaultdict, collections.deque, functools.partial}
    | {types.SimpleNamespace, types.ModuleType, types.FunctionType, types.MethodType, types.GeneratorType}
    | {types.GenericAlias, types.MappingProxyType, weakref.ref}
)

_PURE_BUILTINS = frozenset(
    "abs all any ascii bin callable chr divmod format hash hex isinstance issubclass iter len max min next oct ord pow "
    "repr round sorted sum".split()
)

REFLECTIVE_FUNCTIONS = frozenset(
    "builtins.getattr builtins.hasattr builtins.setattr builtins.delattr builtins.vars builtins.dir "
    "operator.attrgetter operator.methodcaller".split()
)
"""Pure, but they may name any attribute."""

REFLECTIVE_ATTRIBUTES = frozenset(
    "__dict__ __getattribute__ __setattr__ __delattr__ __getstate__ __reduce__ __reduce_ex__ format format_map".split()
)
"""The same, as attributes."""

ESCAPING_ATTRIBUTES = frozenset(
    "__globals__ __builtins__ __closure__ __code__ __defaults__ __kwdefaults__ __self__ __subclasses__ __traceback__ "
    "__loader__ __spec__ cell_contents gi_frame cr_frame ag_frame tb_frame f_back f_globals f_locals "
    "cache_info cache_clear tofile dump ctypes".split()
)
"""These lead from a pure object to state that guards do not cover, or to a file."""

_PURE_C_MODULES = frozenset({"math", "cmath", "operator", "_operator", "itertools", "_bisect", "_heapq"})

_PURE_C_FUNCTIONS = frozenset({"_functools.reduce", "_abc._abc_instancecheck", "_abc._abc_subclasscheck"})

_PURE_NUMPY_MODULES = frozenset({"numpy", "numpy.linalg", "numpy.fft", "numpy.exceptions", "numpy.lib.stride_tricks"})

_IMPURE_NUMPY_NAMES = frozenset(
    "load loadtxt genfromtxt fromfile fromregex memmap save savez savez_compressed savetxt datetime64 info "
    "show_config show_runtime get_include seterr geterr seterrcall geterrcall setbufsize getbufsize "
    "set_printoptions get_printoptions printoptions".split()
)

_IMPURE_TRACEJIT_NAMES = frozenset(
    "get_num_threads set_num_threads kernels_compiled custom_op launcher init_process_group "
    "load save load_graph GraphInference trace partial_trace exclude_from_trace get_default_device set_default_device "
    "use_symbolic_shape set_symbolic_shape get_logger set_log_level set_log_file enable_debug_log "
    "SummaryWriter".split()
)


@functools.cache
def is_trusted_module(name: str) -> bool:
    """Whether a module's functions are judged by the lists here, and not by watching them run."""
    return name.partition(".")[0] in _TRUSTED_PACKAGES and not name.startswith(_WATCHED_PACKAGES)


def is_standard_module(name: str) -> bool:
    """Whether a module belongs to the standard library, or holds the methods that it writes for a named tuple."""
    return name.partition(".")[0] in sys.stdlib_module_names or name.startswith("namedtuple_")


def qualified_name(value: object) -> str:
    """The name of a function or a class, with its module."""
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "?")
    module = getattr(value, "__module__", None)
    return f"{module}.{name}" if module else str(name)


def is_immutable(value: object) -> bool:
    """Whether a value can never change, and leads to nothing that can."""
    kind = type(value)
    if kind in _IMMUTABLE_TYPES or issubclass(kind, np.dtype):
        return True
    if "_is_opaque" in vars(kind) and is_trusted_module(kind.__module__):  # A device, or a random generator.
        return True
    return issubclass(kind, np.generic) and kind.__module__ == "numpy" and kind is not np.void


def is_pure(value: object) -> bool:
    """Whether a class or function that cannot be watched depends only on its arguments, and changes only them."""
    if isinstance(value, type) and (value in _PURE_TYPES or value is abc.ABCMeta):
        return True
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if type(value) is np.ufunc:  # Not one from np.frompyfunc, or from another package.
        return vars(np).get(value.__name__) is value
    if not isinstance(module, str):
        return False
    if module == "builtins":
        return issubclass(value, BaseException) if isinstance(value, type) else name in _PURE_BUILTINS
    if module.partition(".")[0] == "tracejit":
        return name not in _IMPURE_TRACEJIT_NAMES and module != "tracejit.cuda" and is_trusted_module(module)
    if module in _PURE_NUMPY_MODULES:
        return name not in _IMPURE_NUMPY_NAMES
    return (
        module in _PURE_C_MODULES or f"{module}.{name}" in _PURE_C_FUNCTIONS or (module, name) == ("typing", "Generic")
    )
