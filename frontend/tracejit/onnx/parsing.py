"""Turns a model's protobuf into `Graph`s, and finds all that is unsupported on the way."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TypeProto, defs, helper

from tracejit.onnx import folding, ops, table  # noqa: F401 (importing the ops fills the table)
from tracejit.onnx.dtypes import dtype_of
from tracejit.onnx.errors import ModelError, UnsupportedError
from tracejit.onnx.graph import Graph, Node
from tracejit.onnx.reading import read_array
from tracejit.onnx.table import Lowering
from tracejit.onnx.values import Value
from tracejit.random import RNG

_OLDEST_OPSET = 7
_DTYPE_ATTRIBUTES = frozenset(
    ("to", "dtype", "output_dtype", "output_datatype", "stash_type", "precision", "softmax_precision")
)
_CONSTANT_DTYPES = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
}
_STAND_IN = Lowering(1, print, 0, False, frozenset())  # For a node that is refused, so that parsing can go on.


class _Context(NamedTuple):
    opsets: Mapping[str, int]
    bindings: Mapping[str, AttributeProto]
    """In a function: the attributes of its call."""
    callers: tuple[str, ...] = ()


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[Any]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


@functools.cache
def _schema(name: str, opset: int, domain: str = "") -> defs.OpSchema | None:
    try:
        return defs.get_schema(name, opset, domain)
    except defs.SchemaError:
        return None


@functools.cache
def _find_lowering(name: str, opset: int) -> Lowering | None:
    """Outside the opsets of the table, an op is served if it is the same as in the nearest."""
    nearest = min(max(opset, _OLDEST_OPSET), table.NEWEST_OPSET)
    own, served = _schema(name, opset), _schema(name, nearest)
    if opset > defs.onnx_opset_version() or not own or not served or own.since_version != served.since_version:
        return None
    return table.find(name, nearest)


@functools.cache
def _required_attributes(schema: defs.OpSchema) -> frozenset[str]:
    return frozenset(name for name, attribute in schema.attributes.items() if attribute.required)


def _check_signature(node: Node, attributes: Iterable[str], schema: defs.OpSchema) -> None:
    least, most, count = schema.min_input, schema.max_input, len(node.inputs)
    if not least <= count <= most:
        limit = least if least == most else f"at least {least}" if count < least else f"at most {most}"
        raise ModelError(f"{node.op_type} takes {limit} inputs, but has {count} in the node {node.name!r}")
    if lacking := _required_attributes(schema).difference(attributes):
        raise ModelError(f"{node.op_type} needs the attribute {min(lacking)}, which the node {node.name!r} lacks")


def _type_of(value: Value, fixes_sizes: bool) -> Any:
    if value is None:
        return TypeProto().SerializeToString()
    shape = [int(size) if fixes_sizes or type(size) is int else None for size in value.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), shape).SerializeToString()


def _nearest_version(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _call(graph: Graph, *values: Value) -> list[Value]:
    return graph.record(dict(zip(graph.inputs, itertools.chain(values, itertools.repeat(None)), strict=False)))


class Parser:
    def __init__(self, functions: Iterable[FunctionProto], read_weight: Callable[[Any], Value]) -> None:
        self._functions = {(_domain(each.domain), each.name, each.overload): each for each in functions}
        self._read_weight = read_weight
        self.missing: Counter[str] = Counter()

    def raise_if_unsupported(self) -> None:
        if self.missing:
            lines = [what if count == 1 else f"{what}, {count} times" for what, count in sorted(self.missing.items())]
            raise UnsupportedError("\n  ".join(["the model uses what tracejit does not support:", *lines]))

    def attempt(self, function: Callable[..., Any], *args: Any) -> Any:
        """Notes what is unsupported, and then gives None."""
        try:
            return function(*args)
        except UnsupportedError as error:
            self.missing[str(error)] += 1
            return None

    def model(self, model: ModelProto) -> Graph:
        graph = self._graph(model.graph, _Context(_opsets(model.opset_import), {}))
        if graph.captured:
            raise ModelError(f"the model reads {graph.captured[0]!r} before any node, input or weight defines it")
        return graph

    def _graph(self, proto: GraphProto, context: _Context) -> Graph:
        weights = [(each.name, each) for each in proto.initializer]
        weights += [(each.values.name, each) for each in proto.sparse_initializer]
        constants = {name: self.attempt(self._read_weight, weight) for name, weight in weights}
        inputs, outputs = [each.name for each in proto.input], [each.name for each in proto.output]
        return self._link(inputs, outputs, constants, proto.node, context)

    def _link(
        self,
        inputs: list[str],
        outputs: list[str],
        constants: dict[str, Value],
        protos: Iterable[NodeProto],
        context: _Context,
    ) -> Graph:
        nodes = []
        for number, proto in enumerate(protos, 1):
            attributes = self._bound_attributes(proto, context)
            if proto.op_type == "Constant" and not _domain(proto.domain):
                constants[proto.output[0]] = self.attempt(self._constant, attributes)
            else:
                nodes.append((number, self._node(proto, attributes, context)))

        # Going backward drops the nodes that no output needs, and finds each value's last reader.
        needed, kept = dict.fromkeys(outputs), []
        defined = {"", *inputs, *constants}
        computed = {name for _, node in nodes for name in node.outputs} - defined
        for number, node in reversed(nodes):
            if any(name and name in needed for name in node.outputs):
                node.last_reads = [name for name in set(node.reads) if name not in needed and name in computed]
                for name in node.outputs:
                    needed.pop(name, None)
                needed.update(dict.fromkeys(node.reads))
                kept.append((number, node))
        constants = {name: value for name, value in constants.items() if name in needed or name in inputs}
        return Graph(inputs, outputs, constants, kept[::-1], [name for name in needed if name not in defined])

    @staticmethod
    def _bound_attributes(proto: NodeProto, context: _Context) -> dict[str, AttributeProto]:
        return {
            each.name: context.bindings[reference] if reference else each
            for each in proto.attribute
            if not (reference := each.ref_attr_name) or reference in context.bindings
        }

    def _constant(self, attributes: Mapping[str, AttributeProto]) -> Value:
        if len(attributes) != 1:
            raise ModelError(f"a Constant needs one attribute, but has {list(attributes)}")
        ((name, attribute),) = attributes.items()
        if name in ("value", "sparse_value"):
            return self._read_weight(attribute.t if name == "value" else attribute.sparse_tensor)
        if name not in _CONSTANT_DTYPES:
            raise UnsupportedError("the type string")
        return np.array(helper.get_attribute_value(attribute), _CONSTANT_DTYPES[name])

    def _attribute(self, name: str, attribute: AttributeProto) -> Any:
        value: Any = attribute.i if attribute.type == AttributeProto.INT else helper.get_attribute_value(attribute)
        if name in _DTYPE_ATTRIBUTES:
            return self.attempt(dtype_of, value) if value else None
        if name == "seed":  # The generator must outlast a trace, so that a second one does not repeat its draws.
            return RNG(hash(value))
        if attribute.type == AttributeProto.STRING:
            return value.decode()
        if attribute.type == AttributeProto.STRINGS:
            return [text.decode() for text in value]
        return self.attempt(self._read_weight, value) if attribute.type == AttributeProto.TENSOR else value

    def _node(self, proto: NodeProto, given: dict[str, AttributeProto], context: _Context) -> Node:
        op_type, domain, inputs, outputs = proto.op_type, _domain(proto.domain), proto.input[:], proto.output[:]
        for names in (inputs, outputs):
            while names and not names[-1]:
                names.pop()
        node = Node(op_type, proto.name, inputs, outputs, _STAND_IN, None, {}, {}, inputs[:])
        opset = context.opsets.get(domain)
        if function := self._functions.get((domain, op_type, proto.overload)):
            graph = self._function(function, given, context)
            node.lowering = _STAND_IN._replace(function=functools.partial(_call, graph))
            return node
        if opset is None:
            raise ModelError(f"{op_type} is in the domain {domain or 'ai.onnx'!r}, of which the model imports no opset")

        for name, attribute in given.items():
            if attribute.type == AttributeProto.GRAPH:
                node.graphs[name] = self._graph(attribute.g, context)
                node.reads += node.graphs[name].captured
        if schema := _schema(op_type, opset, domain):
            _check_signature(node, given, schema)
        if not domain and (lowering := _find_lowering(op_type, opset)):
            self._use_lowering(node, lowering, given)
        elif expand := self._find_expansion(proto, given, context):
            node.lowering, node.graphs = _STAND_IN._replace(function=expand), {}
        else:
            self.missing[f"the op {domain}{'.' * bool(domain)}{op_type} of opset {opset}"] += 1
        return node

    def _use_lowering(self, node: Node, lowering: Lowering, given: Mapping[str, AttributeProto]) -> None:
        node.lowering = lowering
        node.fold = folding.FOLDS.get(node.op_type)
        if lowering.moves:
            node.fold = functools.partial(folding.moved, lowering.function)
        for name, attribute in given.items():
            if name not in lowering.parameters:
                self.missing[f"the attribute {name} of {node.op_type}"] += 1
            elif name not in node.graphs:
                node.attributes[name] = self._attribute(name, attribute)
        if "outputs" in lowering.parameters:
            node.attributes["outputs"] = len(node.outputs)

    def _function(self, function: FunctionProto, given: Mapping[str, AttributeProto], context: _Context) -> Graph:
        name = f"{function.domain}.{function.name}:{function.overload}".strip(".:")
        if name in context.callers:
            raise ModelError(f"the function {name} calls itself")
        bindings = {**{each.name: each for each in function.attribute_proto}, **given}
        inner = _Context({**context.opsets, **_opsets(function.opset_import)}, bindings, (*context.callers, name))
        graph = self._link(function.input[:], function.output[:], {}, function.node, inner)
        if graph.captured:
            raise ModelError(f"the function {name} reads {graph.captured[0]!r} before it defines it")
        return graph

    def _find_expansion(self, proto: NodeProto, given: dict[str, AttributeProto], context: _Context) -> Any:
        """A lowering that records ONNX's own body of the op, which may depend on the types of the inputs."""
        domain = _domain(proto.domain)
        opset = context.opsets[domain]
        schema: Any = _schema(proto.op_type, opset, domain)
        if not schema or not (schema.has_function or schema.has_context_dependent_function):
            return None
        if (not domain and opset > defs.onnx_opset_version()) or proto.op_type == "SequenceMap":
            return None
        call = helper.make_node(proto.op_type, proto.input, proto.output, domain=domain)
        for name, attribute in given.items():
            call.attribute.add().CopyFrom(attribute)
            call.attribute[-1].name = name
        defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
        bindings = defaults | {each.name: each for each in call.attribute}

        def body_for(values: Sequence[Value], fixes_sizes: bool) -> Any:
            if not schema.has_context_dependent_function:
                return schema.get_function_with_opset_version(_nearest_version(schema.function_opset_versions, opset))
            version = _nearest_version(schema.context_dependent_function_opset_versions, opset)
            types = [_type_of(value, fixes_sizes) for value in [*values, *[None] * (len(call.input) - len(values))]]
            return schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)

        def expand(*values: Value) -> list[Value]:
            if not (body := body_for(values, fixes_sizes=False) or body_for(values, fixes_sizes=True)):
                raise ModelError(f"ONNX defines no {call.op_type} with these attributes and types of inputs")
            parser = Parser((), lambda weight: read_array(weight, None))
            function = FunctionProto.FromString(body)
            # The body may not define the outputs that the node leaves out.
            function.output[:] = [own if name else "" for own, name in zip(function.output, call.output, strict=False)]
            graph = parser._function(function, bindings, _Context(context.opsets, {}))
            parser.raise_if_unsupported()
            return _call(graph, *values)

        return expand
