"""`export`: a whole model as one traced function, which can be dumped."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.fx.experimental import _config as shape_settings
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.utils import _pytree
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from tracejit import _core
from tracejit._dlpack import from_dlpack, is_foreign
from tracejit._tensor import Tensor
from tracejit.jit import Dim, trace
from tracejit.jit.dumping import DumpResult
from tracejit.jit.files import File
from tracejit.jit.options import DynamicAxes
from tracejit.torch import lowerings, tensors
from tracejit.torch.nodes import aten, example
from tracejit.torch.program import dim_of, record, symbolic_axes, with_parameters

Axes = Mapping[str, Mapping[int, str | Dim]]


class Exported:
    """Takes the model's tensor arguments by position or name, as PyTorch's tensors, Tensors or ndarrays. Gives one
    Tensor or a tuple. `ir`, `explain`, `stats` and `get_profile` are those of a traced function."""

    def __init__(self, function: trace, input_names: list[str], output_names: list[str]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        self.input_names, self.output_names = input_names, output_names

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*map(_as_tensor, self._signature.bind(*args, **kwargs).args))

    def dump(self, file: File, **options: Any) -> DumpResult:
        """Writes a graph file with the model's names. The options are those of `trace.dump`."""
        return self._function.dump(file, **{"arg_names": self.input_names, "output_names": self.output_names} | options)

    def _wrapped(self, wrap: Callable[[Any], Any], options: Mapping[str, Any]) -> Exported:
        return Exported(self._function._wrapped(wrap, options), self.input_names, self.output_names)

    def __getattr__(self, name: str) -> Any:
        if name not in ("ir", "explain", "stats", "get_profile"):
            raise AttributeError(f"'Exported' object has no attribute {name!r}")
        return getattr(self._function, name)


def _as_tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array
    if is_foreign(array):
        return from_dlpack(array.detach() if isinstance(array, torch.Tensor) else array)
    return Tensor(array, dtype=np.asarray(array).dtype, device="cpu0")


