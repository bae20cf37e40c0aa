"""`load`, and the callable that it gives."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from onnx import ValueInfoProto

from tracejit import _core
from tracejit._dlpack import is_foreign, view_of
from tracejit._guards import Judge, Trial
from tracejit._tensor import Tensor
from tracejit.device import HOST, CompNode, Device, place
from tracejit.jit import Dim, trace
from tracejit.jit.files import File, Port, outputs_class
from tracejit.jit.tracing import Stats
from tracejit.onnx.dtypes import dtype_of
from tracejit.onnx.errors import UnsupportedError
from tracejit.onnx.parsing import Parser
from tracejit.onnx.reading import Source, read_array, read_model
from tracejit.onnx.values import MAX_FOLDED, NotConstant, Value, tensor

if TYPE_CHECKING:
    from tracejit.jit.dumping import DumpResult

_OPTIONS = ("opt_level", "strict_math", "check", "profiling")
_UNNAMED = ("", "?", "*", "None", "-1")
_ANY_RANK = ("...",)
# Larger constants are weights. Floats on the host are scales and regions, and integers may be a long list of splits.
_MAX_HOST_FLOATS, _MAX_HOST_INTEGERS = 16, 1024


class _NoJudge(Judge):
    def begin(self, objects: Any, arrays: Any) -> Trial:
        return Trial(None, (), ())


class _PureTrace(trace):
    """A model cannot change, so it needs no guards, and finding them would cost more than recording it."""

    def _judge_for(self, call: _core.Call) -> Judge:
        return _NoJudge(self._function)


def _port(info: ValueInfoProto, sizes: Mapping[str, int | Dim]) -> Port:
    kind = info.type.WhichOneof("value")
    if kind not in ("tensor_type", None):
        raise UnsupportedError(f"an input or output of {kind.replace('_', ' ')}")
    described = info.type.tensor_type
    shape: list[int | str] = []
    for axis, dim in enumerate(described.shape.dim):
        name = f"{info.name}.{axis}" if dim.dim_param in _UNNAMED else dim.dim_param
        given = dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else sizes.get(name)
        shape.append(given if isinstance(given, int) else name)
    dtype: Any = dtype_of(described.elem_type) if described.elem_type else None
    return Port(info.name, dtype, tuple(shape) if described.HasField("shape") else _ANY_RANK)


def _show(dtype: Any, shape: Any) -> str:
    return f"{dtype}[{', '.join(map(str, shape))}]"


def _check(port: Port, array: Tensor) -> None:
    problem = f"the input {port.name!r} must be {_show(port.dtype, port.shape)}, not "
    if port.dtype is not None and array.dtype != port.dtype:
        raise TypeError(problem + _show(array.dtype, array.shape))
    if port.shape != _ANY_RANK and (
        array.ndim != len(port.shape)
        or any(type(size) is int and size != found for size, found in zip(port.shape, array.shape, strict=True))
    ):
        raise _core.ShapeError(problem + _show(array.dtype, array.shape))


class Model:
    """An imported model. Call it with its inputs, by position or by name. The first call compiles it."""

    inputs: list[Port]
    """As the model declares them, without those that have an initializer. A dynamic size is given as text."""
    outputs: list[Port]

    def __init__(
        self,
        source: Source,
        *,
        device: Device = None,
        sizes: Mapping[str, int | Dim] | None = None,
        progress: Callable[[int], object] | None = None,
        **options: Any,
    ) -> None:
        if unknown := sorted(set(options) - set(_OPTIONS)):
            raise TypeError(f"there is no option {unknown[0]!r}; those of `trace` that apply are {', '.join(_OPTIONS)}")
        self._device, self._sizes, self._options = CompNode(device), dict(sizes or {}), options
        proto, path = read_model(source)
        self._name = path.name if path else proto.graph.name or "model"

        def read_weight(weight: Any) -> Value:
            array = read_array(weight, path and path.parent)
            if progress:
                progress(array.nbytes)
            if array.size <= (_MAX_HOST_INTEGERS if array.dtype.kind == "i" else _MAX_HOST_FLOATS):
                return array
            return place(_core.copy_to_tensor(np.require(array, requirements="A")), self._device)

        parser = Parser(proto.functions, read_weight)
        self._graph = parser.model(proto)
        ports = [parser.attempt(_port, info, self._sizes) for info in proto.graph.input]
        self.outputs = [parser.attempt(_port, info, self._sizes) for info in proto.graph.output]
        parser.raise_if_unsupported()
        self.inputs = [port for port in ports if port.name not in self._graph.constants]
        self._ports = {port.name: port for port in ports}
        self._check_sizes([size for info in proto.graph.input for size in _port(info, {}).shape])
        self._results = outputs_class(tuple(self._graph.outputs))
        self._frozen: list[str] = []
        """The inputs whose values decide the graph's structure."""
        self._latest_names: list[str] = []
        self._traced = self._trace(is_whole=True)

    def _check_sizes(self, declared: list[int | str]) -> None:
        names = sorted({size for size in declared if isinstance(size, str)} - set(_ANY_RANK))
        for name, size in self._sizes.items():
            if name not in names:
                raise ValueError(f"the model has no dynamic axis {name!r}; its inputs have {names or 'none'}")
            if not isinstance(size, Dim) and (type(size) is not int or size < 0):
                raise ValueError(f"the size of {name!r} must be an int from 0 on or a Dim, not {size!r}")

    def _trace(self, is_whole: bool) -> trace:
        def record(*args: Any, **overrides: Any) -> Any:
            try:
                return self._record(args[:-1], args[-1], overrides)
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)  # Tensors that are still alive would be computed.
                raise

        # The model's names need not be identifiers.
        names = [f"input_{place}" for place in range(len(self.inputs))]
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in [*names, "frozen"]]
        parameters.append(inspect.Parameter("overrides", inspect.Parameter.VAR_KEYWORD))
        record.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        record.__qualname__ = self._name
        axes = {
            name: {axis: self._dim(size) for axis, size in enumerate(port.shape) if isinstance(size, str)}
            for name, port in zip(names, self.inputs, strict=True)
            if port.shape != _ANY_RANK
        }
        self._is_whole = is_whole
        return _PureTrace(
            record,
            symbolic=is_whole,
            capture_as_const=True,
            symbolic_shape=False,
            without_host=True,
            dynamic_axes={name: dims for name, dims in axes.items() if dims},
            **self._options,
        )

    def _dim(self, name: str) -> Dim:
        given = self._sizes.get(name)
        return given if isinstance(given, Dim) else Dim(name)

    def _record(self, arrays: tuple[Any, ...], frozen: tuple[Any, ...], overrides: dict[str, Any]) -> list[Any]:
        given = dict(zip((port.name for port in self.inputs), arrays, strict=True))
        given |= {name.removeprefix("="): array for name, array in overrides.items()}
        values: dict[str, Value] = {}
        for name, array in given.items():
            _check(self._ports[name], value := _core.cast(array, None))
            values[name] = value if self._device.number == HOST else place(value, self._device)
        for name, shape, contents in frozen:
            fixed = np.frombuffer(contents, values[name].dtype).reshape(shape)
            message = f"the graph was compiled for {name} = {fixed.tolist()}, which decides its structure"
            if values[name].shape != shape:
                raise _core.ShapeError(message)
            _core.require_none(values[name] != tensor(fixed), message)
            values[name] = fixed
        try:
            results = self._graph.record(values, f"<{self._name}>")
        except NotConstant as need:
            need.values = [name for name, value in values.items() if any(value is each for each in need.values)]
            raise
        tensors = [_core.cast(tensor(result), None) for result in results]
        if any(isinstance(array, Tensor) for array in given.values()):
            return tensors
        return [result if result.dtype.kind == "V" else _core.stand_in_for(result, False) for result in tensors]

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = [port.name for port in self.inputs]
        given = dict(zip(names, args, strict=False))
        if len(args) > len(names) or not set(names[len(args) :]) <= set(kwargs) <= set(self._ports) - set(given):
            raise TypeError(f"the model takes {names}, but got {len(args)} by position and {list(kwargs)} by name")
        given |= kwargs
        return {name: self._to_array(name, given[name]) for name in dict.fromkeys([*names, *sorted(kwargs)])}

    def _to_array(self, name: str, value: Any) -> Any:
        if type(value) is np.ndarray or isinstance(value, Tensor) or _core.is_traced(value):
            return value
        if is_foreign(value):
            return view_of(value)
        if isinstance(value, list | tuple) or type(value) in (bool, int, float):
            return np.array(value, self._ports[name].dtype)
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError(f"the input {name!r} must be an array, not {type(value).__name__}")
        return np.asarray(value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives one result, or a tuple that also answers to the output names: Tensors if an input is one, else
        ndarrays. An input that has an initializer may be given by name."""
        given = self._bind(args, kwargs)
        results = self._run(given)
        self._latest_names = list(given)
        return results[0] if len(results) == 1 else self._results(results)

    def _run(self, given: dict[str, Any]) -> list[Any]:
        """Tries one graph for all values; then one for the values of the inputs that decide its structure; and
        lastly a graph that is split where it needs a value."""
        wants_arrays = not any(isinstance(array, Tensor) for array in given.values())
        arrays = [
            Tensor(array) if type(array) is np.ndarray and array.dtype.kind == "V" else array
            for array in given.values()
        ]
        count = len(self.inputs)
        overrides = {f"={name}": array for name, array in zip(list(given)[count:], arrays[count:], strict=True)}
        while True:
            frozen = [(name, np.asarray(given[name])) for name in self._frozen if name in given]
            try:
                key = tuple((name, array.shape, array.tobytes()) for name, array in frozen)
                results: list[Any] = self._traced(*arrays[:count], key, **overrides)
                return [each.numpy() if wants_arrays and type(each) is Tensor else each for each in results]
            except (NotConstant, _core.TraceError) as error:
                names = error.values if isinstance(error, NotConstant) else self._shape_inputs()
                if self._is_whole and names and all(given[name].size <= MAX_FOLDED for name in names):
                    self._frozen += names
                elif self._is_whole and not _core.is_recording():
                    self._frozen, self._traced = [], self._trace(is_whole=False)
                elif isinstance(error, NotConstant):
                    raise UnsupportedError(", ".join([str(error), *error.__notes__])) from None
                else:
                    raise

    def _shape_inputs(self) -> list[str]:
        """Those that may hold sizes, and are not frozen yet."""
        vectors = [port for port in self.inputs if port.dtype == np.int64 and port.name not in self._frozen]
        return [port.name for port in vectors if port.shape in [(), *((n,) for n in range(_core.max_rank))]]

    def example_inputs(self, given: Mapping[str, NDArray[Any]] | None = None) -> dict[str, NDArray[Any]]:
        """Those given, and zeros for the other inputs. A dynamic axis has its size in the given ones, or else its
        `Dim`'s `opt`, or else a size that suits most models."""
        examples = dict(given or {})
        sizes: dict[int | str, int] = {}
        for port in self.inputs:
            if port.name in examples:
                sizes.update(zip(port.shape, examples[port.name].shape, strict=False))
        for port in self.inputs:
            if port.name in examples:
                continue
            if port.shape == _ANY_RANK or port.dtype is None:
                raise ValueError(f"the model does not give the rank and type of {port.name!r}, so it needs an example")
            shape = [sizes.get(size, self._usual_size(size)) if isinstance(size, str) else size for size in port.shape]
            examples[port.name] = np.zeros(shape, port.dtype)
        return examples

    def _usual_size(self, name: str) -> int:
        # A size of 1 would be taken for a broadcast. Images are often halved five times.
        is_batch = any(port.shape[:1] == (name,) for port in self.inputs)
        dim = self._dim(name)
        usual = max(2 if is_batch else 64, dim.min)
        return dim.opt or (usual if dim.max is None else min(usual, dim.max))

    def _called(self) -> trace:
        if not self._traced.stats.traces:
            self(**self.example_inputs())
        return self._traced

    @property
    def stats(self) -> Stats:
        return self._traced.stats

    def ir(self, stage: str = "optimized") -> str:
        """As a traced function's. Before any call, this, `explain` and `dump` make one with `example_inputs()`."""
        return self._called().ir(stage)

    def explain(self) -> str:
        """As a traced function's. A line such as `<model.onnx>:12` is the twelfth node."""
        return self._called().explain()

    def get_profile(self) -> dict[str, Any]:
        return self._traced.get_profile()

    def dump(self, file: File, **options: Any) -> DumpResult:
        """As a traced function's, with the model's names for the inputs and outputs."""
        traced = self._called()
        return traced.dump(file, **{"arg_names": self._latest_names, "output_names": self._graph.outputs, **options})

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {_show(port.dtype, port.shape)}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"Model({inputs}) -> ({outputs})"


def load(
    source: Source, *, device: Device = None, sizes: Mapping[str, int | Dim] | None = None, **options: Any
) -> Model:
    """Imports a model from a path, bytes, a binary file or a `ModelProto`.

    `sizes` fixes a dynamic axis to an int, or bounds and tunes it with a `Dim`. The other options are `trace`'s
    `opt_level`, `strict_math`, `check` and `profiling`, and `progress`, which is told the bytes of each weight."""
    return Model(source, device=device, sizes=sizes, **options)
