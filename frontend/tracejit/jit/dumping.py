"""`dump`."""

from __future__ import annotations

import base64
import json
import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tracejit import _core
from tracejit._ops import check_option
from tracejit._tensor import Tensor
from tracejit.jit.cases import make_cases
from tracejit.jit.files import File, Graph, write
from tracejit.jit.listing import Listing, Mark, distinct
from tracejit.jit.options import Profile, ranges_of
from tracejit.jit.weight_names import names_for_refit
from tracejit.module.module import Module

_HALF_PRECISION = ("enable_io16xc32", "enable_ioc16")
_HINTS = tuple(
    f"enable_{name}"
    for name in """fuse_conv_bias_nonlinearity fuse_conv_bias_with_z fuse_preprocess fuse_grain hwcd4 nchw4 nchw32
    nchw44 nchw44_dot nchw64 nchw88 chwn4""".split()
)


class DumpResult(NamedTuple):
    nr_opr: int
    """The operators in the listing, inputs and constants included."""
    tot_bytes: int
    tensor_value_bytes: int
    content_hash: int
    inputs: list[str]
    outputs: list[str]
    params: list[str]
    """The weights that have names, if those are kept."""


class _TrainingError(_core.TraceError, RuntimeError):
    pass


def _names(what: str, given: str | Sequence[str] | None, defaults: list[str]) -> list[str]:
    names = defaults if given is None else [given] if isinstance(given, str) else list(given)
    if len(names) != len(defaults):
        raise ValueError(f"{what} has {len(names)} names, but the graph needs {len(defaults)}")
    if len(set(names)) != len(names) or not all(names):
        raise ValueError(f"{what} needs names that are distinct and not empty: {names}")
    return names


def _weight_names(nodes: Sequence[int], marks: Sequence[tuple[int, int, str]]) -> list[str]:
    named = {node: text for kind, node, text in marks if kind == Mark.NAME}
    names = [named.get(node, "") for node in nodes]
    return [name and numbered for name, numbered in zip(names, distinct(names), strict=True)]


def _write_strip_info(path: str | os.PathLike[str], append: bool, operators: list[Any], content_hash: int) -> None:
    info: dict[str, Any] = {
        "opr_types": [operator["type"] for operator in operators],
        "elemwise_modes": [operator["params"]["mode"] for operator in operators if operator["type"] == "Elemwise"],
        "dtypes": [value["dtype"] for operator in operators for value in operator["outputs"]],
    }
    earlier = {}
    if append and os.path.exists(path):
        with open(path) as file:
            earlier = json.load(file)
    with open(path, "w") as file:
        json.dump(
            {key: sorted({*items, *earlier.get(key, ())}) for key, items in info.items()} | {"hash": content_hash}, file
        )


def dump(
    function: _core.Function,
    file: File,
    *,
    arg_names: str | Sequence[str | None] | None = None,
    output_names: str | Sequence[str] | None = None,
    targets: str | Sequence[str] | None = None,
    profiles: Sequence[Profile] | None = None,
    refittable: bool | Module | Mapping[str, Tensor] = False,
    provenance: Any = None,
    append: bool = False,
    keep_var_name: int = 1,
    keep_opr_name: bool = False,
    keep_param_name: bool = False,
    keep_opr_priority: bool = False,
    no_change_graph: bool = False,
    strip_info_file: str | os.PathLike[str] | None = None,
    append_json: bool = False,
    optimize_for_inference: bool = True,
    user_info: Any = None,
    enable_metadata: bool = True,
    input_data: str | Sequence[str] | None = None,
    repeat: int = 1,
    silent: bool = False,
    no_assert: bool = False,
    maxerr: float = 1e-4,
    resize_input: bool = False,
    input_transform: str | None = None,
    dump_format: str | None = None,
    model_version: int = 2,
    compat_older_version: str | None = None,
    **inference_options: bool,
) -> DumpResult:
    """docs/deployment.md and docs/porting.md describe each argument."""
    for option in inference_options:
        check_option("an inference option", option, _HALF_PRECISION + _HINTS)
    check_option("keep_var_name", keep_var_name, (0, 1, 2))
    check_option("dump_format", dump_format, (None, "FBS", "FBS_V2"))
    check_option("model_version", model_version, (1, 2))
    if input_data and resize_input:
        raise ValueError("input_data takes no images, so there is nothing for resize_input to resize")
    if compat_older_version is not None:
        raise ValueError("a graph file is tracejit's own, and no MegEngine can read it: leave out compat_older_version")

    if targets is not None and not (targets and all(targets)):
        raise ValueError(f"targets must name at least one target, not {targets!r}")

    call = _core.Dump(function)
    call.targets = [targets] if isinstance(targets, str) else list(targets or ())
    call.is_refittable = is_refittable = refittable is not False and refittable is not None
    call.halves_precision = optimize_for_inference and any(inference_options.get(name) for name in _HALF_PRECISION)
    marks = call.marks()
    if any(kind == Mark.COMPOSITE and text == "_batch_norm_in_training" for kind, _, text in marks):
        raise _TrainingError("cannot dump: a BatchNorm was recorded in training mode; call eval(), and call it again")
    arguments, count, keys = call.signature()
    if keys and output_names is not None:
        raise TypeError("the function returns a dict, whose keys name the outputs: leave out output_names")
    if arg_names is not None and not isinstance(arg_names, str) and len(arg_names) == len(arguments):
        arg_names = [own if name is None else name for name, own in zip(arg_names, arguments, strict=True)]
    inputs = _names("arg_names", arg_names, arguments)  # type: ignore[arg-type]
    order = sorted(range(count), key=keys.__getitem__) if keys else range(count)

    call.profiles = ranges_of(profiles, call.axes())
    aliases: dict[str, str] = {}
    if is_refittable and input_data and not no_assert:
        raise ValueError("a refit would outdate the results of input_data: pass no_assert=True, or leave one out")
    if is_refittable:
        call.weight_names, aliases = names_for_refit(call, getattr(function, "__wrapped__", None), refittable)
    else:
        call.weight_names = _weight_names(call.weight_nodes(), marks if keep_param_name else [])

    listing = Listing(call.list(order), marks, inputs, optimize_for_inference)
    outputs = _names("output_names", sorted(keys) or output_names, listing.output_names())
    document = listing.document(outputs, keep_var_name, keep_opr_name, keep_param_name)
    if enable_metadata:
        document["metadata"] = {
            "user_info": base64.b64encode(pickle.dumps(user_info, 4)).decode(),
            "graph_modified": False,
            "optimized_for_inference": bool(optimize_for_inference),
            **{option: True for option, is_on in inference_options.items() if is_on and optimize_for_inference},
        }
    if aliases:
        document["aliases"] = aliases
    if provenance is not None:
        document["provenance"] = provenance
    executable = call.compile(inputs, order, outputs, json.dumps(document))
    if input_data:
        cases = make_cases(Graph(executable), input_data, repeat, input_transform, not no_assert)
        document["tests"] = {"maxerr": maxerr, "silent": bool(silent), "cases": cases}
        executable = call.compile(inputs, order, outputs, json.dumps(document))

    size, content_hash = write(executable, file, append)
    if strip_info_file is not None:
        _write_strip_info(strip_info_file, append_json, document["operators"], content_hash)
    parameters = listing.parameter_names() if keep_param_name else []
    return DumpResult(len(document["operators"]), size, call.weight_bytes(), content_hash, inputs, outputs, parameters)
