"""`load`, and the callable that it gives."""

from __future__ import annotations

import copy
import inspect
import os
import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tracejit import _core
from tracejit._guards import Judge, Trial
from tracejit._tensor import Tensor
from tracejit.device import HOST, CompNode, Device, place
from tracejit.jit import Dim, trace
from tracejit.jit.files import File, Port, outputs_class
from tracejit.jit.tracing import Stats
from tracejit.onnx.errors import UnsupportedError
from tracejit.onnx.parsing import Parser
from tracejit.onnx.ports import ANY_RANK, as_argument, check_shape, port_of, show
from tracejit.onnx.reading import Source, read_array, read_model
from tracejit.onnx.refitting import initializers_of, provenance_of, structure_of
from tracejit.onnx.values import MAX_FOLDED, NotConstant, Value, tensor

if TYPE_CHECKING:
    from tracejit.jit.dumping import DumpResult

_OPTIONS = ("opt_level", "strict_math", "check", "profiling")
_REPLACES = "="  # Begins the keyword for an initializer, whose name could be that of another parameter.
# Larger constants are weights. Floats on the host are scales and regions, and integers may be a long list of splits.
_MAX_HOST_FLOATS, _MAX_HOST_INTEGERS = 16, 1024


class _NoJudge(Judge):
    def begin(self, objects: Any, arrays: Any) -> Trial:
        return Trial(None, (), ())


class _PureTrace(trace):
    """A model cannot change, so it needs no guards, and finding them would cost more than recording it."""

    def _judge_for(self, call: _core.Call) -> Judge:
        return _NoJudge(self._function)


