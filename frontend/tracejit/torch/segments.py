"""A part of a compiled graph that tracejit runs: PyTorch's tensors go in and come out, and none is copied."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from tracejit import _core, cuda
from tracejit._locks import fork_safe_lock
from tracejit._tensor import Tensor
from tracejit.jit import trace
from tracejit.torch import tensors
from tracejit.torch.nodes import example, tensors_of
from tracejit.torch.program import dim_of, record, symbolic_axes, with_parameters
from tracejit.torch.weights import WeightSet

# A weight that is new in so many calls in a row is read where it lies from then on.
_RESTLESS = 3
_lock = fork_safe_lock()


class Segment:
    """`sizes` tells which input and axis has each symbolic int that is no input itself. Those of the inputs that are in
    `weights` are copied, so that they can be packed."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        sizes: Mapping[Node, tuple[Node, int]],
        weights: Collection[Node],
        options: Mapping[str, Any],
    ) -> None:
        self._nodes, self._inputs, self._outputs, self._sizes, self._options = nodes, inputs, outputs, sizes, options
        # Results are laid out as PyTorch would have, since later views count on that.
        self._orders = [_unusual_order(example(node)) for node in outputs]
        self._inverses = [order and sorted(range(len(order)), key=order.__getitem__) for order in self._orders]
        self._gpu = next((each.device for each in tensors_of(*inputs, *nodes) if each.is_cuda), None)
        self._pack([place for place, node in enumerate(inputs) if node in weights])

    def _pack(self, places: list[int]) -> None:
        self._packed = places
        self._live = sorted(set(range(len(self._inputs))) - set(places))
        # Models of one architecture share a graph, and differ in its arguments.
        self._models: dict[tuple[int, ...], tuple[WeightSet, trace]] = {}
        self._streaks: dict[int, int] = {}
        self._has_lost_model = False

    @property
    def functions(self) -> list[trace]:
        return [function for _, function in list(self._models.values())]

    def _trace(self, weights: Sequence[Tensor]) -> trace:
        live = [self._inputs[place] for place in self._live]
        captured = {self._inputs[place]: value for place, value in zip(self._packed, weights, strict=True)}

        def run(*arguments: Any) -> list[Any]:
            values = captured | dict(zip(live, arguments, strict=True))
            values |= {node: values[source].shape[axis] for node, (source, axis) in self._sizes.items()}
            record(self._nodes, values)
            # Each is a Tensor of its own, even if it equals an input or another result.
            return [
                _core.transpose(values[node], order) if order else _core.cast(values[node], None)
                for node, order in zip(self._outputs, self._orders, strict=True)
            ]

        axes = {
            node.name: {axis: dim_of(size, str(size)) for axis, size in symbolic.items()}
            for node in live
            if (symbolic := symbolic_axes(node))
        }
        function = with_parameters([node.name for node in live], run, "torch_graph")
        return trace(function, without_host=True, dynamic_axes=axes, **self._options)

    def _forget(self, key: tuple[int, ...], _: object) -> None:
        self._models.pop(key, None)
        self._has_lost_model = True

    def _function_for(self, arguments: Sequence[Any]) -> trace:
        originals = [arguments[place] for place in self._packed]
        key = tuple(map(id, originals))
        if model := self._models.get(key):
            changed = model[0].refresh(originals)
        else:
            changed = list(range(len(originals))) if self._has_lost_model else []
            weights = WeightSet(originals, functools.partial(self._forget, key))
            model = self._models[key] = weights, self._trace(weights.values)
        self._has_lost_model = False
        self._streaks = {index: self._streaks.get(index, 0) + 1 for index in changed}
        if _RESTLESS in self._streaks.values():
            self._pack([place for index, place in enumerate(self._packed) if self._streaks.get(index) != _RESTLESS])
            return self._function_for(arguments)
        return model[1]

    def _run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        with _lock:
            function, live = self._function_for(arguments), [arguments[place] for place in self._live]
        try:
            results = function(*[tensors.share(each) if isinstance(each, torch.Tensor) else each for each in live])
        except AssertionError as error:  # PyTorch's ops raise another class.
            raise RuntimeError(*error.args) from None
        return [
            tensors.give(result).permute(inverse) if inverse else tensors.give(result)
            for result, inverse in zip(results, self._inverses, strict=True)
        ]

    def run(self, *arguments: Any) -> list[torch.Tensor]:
        if self._gpu is None:
            return self._run(arguments)
        with cuda.stream(torch.cuda.current_stream(self._gpu).cuda_stream, f"gpu{self._gpu.index}"):
            return self._run(arguments)


def _unusual_order(tensor: torch.Tensor) -> list[int] | None:
    order = tensors.memory_order(tensor)
    return None if order == list(range(tensor.ndim)) else order
