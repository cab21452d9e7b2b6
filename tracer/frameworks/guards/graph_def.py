"""Refuses a TensorFlow graph with effects, and lets it read no files but its own.

A path can pass through variables, calls and loops, so the graph does not always show it. Each op
that takes a path therefore gets a *gate*: nodes that look the path up in a list of the model's own
files. They hand the op that entry, and fail on any other path before the op runs.
"""

from __future__ import annotations

import os
import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec import Struct

from tracer.effects import known
from tracer.effects.refusal import refusal
from tracer.effects.tensorflow_ops import HARMLESS, could_reach_out
from tracer.formats.source import Source
from tracer.frameworks.graphdefs import set_value
from tracer.frameworks.guards.mlir import check_serialized
from tracer.frameworks.originals import folder_of
from tracer.ir.errors import InputError
from tracer.ir.graph import Node

GATE = "trace_gate_"  # how the names of their nodes start
_INT64, _STRING = 9, 7


class OwnFiles(Struct, frozen=True):
    """The files that the model may read."""

    source: Source
    checkpoint: str | None  # its prefix
    assets: Mapping[str, str]  # paths, by the tensor that is fed each


def guard(graph_def: Any, own: OwnFiles) -> dict[str, InputError]:
    """Checks the ops and adds the gates.

    Returns, by each gate's name, the error for its failure.
    """
    from tensorflow.python.framework import op_def_registry

    gates = {}
    bodies = [function.node_def for function in graph_def.library.function]
    for node_defs in (graph_def.node, *bodies):
        in_function = node_defs is not graph_def.node
        by_name = {node_def.name: node_def for node_def in node_defs}
        for node_def in list(node_defs):
            if node_def.op not in known.PATH_OPERANDS:
                _check(node_def, op_def_registry.get(node_def.op))
                continue
            paths = _own_paths(node_def, by_name, own)
            # The model names the tensors that are fed, so it must not be able to name a gate.
            name = GATE + secrets.token_hex(16)
            node_defs.extend(_gate(node_def, name, paths, in_function))
            gates[name] = _path_refusal(node_def)
    return gates


def _check(node_def: Any, op_def: Any) -> None:
    """Refuses an op with effects. An unregistered op is a function, checked too, or cannot run."""
    op, attributes = node_def.op, {}
    if op in known.SETTINGS and (key := known.SETTINGS[op][0]) in node_def.attr:
        attributes[key] = _texts(node_def.attr[key])
    effect = known.effect_of(Node("", "tensorflow", op, (), (), attributes))
    if op_def and could_reach_out(op_def) and op not in HARMLESS and op not in known.SETTINGS:
        effect = effect or known.UNKNOWN
    if effect:
        raise refusal(op, node_def.name, effect)
    if op == "XlaCallModule" and "module" in node_def.attr:
        check_serialized(node_def.attr["module"].s, node_def.name)
    if op.endswith("PartitionedCall"):  # these set up a session of the model's choosing
        for key in ("config", "config_proto", "executor_type"):
            node_def.attr.pop(key, None)


def _texts(attribute: Any) -> list[str]:
    kind = attribute.WhichOneof("value")
    if kind == "placeholder":  # the function's caller chooses the value
        return ["$"]
    texts = [attribute.s] if kind == "s" else attribute.list.s
    return [one.decode(errors="replace") for one in texts]


def _path_refusal(node_def: Any) -> InputError:
    effect = known.path_effect(node_def.op)
    more = " other than the model's own checkpoint and assets" if effect == known.READS else ""
    return refusal(node_def.op, node_def.name, effect + more)


def _own_paths(node_def: Any, by_name: Mapping[str, Any], own: OwnFiles) -> dict[str, str]:
    """The paths that an op may be given, and the path that it then gets for each.

    Raises InputError if the graph already shows another path. Most graphs have save and restore ops
    that never run, so those are left to their gates.
    """
    op, place = node_def.op, known.PATH_OPERANDS[node_def.op]
    if len(node_def.input) <= place or node_def.input[place].startswith("^"):
        raise _path_refusal(node_def)
    if op in known.RESTORERS:
        return {own.checkpoint: own.checkpoint} if own.checkpoint else {}
    stated = _stated_path(node_def.input[place], by_name, own.assets)
    if op in known.SAVERS:
        if stated and known.leaves_folder(stated):
            raise _path_refusal(node_def)
        return {}
    paths = {"": ""} if op in known.CACHES else {path: path for path in own.assets.values()}
    if stated and op in known.TABLE_LOADERS:  # a GraphDef has no list of assets
        folder = folder_of(own.source)
        name = stated.removeprefix(os.path.join(folder, ""))
        if not isinstance(own.source.beside(name), str):
            paths[stated] = os.path.join(folder, name)
    if not paths or (stated is not None and stated not in paths):
        raise _path_refusal(node_def)
    return paths


def _stated_path(tensor: str, by_name: Mapping[str, Any], fed: Collection[str]) -> str | None:
    """The text of a constant that is not fed."""
    name = tensor.partition(":")[0]
    source = by_name.get(name)
    if source is None or source.op != "Const" or f"{name}:0" in fed or "value" not in source.attr:
        return None
    texts = source.attr["value"].tensor.string_val
    return os.fsdecode(texts[0]) if len(texts) == 1 else None


def _gate(node_def: Any, name: str, paths: Mapping[str, str], in_function: bool) -> list[Any]:
    """Rewires an op's path, and gives the nodes to add."""
    import numpy as np

    nodes: list[Any] = []

    def add(op: str, inputs: Sequence[str], result: str = "output", **types: int) -> str:
        node = type(node_def)(name=f"{name}_{len(nodes)}", op=op, input=inputs)
        for key, kind in types.items():
            node.attr[key].type = kind
        nodes.append(node)
        return f"{node.name}:{result}:0" if in_function else str(node.name)

    def constant(values: Sequence[bytes], dtype: str) -> str:
        # The control edge puts it in the frame of a TensorFlow 1 loop.
        tensor = add("Const", [f"^{name}_0"])
        set_value(nodes[-1], np.array(values, object), dtype)
        return tensor

    place = known.PATH_OPERANDS[node_def.op]
    given = add("Identity", [node_def.input[place]], T=_STRING)
    keys, entries = (
        constant(list(map(os.fsencode, side)), "string") for side in (paths, paths.values())
    )
    scalar = constant([], "int32")
    matches = add("Equal", [add("Reshape", [given, scalar], T=_STRING), keys], "z", T=_STRING)
    # This fails unless exactly one path matches.
    index = add("Reshape", [add("Where", [matches], "index"), scalar], T=_INT64)
    node_def.input[place] = add("Gather", [entries, index], Tparams=_STRING, Tindices=_INT64)
    return nodes