def _drop_locals(error: BaseException) -> None:
    """The Tensors that are alive when a trace fails are still compiled and computed."""
    traceback.clear_frames(error.__traceback__)
    if isinstance(error, NotConstant) and error.__context__:
        _drop_locals(error.__context__)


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
        refittable: bool = False,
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
            if array.dtype == np.int8 and array.ndim == 1 and not array.any():  # Zero points, which then vanish.
                return array
            return self._as_weight(array)

        parser = Parser(proto.functions, read_weight)
        self._graph = parser.model(proto)
        ports = [parser.attempt(port_of, info, self._sizes) for info in proto.graph.input]
        self.outputs = [parser.attempt(port_of, info, self._sizes) for info in proto.graph.output]
        parser.raise_if_unsupported()
        self.inputs = [port for port in ports if port.name not in self._graph.constants]
        self._ports = {port.name: port for port in ports}
        self._check_sizes([size for info in proto.graph.input for size in port_of(info, {}).shape])
        self._results = outputs_class(tuple(self._graph.outputs))
        self._frozen: list[str] = []
        """The inputs whose values decide the graph's structure."""
        self._latest_ports = self.inputs
        self._structure = structure_of(proto, path and path.parent) if refittable else None
        self._initializers = [name for name in initializers_of(proto.graph) if name in self._graph.constants]
        self._small_weights = self._name_weights() if refittable else {}
        """In a refittable model: the floats that would be folded into the code, for as long as no op needs that."""
        self._wrap: Callable[[Any], Any] = lambda body: body
        self._traced = self._trace(is_whole=True)

    def _wrapped(self, wrap: Callable[[Any], Any], options: Mapping[str, Any]) -> Model:
        """As a traced function's. The two share their weights."""
        self._name_weights()
        twin = copy.copy(self)
        twin._wrap, twin._options = lambda body: wrap(self._wrap(body)), {**self._options, **options}
        twin._frozen = list(self._frozen)
        twin._traced = twin._trace(self._is_whole)
        return twin

    def _as_weight(self, array: NDArray[Any]) -> Tensor:
        return place(_core.copy_to_tensor(np.require(array, requirements="A")), self._device)

    def _name_weights(self) -> dict[str, Tensor]:
        small = {}
        for name in self._initializers:
            value = self._graph.constants[name]
            if isinstance(value, np.ndarray) and value.ndim and value.size and value.dtype.kind not in "biu":
                value = small[name] = self._as_weight(value)
            if isinstance(value, Tensor):
                value.name = name
        return small

    def _check_sizes(self, declared: list[int | str]) -> None:
        names = sorted({size for size in declared if isinstance(size, str)} - set(ANY_RANK))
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
                _drop_locals(error)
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
            if port.shape != ANY_RANK
        }
        self._is_whole = is_whole
        options: dict[str, Any] = {"without_host": True, **self._options}
        return _PureTrace(
            self._wrap(record),
            symbolic=is_whole,
            capture_as_const=True,
            symbolic_shape=False,
            dynamic_axes={name: dims for name, dims in axes.items() if dims},
            **options,
        )

    def _dim(self, name: str) -> Dim:
        given = self._sizes.get(name)
        return given if isinstance(given, Dim) else Dim(name)

    def _record(self, arrays: tuple[Any, ...], frozen: tuple[Any, ...], overrides: dict[str, Any]) -> list[Any]:
        given = dict(zip((port.name for port in self.inputs), arrays, strict=True))
        given |= {name.removeprefix(_REPLACES): array for name, array in overrides.items()}
        # As results of an op, since the trace lets a captured Tensor be read.
        values: dict[str, Value] = {name: weight.detach() for name, weight in self._small_weights.items()}
        for name, array in given.items():
            check_shape(self._ports[name], value := _core.cast(array, None))
            values[name] = value if self._device.number == HOST else place(value, self._device)
        for name, shape, contents in frozen:
            fixed = np.frombuffer(bytes.fromhex(contents), values[name].dtype).reshape(shape)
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

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives one result, or a tuple that also answers to the output names: Tensors if an input is one, else
        ndarrays. An input that has an initializer may be given by name."""
        ports = self.inputs
        if kwargs or len(args) != len(ports):
            ports, args = self._bind(args, kwargs)
        while True:
            try:
                results = self._run(ports, args)
                break
            except (NotConstant, _core.TraceError) as error:
                self._give_way(error, dict(zip((port.name for port in ports), args, strict=True)))
        self._latest_ports = ports
        return results[0] if len(results) == 1 else self._results(results)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Port], tuple[Any, ...]]:
        """The inputs in their order, and then those that replace initializers."""
        names = [port.name for port in self.inputs]
        needed, allowed = names[len(args) :], self._ports.keys() - names[: len(args)]
        if len(args) > len(names) or not set(needed) <= kwargs.keys() <= allowed:
            raise TypeError(f"the model takes {names}, but got {len(args)} by position and {list(kwargs)} by name")
        extra = sorted(kwargs.keys() - needed)
        return [self._ports[name] for name in names + extra], (*args, *(kwargs[name] for name in needed + extra))

    def _run(self, ports: list[Port], args: tuple[Any, ...]) -> list[Any]:
        arrays, count = list(map(as_argument, ports, args)), len(self.inputs)
        frozen: tuple[Any, ...] = ()
        if self._frozen:
            pairs = [(p.name, np.asarray(a)) for p, a in zip(ports, arrays, strict=True) if p.name in self._frozen]
            frozen = tuple(
                (name, array.shape, array.tobytes().hex()) for name, array in pairs
            )  # A trace compares text.
        replaced = {_REPLACES + port.name: array for port, array in zip(ports[count:], arrays[count:], strict=True)}
        results: list[Any] = self._traced(*arrays[:count], frozen, **replaced)
        if Tensor in map(type, results) and not any(isinstance(each, Tensor) for each in args):  # For bfloat16.
            return [result.numpy() if type(result) is Tensor else result for result in results]
        return results

    def _give_way(self, error: Exception, given: dict[str, Any]) -> None:
        """One graph cannot serve all values. Then there is one for each value of the small inputs that decide its
        structure; and if that will not do, the graph is split where it needs a value."""
        names = error.values if isinstance(error, NotConstant) else self._shape_inputs()
        if needed := self._small_weights.keys() & set(names) - given.keys():
            self._small_weights = {name: each for name, each in self._small_weights.items() if name not in needed}
        elif self._is_whole and names and all(np.size(given[name]) <= MAX_FOLDED for name in names):
            self._frozen += names
        elif self._is_whole and not _core.is_recording():
            self._frozen, self._traced = [], self._trace(is_whole=False)
        elif isinstance(error, NotConstant):
            raise UnsupportedError(", ".join([str(error), *error.__notes__])) from None
        else:
            raise error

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
            if port.shape == ANY_RANK or port.dtype is None:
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
            try:
                self(**self.example_inputs())
            except Exception as error:
                error.add_note("The inputs were zeros of made-up sizes. Call the model first, or give it `sizes`.")
                raise
        return self._traced

    @property
    def stats(self) -> Stats:
        """As for a traced function."""
        return self._traced.stats

    def ir(self, stage: str = "optimized") -> str:
        """As a traced function's. Before any call, this, `explain` and `dump` make one with `example_inputs()`."""
        return self._called().ir(stage)

    def explain(self) -> str:
        """As a traced function's. A line such as `<model.onnx>:12` is the twelfth node."""
        return self._called().explain()

    def report(self, file: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """As a traced function's."""
        from tracejit import report

        if args or kwargs:
            self(*args, **kwargs)  # It may need another trace.
        call = (lambda: self(*args, **kwargs)) if args or kwargs else None
        report.write(self._called(), self._name, file, call, trace)

    def _repr_html_(self) -> str | None:
        return self._traced._repr_html_()

    def get_profile(self) -> dict[str, Any]:
        """As for a traced function. It needs `profiling=True`."""
        return self._traced.get_profile()

    def dump(self, file: File, **options: Any) -> DumpResult:
        """As a traced function's, with the model's names for the inputs and outputs."""
        names = {"arg_names": [port.name for port in self._latest_ports], "output_names": self._graph.outputs}
        traced = self._called()
        if self._structure is None and options.get("refittable"):
            raise ValueError("small weights are folded into the code, unless the model is loaded with refittable=True")
        if self._structure is None or not options.setdefault("refittable", True):
            return traced.dump(file, **names | options)
        fixed = {name: self._graph.constants[name] for name in self._initializers if name not in self._small_weights}
        provenance = provenance_of(self._structure, {k: v for k, v in fixed.items() if isinstance(v, np.ndarray)})
        if not isinstance(own := options.pop("provenance", None) or {}, dict):
            raise TypeError("the provenance of a refittable model must be a dict, as its key 'onnx' serves `refit`")
        return traced.dump(file, provenance=own | provenance, **names | options)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {show(port.dtype, port.shape)}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"Model({inputs}) -> ({outputs})"


def load(
    source: Source, *, device: Device = None, sizes: Mapping[str, int | Dim] | None = None, **options: Any
) -> Model:
    """Imports a model from a path, bytes, a binary file or a `ModelProto`.

    `sizes` fixes a dynamic axis to an int, or bounds and tunes it with a `Dim`. The other options are `trace`'s
    `opt_level`, `strict_math`, `check` and `profiling`; `progress`, which is told the bytes of each weight; and
    `refittable`, for a file that `refit` can give other weights."""
    return Model(source, device=device, sizes=sizes, **options)
