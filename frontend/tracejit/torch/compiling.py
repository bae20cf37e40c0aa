"""The back end of `torch.compile`."""

from __future__ import annotations

import functools
import logging
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule, Node

from tracejit._ops import check_option
from tracejit.jit import trace
from tracejit.torch.aliasing import checking_overlap
from tracejit.torch.lowerings import decompositions
from tracejit.torch.nodes import aten, example
from tracejit.torch.partition import Partition
from tracejit.torch.program import symbolic_axes
from tracejit.torch.segments import Segment

_OPTIONS = ("pack_weights", "opt_level", "strict_math", "check", "profiling")
_OVERLAP = "a graph that writes to arguments which overlap in a new way"
_log = logging.getLogger("tracejit.torch")


def _weights_of(module: GraphModule, metadata: Any) -> set[Node]:
    """The parameters, buffers and constants that are worth a copy. A GPU's kernels take weights as they lie, and a
    table of embeddings is only looked up in."""
    inputs = module.graph.find_nodes(op="placeholder")
    places = set(metadata.static_input_indices) - set(metadata.mutated_inp_runtime_indices)
    return {
        node
        for node in [*(inputs[place] for place in places), *module.graph.find_nodes(op="get_attr")]
        if isinstance(example(node), torch.Tensor) and example(node).is_cpu and not symbolic_axes(node)
        if any(user.target is not aten.embedding.default for user in node.users)
    }


class Backend:
    """What `backend="tracejit"` uses. Pass one of your own to look at what it has compiled."""

    def __init__(self) -> None:
        self.__name__ = "tracejit"
        self.fallbacks: list[str] = []
        """The ops that run in PyTorch."""
        self._segments: list[weakref.ref[Segment]] = []

    @property
    def functions(self) -> list[trace]:
        """One for each part of a graph that has run, with `ir`, `explain`, `stats` and `get_profile`."""
        return [function for each in self._segments if (segment := each()) for function in segment.functions]

    def __call__(
        self,
        module: GraphModule,
        example_inputs: Sequence[Any],
        *,
        options: Mapping[str, Any] | None = None,
        mode: str | None = None,
        name: str | None = None,
    ) -> Any:
        """`mode` chooses among Inductor's settings, and changes nothing here."""
        options = dict(options or {})
        for option in options:
            check_option("an option of the tracejit back end", option, _OPTIONS)
        if os.environ.get("TRACEJIT_DISABLE", "0") not in ("", "0"):
            return module.forward
        packs_weights = options.pop("pack_weights", True)
        changes_inputs = False

        def compile_graph(is_inference: bool, graph: GraphModule, _: Sequence[Any]) -> Any:
            nonlocal changes_inputs
            # A backward pass is compiled later, and may have no context.
            metadata = getattr(torch._guards.TracingContext.try_get(), "fw_metadata", None)
            changes_inputs |= bool(metadata and metadata.mutated_inp_runtime_indices)
            # Training changes the weights in each step.
            partition = Partition(
                graph, _weights_of(graph, metadata) if is_inference and packs_weights else (), options
            )
            self._segments = [each for each in self._segments if each()] + list(map(weakref.ref, partition.segments))
            for op in dict.fromkeys(partition.fallbacks):
                self._fall_back(op)
            return make_boxed_func(partition.module.forward)

        def run_in_torch(*arguments: Any) -> Any:
            if _OVERLAP not in self.fallbacks:
                self._fall_back(_OVERLAP)
            return module.forward(*arguments)

        compiled = aot_autograd(
            fw_compiler=functools.partial(compile_graph, False),
            inference_compiler=functools.partial(compile_graph, True),
            decompositions=decompositions(),
        )(module, example_inputs)
        return checking_overlap(compiled, example_inputs, run_in_torch) if changes_inputs else compiled

    def _fall_back(self, what: str) -> None:
        _log.warning("tracejit has no lowering for %s, so it runs in PyTorch", what)
        if what not in self.fallbacks:
            self.fallbacks.append(what)


backend = Backend()
