"""`Tensor`. Its operators and basic indexing are in the extension module."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejit import _core, _dlpack, _indexing
from tracejit import functional as F
from tracejit._ops import DTypeLike, Operand, composite, convert, detached, kind_of
from tracejit._sizes import SymInt
from tracejit.device import HOST, CompNode, Device, for_new_tensor, numbered, place, relocation
from tracejit.functional.elemwise import select

_DEFAULT_DTYPES: dict[Any, np.dtype[Any]] = {
    np.dtype(np.float64): np.dtype(np.float32),
    np.dtype(np.int64): np.dtype(np.int32),
    np.dtype(np.complex128): np.dtype(np.complex64),
}


@composite
def _astype(tensor: Tensor, dtype: DTypeLike) -> Tensor:
    return _core.cast(tensor, dtype)


def _is_traced(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_traced, value))
    return isinstance(value, Tensor) or type(value) is SymInt or _core.is_traced(value)


def _from_host(data: Any, dtype: DTypeLike) -> Tensor:
    array = np.asarray(data)
    source = array.dtype.newbyteorder("=")
    if source.kind in "uO" and source.itemsize == 8 and isinstance(data, int | list | tuple):
        array = np.array(
            data, _core.dtype(dtype or np.int32)
        )  # NumPy took an integer for unsigned or an object only by its size.
        source = array.dtype
    target: np.dtype[Any] = _DEFAULT_DTYPES.get(source, source) if dtype is None else _core.dtype(dtype)
    if source.kind in "iu" and target.kind in "iu" and array.size and not np.can_cast(source, target):
        for bound in (int(array.min()), int(array.max())):
            if not np.iinfo(target).min <= bound <= np.iinfo(target).max:
                raise OverflowError(f"{_core.current_line()}: {bound} does not fit in {target}")
    if kind_of(source) == "f" and target.kind in "iu":  # Our cast saturates, and NumPy's does not.
        return _from_host(array, source).astype(target)
    if source.kind == "c" and target.kind != "c":
        raise TypeError(f"{_core.current_line()}: complex data cannot become {target}; take `.real` or `abs` first")
    with np.errstate(over="ignore"):
        return _core.copy_to_tensor(
            np.require(array, target if kind_of(source) in "biuf" or target.kind == "c" else source, ["A", "E"])
        )


def _from_data(data: Any, dtype: DTypeLike) -> Tensor:
    if isinstance(data, Tensor):
        return data if dtype is None else data.astype(dtype)
    if _dlpack.is_foreign(data) and isinstance(data := _dlpack.view_of(data), Tensor):
        return convert(data, _DEFAULT_DTYPES.get(data.dtype, data.dtype) if dtype is None else dtype)
    if _core.is_recording():
        if isinstance(data, list | tuple) and _is_traced(data):
            return F.stack([_from_data(item, dtype) for item in data])
        if type(data) in (bool, int, float, complex) or _is_traced(data):
            return _core.convert(data, dtype)
    return _from_host([] if data is None else data, dtype)


class Tensor(_core.TensorBase):
    """An array with MegEngine's behaviour: float32 and int32 by default, and no views. It copies `data`."""

    __module__ = "tracejit"
    __array_priority__ = 1001  # An ndarray then leaves an operator with a Tensor to the Tensor.

    grad: Tensor | None = None
    format = "default"

    def __init__(
        self,
        data: Any = None,
        dtype: DTypeLike = None,
        device: Device = None,
        is_const: bool = False,
        no_cache: bool = False,
        name: str | None = None,
        format: str = "default",
    ) -> None:
        """Without a `device`, it is on that of a Tensor or a GPU's array, and otherwise on the default one.
        `is_const` and `no_cache` are hints, and change nothing."""
        if format not in ("default", "nchw"):
            raise ValueError(f"a Tensor's axes are always in the order of its shape, so there is no format {format!r}")
        value = _from_data(data, dtype)
        stays = isinstance(data, Tensor) or _core.device_of(value) != HOST
        _core.reset(self, place(value, device if stays else for_new_tensor(device)))
        if name is not None:
            self.name = name

    @staticmethod
    def _from_foreign(data: Any) -> Tensor:
        """An operand that is an ndarray's subclass or a DLPack object."""
        if not isinstance(data, np.ndarray) and (shared := _dlpack.from_dlpack(data)).dtype not in _DEFAULT_DTYPES:
            return shared
        return _from_host(data, None) if isinstance(data, np.ndarray) else _from_data(data, None)

    @property
    def name(self) -> str | None:
        """What a dumped graph calls it."""
        return vars(self).get("name")

    @name.setter
    def name(self, name: str | None) -> None:
        _core.set_name(self, name or "", True)
        vars(self)["name"] = name

    @property
    def device(self) -> CompNode:
        """Where its data is."""
        return numbered(_core.device_of(self))

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def _tuple_shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.shape))

    def numpy(self) -> NDArray[Any]:
        """A copy of the value."""
        return _core.copy_to_numpy(self, "a Tensor's value is read")

    def item(self, *index: int) -> Any:
        """The only element, or that at `index`, as a Python number. In a trace this is a host read."""
        return self.numpy().item(*index)

    def tolist(self) -> Any:
        """The value as nested lists. In a trace this is a host read."""
        return self.numpy().tolist()

    def astype(self, dtype: DTypeLike) -> Tensor:
        """A float that does not fit an integer type saturates, and an integer wraps."""
        return _astype(self, dtype)

    def _complete_shape(self, shape: Tensor) -> Tensor:
        """Makes the graph work out a size that is given as -1."""
        return select(shape == -1, self.size // F.maximum(-shape.prod(), 1), shape)

    def transpose(self, *axes: Any) -> Tensor:
        """Reverses the axes if none are given."""
        if len(axes) == 1 and isinstance(axes[0], list | tuple | np.ndarray):
            return F.transpose(self, list(axes[0]))
        return F.transpose(self, axes) if axes else self.T

    def __pos__(self) -> Tensor:
        return self[...]

    def to(self, device: Device) -> Tensor:
        """A copy on that device."""
        return F.copy(self, device)

    def reset_zero(self) -> None:
        """Gives this object the value zero, in the same shape."""
        _core.reset(self, F.zeros_like(self))

    def _reset(self, value: Operand) -> None:
        """It stays on its device."""
        _core.reset(self, place(_from_data(value, None), self.device))

    real = property(F.real)
    imag = property(F.imag)
    conj = F.conj
    flatten = F.flatten
    sum = F.sum
    prod = F.prod
    min = F.min
    max = F.max
    mean = F.mean
    _broadcast = F.broadcast_to
    _index = _indexing.index
    _assign = composite(_indexing.assign)
    detach = detached
    __dlpack__ = _dlpack.export
    __dlpack_device__ = _dlpack.device_of

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of a 0-d Tensor")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.size != 1:
            raise TypeError("only a Tensor of one integer can serve as an int")
        return int(self.item())

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        dtype = "" if self.dtype == np.float32 else f", dtype={self.dtype}"
        device = "" if self.device.number == HOST else f", device={self.device}"
        return f"{prefix}{np.array2string(_core.call_excused(self.numpy), prefix=prefix)}{dtype}{device})"

    def __format__(self, spec: str) -> str:
        return format(_core.call_excused(self.item), spec) if spec else repr(self)

    def __reduce__(self) -> tuple[object, ...]:
        return Tensor._restore, (type(self), self.numpy(), str(self.device)), vars(self)

    @staticmethod
    def _restore(kind: type[Tensor], value: Tensor | NDArray[Any], device: str = "xpux") -> Tensor:
        """Checkpoints call this by its name."""
        tensor = _core.TensorBase.__new__(kind)
        if isinstance(value, np.ndarray):
            value = place(_from_data(value, value.dtype), relocation.get()(device))
        _core.reset(tensor, value)
        return tensor

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        _core.set_name(self, self.name or "", True)

    def __copy__(self) -> Tensor:
        duplicate = self._restore(type(self), self)
        duplicate.__setstate__(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        duplicate = memo[id(self)] = self._restore(type(self), self)
        duplicate.__setstate__(copy.deepcopy(vars(self), memo))
        return duplicate

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Tensor shares its memory only through DLPack: use numpy.from_dlpack")
        return np.asarray(self.numpy(), dtype)


class Parameter(Tensor):
    """A Tensor that is one of a model's weights."""

    __module__ = "tracejit"
