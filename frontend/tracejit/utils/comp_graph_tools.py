"""Runs and inspects dumped graphs."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejit._ops import kind_of
from tracejit._tensor import Tensor
from tracejit.core.tensor.megbrain_graph import OpNode, VarNode, load_graph
from tracejit.jit.files import File, Port
from tracejit.jit.listing import CONSTANT, INPUT

Vars = VarNode | Iterable[VarNode]


def _as_list(variables: Vars) -> list[VarNode]:
    return [variables] if isinstance(variables, VarNode) else list(variables)


def get_owner_opr_inputs(var: VarNode) -> list[VarNode]:
    """The inputs of the operator that computes `var`."""
    return var.owner.inputs


def get_owner_opr_type(var: VarNode) -> str:
    """The type of the operator that computes `var`."""
    return var.owner.type


def get_opr_type(opr: OpNode) -> str:
    """Its type, such as "MatrixMul"."""
    return opr.type


def get_dep_vars(var: Vars, var_type: str | Sequence[str] | None = None) -> list[VarNode]:
    """These variables and all that they depend on, breadth first; with `var_type`, those whose owner has that type."""
    found = list(dict.fromkeys(_as_list(var)))
    seen = set(found)
    for variable in found:
        fresh = [operand for operand in dict.fromkeys(variable.owner.inputs) if operand not in seen]
        seen.update(fresh)
        found += fresh  # The loop reaches them too.
    types = [var_type] if isinstance(var_type, str) else var_type
    return [variable for variable in found if types is None or variable.owner.type in types]


def find_vars_by_name(dest_vars: Vars, names: Iterable[str]) -> list[VarNode]:
    """For each name, the first such variable that `dest_vars` depend on."""
    by_name = {variable.name: variable for variable in reversed(get_dep_vars(dest_vars))}
    return [by_name[name] for name in names]


def get_oprs_seq(outputs: Vars, prune_reshape: bool = False, prune_immtensor: bool = True) -> list[OpNode]:
    """The operators in the order that they were recorded in, each input and constant just before its first user. A
    reshape's target is never computed by operators, so `prune_reshape` has nothing to drop."""
    owners = sorted({variable.owner for variable in get_dep_vars(outputs)}, key=lambda operator: operator.id)
    ordered: dict[OpNode, None] = {}
    for operator in sorted(owners, key=lambda operator: operator.type in (INPUT, CONSTANT)):
        waiting = [operator]
        while waiting:
            if before := [operand.owner for operand in waiting[-1].inputs if operand.owner not in ordered]:
                waiting.append(before[0])
            else:
                ordered[waiting.pop()] = None
    return [operator for operator in ordered if not (prune_immtensor and operator.type == CONSTANT)]


def graph_traversal(outputs: Vars) -> tuple[dict[Any, Any], ...]:
    """Six maps: operators by id; the variables that are operands, by id; a variable's id to its (operator id, operand
    place) pairs; an operator's id to its users' ids; a number of operands to the ids that have it; and the reverse."""
    operators = {operator.id: operator for operator in get_oprs_seq(outputs, prune_immtensor=False)}
    variables, uses, users = {}, collections.defaultdict(list), collections.defaultdict(list)
    by_degree = collections.defaultdict(set)
    for operator in operators.values():
        by_degree[len(operator.inputs)].add(operator.id)
        for place, operand in enumerate(operator.inputs):
            variables[operand.id] = operand
            uses[operand.id].append((operator.id, place))
            users[operand.owner.id].append(operator.id)
    return operators, variables, uses, users, by_degree, {key: len(op.inputs) for key, op in operators.items()}


def replace_vars(dst: Vars, varmap: Mapping[VarNode, VarNode] | Iterable[tuple[VarNode, VarNode]]) -> list[VarNode]:
    """`dst` in a copy of the graph with these replacements. The copy is for inspection, and cannot run."""
    replaced = dict(varmap)
    outputs = _as_list(dst)
    next_id = max(variable.id for variable in get_dep_vars([*outputs, *replaced.values()])) + 1
    for operator in get_oprs_seq(outputs):
        if any(operand in replaced for operand in operator.inputs):
            inputs = [replaced.get(operand, operand) for operand in operator.inputs]
            copy = dataclasses.replace(operator, id=next_id, inputs=inputs, outputs=[])
            for number, output in enumerate(operator.outputs, next_id + 1):
                copy.outputs.append(dataclasses.replace(output, id=number, owner=copy))
                replaced.setdefault(output, copy.outputs[-1])
            next_id += 1 + len(copy.outputs)
    return [replaced.get(output, output) for output in outputs]


def replace_oprs(dst: Vars, oprmap: Mapping[OpNode, OpNode] | Iterable[tuple[OpNode, OpNode]]) -> list[VarNode]:
    """As `replace_vars`, for the outputs of operators."""
    pairs = [zip(old.outputs, new.outputs, strict=True) for old, new in dict(oprmap).items()]
    return replace_vars(dst, [pair for outputs in pairs for pair in outputs])


def _as_input(value: Any, port: Port) -> NDArray[Any]:
    """MegEngine makes a Tensor of each input, and has no 0-d ones in a file."""
    array = np.asarray(value)
    if array.dtype in (np.float64, np.int64) and array.dtype.kind == kind_of(port.dtype):
        array = Tensor(array, port.dtype).numpy()
    return array.reshape(()) if not port.shape and array.shape == (1,) else array


class GraphInference:
    """Runs a dumped graph. `outputs` picks some of its outputs by name. The last two arguments are ignored."""

    def __init__(
        self,
        file: File,
        outputs: Sequence[str] | None = None,
        profiling: bool = False,
        optimize_for_inference: bool = False,
        **options: Any,
    ) -> None:
        self._graph, named, _, _ = load_graph(file)
        self._outputs = list(named if outputs is None else outputs)
        if unknown := [name for name in self._outputs if name not in named]:
            raise ValueError(
                f"a file computes only its outputs, {list(named)}: to see {unknown}, return it and dump again"
            )
        self._needed = {variable.name for variable in get_dep_vars(named.values(), INPUT)}

    def run(self, *inp_args: Any, inp_dict: Mapping[str, Any] | None = None) -> dict[str, NDArray[Any]]:
        """Takes the inputs in the order of the function's arguments, or by name; unused ones may be left out. Gives
        each output by its name, a 0-d one as a vector of one."""
        ports, given = self._graph.inputs, dict(inp_dict or {})
        names = [port.name for port in ports]
        takes_all = len(inp_args) + len(given) > len(self._needed)
        given.update(zip([name for name in names if takes_all or name in self._needed], inp_args, strict=False))
        if len(given) != len(inp_args) + len(inp_dict or ()) or not self._needed <= given.keys() <= set(names):
            got = f"{len(inp_args)} by position and {list(inp_dict or ())} by name"
            raise AssertionError(f"the graph takes {names}, but got {got}")
        for port in ports:
            if port.name not in given:
                given[port.name] = np.zeros([1 if isinstance(size, str) else size for size in port.shape], port.dtype)
        results = self._graph(*(_as_input(given[port.name], port) for port in ports))
        results = {self._graph.outputs[0].name: results} if len(self._graph.outputs) == 1 else results
        return collections.OrderedDict((name, np.atleast_1d(results[name])) for name in self._outputs)