def _examples(model: torch.nn.Module, args: Any, kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
    """In the order of the parameters. PyTorch would take one tensor that is given twice for one input, and rely on an
    example's strides."""
    given = tuple(args) if isinstance(args, tuple | list) else (args,), dict(kwargs)
    args, kwargs = _pytree.tree_map_only(torch.Tensor, lambda each: each.detach().contiguous(), given)
    return inspect.signature(model.forward).bind(*args, **kwargs)


def _ask_squeezed_sizes(program: Any) -> None:
    """To ask makes it a condition that they are not 1, even if only the shape is used and the op is dropped."""
    for node in program.graph.nodes:
        if getattr(node.target, "overloadpacket", None) in (aten.squeeze, aten.squeeze_, aten.squeeze_copy):
            rank, named = example(node.args[0]).ndim, _pytree.tree_leaves(node.args[1:])
            for axis, size in symbolic_axes(node.args[0]).items():
                is_named = not named or axis in named or axis - rank in named
                if is_named and not has_free_unbacked_symbols(size) and size == 1:
                    raise _core.ShapeError("cannot export a squeeze of a dynamic axis of size 1; index it with 0")


def _capture(model: torch.nn.Module, examples: inspect.BoundArguments, axes: Axes) -> Any:
    arguments = {**examples.arguments, **examples.kwargs}
    shapes = torch.export.ShapesCollection()
    for name, dims in axes.items():
        if not isinstance(tensor := arguments.get(name), torch.Tensor):
            raise ValueError(f"dynamic_axes names {name!r}, which is not among the tensors that the model is given")
        if stray := [axis for axis in dims if not -tensor.ndim <= axis < tensor.ndim]:
            raise ValueError(f"dynamic_axes names axis {stray[0]} of {name!r}, which has {tensor.ndim} axes")
        shapes[tensor] = {axis % tensor.ndim: torch.export.Dim.DYNAMIC for axis in dims}
    # By default PyTorch assumes without a word that no dynamic size is 1.
    with torch.no_grad(), shape_settings.patch(backed_size_oblivious=True):
        program = torch.export.export(model, examples.args, examples.kwargs, dynamic_shapes=shapes if axes else None)
        _ask_squeezed_sizes(program)
        return program.run_decompositions(dict(lowerings.decompositions()))


def _check(program: Any) -> None:
    nodes = [node for node in program.graph.nodes if node.op == "call_function"]
    if missing := sorted(set(filter(None, map(lowerings.obstacle, nodes)))):
        raise NotImplementedError(
            f"cannot export: tracejit has no lowering for {', '.join(missing)}; torch.compile would run that in PyTorch"
        )
    if changed := [each.target for each in program.graph_signature.output_specs if each.kind != OutputKind.USER_OUTPUT]:
        raise _core.TraceError(f"cannot export a model that changes {', '.join(changed)}; is it in eval() mode?")


def _output_names(program: Any, outputs: Sequence[Any]) -> dict[str, Node]:
    """A result's name is its key, or the path to it."""
    places = _pytree.tree_unflatten(range(len(outputs)), program.call_spec.out_spec)
    names = {}
    for path, place in _pytree.tree_flatten_with_path(places)[0]:
        parts = re.findall(r"\w+", _pytree.keystr(path))
        name = "_".join(parts if parts and not parts[0].isdigit() else ["output", *parts])
        while name in names:
            name += "_"
        if outputs[place] is not None:
            names[name] = outputs[place]
    return names


class _KeepingSymbols(PythonReferenceAnalysis):  # type: ignore[misc]
    """PyTorch's own conversions would fix a symbolic size."""

    @staticmethod
    def to_dtype(x: Any, dtype: torch.dtype) -> Any:
        return x * 1.0 if dtype == torch.float64 else PythonReferenceAnalysis.to_dtype(x, dtype)

    @staticmethod
    def trunc_to_int(a: Any, dtype: torch.dtype) -> Any:
        return math.trunc(a)


def _assumptions(inputs: Mapping[Node, str]) -> Callable[[Mapping[Node, Any]], None]:
    """A function that checks what PyTorch assumed of the sizes. In a trace, that makes it a condition of the graph."""
    sizes = [(node, axis, size.node) for node in inputs for axis, size in symbolic_axes(node).items()]
    symbols = {size.expr: (node, axis) for node, axis, size in reversed(sizes) if size.expr.is_Symbol}
    guards = [size.shape_env.simplify(guard.expr) for _, _, size in sizes[:1] for guard in size.shape_env.guards]

    def check(values: Mapping[Node, Any]) -> None:
        known = {symbol: values[node].shape[axis] for symbol, (node, axis) in symbols.items()}
        for node, name in inputs.items():
            expected = [
                sympy_interp(_KeepingSymbols, known, size.node.expr) if isinstance(size, torch.SymInt) else size
                for size in example(node).shape
            ]
            dtype = tensors.dtype_of(example(node).dtype)
            if values[node].dtype != dtype:
                raise TypeError(f"the model was exported for {dtype} in {name!r}, not {values[node].dtype}")
            if list(values[node].shape) != expected:
                raise _core.ShapeError(f"{name!r} must have the shape {tuple(expected)}, not {values[node].shape}")
        for guard in guards:
            if guard.free_symbols <= known.keys() and not sympy_interp(_KeepingSymbols, known, guard):
                where = ", ".join(
                    f"{each} is {inputs[symbols[each][0]]}.shape[{symbols[each][1]}]" for each in guard.free_symbols
                )
                raise _core.ShapeError(f"the model was exported for sizes with {guard}, where {where}")

    return check


def _bounded_axes(inputs: Mapping[Node, str], axes: Axes) -> Axes:
    """Within both the user's bounds and PyTorch's, which answers `n > 0` with yes and records no condition."""
    given = {dim.name: dim for dims in axes.values() for dim in dims.values() if isinstance(dim, Dim)}
    names: dict[str, dict[int, str]] = {}
    for node, parameter in inputs.items():
        for axis, dim in axes.get(parameter, {}).items():
            name = names.setdefault(parameter, {})[axis] = dim if isinstance(dim, str) else dim.name
            ours, theirs = given.get(name, Dim(name)), dim_of(example(node).shape[axis], name)
            most = min((bound for bound in (ours.max, theirs.max) if bound is not None), default=None)
            given[name] = Dim(name, max(ours.min, theirs.min, 1), ours.opt, most)
    return {parameter: {axis: given[name] for axis, name in dims.items()} for parameter, dims in names.items()}


def export(
    model: torch.nn.Module,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_axes: Axes | None = None,
    **options: Any,
) -> Exported:
    """Compiles a model for arguments like these, with a copy of its weights. `dynamic_axes` and the other options are
    those of `trace`. Arguments that are no tensors are fixed."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"export takes a torch.nn.Module, not a {type(model).__name__}")
    examples, axes = _examples(model, args, kwargs or {}), dynamic_axes or {}
    DynamicAxes(model, axes)  # It checks their form.
    program = _capture(model, examples, axes)
    _check(program)

    state = program.state_dict | program.constants
    given = iter(_pytree.tree_leaves((examples.args, examples.kwargs)))
    captured: dict[Node, Any] = {}
    inputs: dict[Node, torch.Tensor] = {}
    for node, spec in zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            if node.users:
                captured[node] = tensors.copy_of(state[spec.target])
                captured[node].name = spec.target
        else:
            value = next(given)
            (inputs if isinstance(value, torch.Tensor) else captured)[node] = value
    nodes = [node for node in program.graph.nodes if node.op == "call_function"]
    outputs = _output_names(program, program.graph.output_node().args[0])
    parameters = {
        id(value): key for key, value in {**examples.arguments, **examples.kwargs}.items() if key.isidentifier()
    }
    placeholders = {node: parameters.get(id(value), node.name) for node, value in inputs.items()}
    check_inputs = _assumptions(placeholders)

    def run(*arguments: Tensor) -> Any:
        values = captured | dict(zip(placeholders, arguments, strict=True))
        check_inputs(values)
        record(nodes, values)
        results = tuple(_core.cast(values[node] if isinstance(node, Node) else node, None) for node in outputs.values())
        return results[0] if len(results) == 1 else results

    names = list(placeholders.values())
    options |= {"capture_as_const": True, "without_host": True, "dynamic_axes": _bounded_axes(placeholders, axes)}
    exported = Exported(trace(with_parameters(names, run, type(model).__name__), **options), names, list(outputs))
    exported(*inputs.values())
    return exported
