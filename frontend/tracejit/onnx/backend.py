"""ONNX's standard interface to a runtime. The module itself can be passed wherever a backend is expected."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper
from onnx.backend import base

from tracejit.device import get_device_count
from tracejit.onnx.errors import UnsupportedError
from tracejit.onnx.model import Model


class BackendRep(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._results = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list of arrays, a dict of them by name, or the only one."""
        if kwargs:
            raise TypeError(f"run takes no options, but got {list(kwargs)}")
        if isinstance(inputs, Mapping):
            results = self.model(**inputs)
        else:
            results = self.model(*(inputs if isinstance(inputs, list | tuple) else [inputs]))
        return self._results(*(results if isinstance(results, tuple) else [results]))


class Backend(base.Backend):
    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            Model(model)
        except UnsupportedError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes the options of `load`. ONNX's test runner also passes its tolerances, which are ignored."""
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return BackendRep(Model(model, device=device.lower(), **options))

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """By default the node has its meaning in the newest opset; `opset_version` chooses another."""
        arrays = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), np.shape(array))
                for name, array in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", defs.onnx_opset_version()))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, number = device.upper().partition(":")
        return kind == "CPU" or (kind == "CUDA" and int(number or 0) < get_device_count("gpu"))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
