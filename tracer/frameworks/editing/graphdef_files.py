"""Writes a part of a TensorFlow or TFJS model as a frozen GraphDef."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tracer.formats.source import Source
from tracer.formats.tensorflow.schema import DTYPES
from tracer.frameworks.editing.cut import Cut, CutNode, CutPort, Scrambler
from tracer.frameworks.graphdefs import (
    make_plain,
    meta_graph,
    set_value,
    stored_value,
    tensorflow_type,
)
from tracer.frameworks.requirements import require
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_RESOURCE = 20
_MODERN_PRODUCER = 22  # before it, a Placeholder cannot be told to be a scalar


def write_part(source: Source, model: Model, cut: Cut) -> bytes:
    require("tensorflow", "extracting a GraphDef")
    with _silence():
        import tensorflow as tf
    whole = meta_graph(source, model).graph_def
    part = type(whole)(versions=whole.versions)
    part.versions.producer = max(part.versions.producer, _MODERN_PRODUCER)
    library = {function.signature.name: function for function in whole.library.function}
    stored = {
        graph: {
            one.name: one
            for one in (whole.node if graph is model.graph else library[graph.name].node_def)
        }
        for graph in {piece.graph for piece in cut.pieces}
    }
    names = _add_ends(tf, part, cut)
    _add_pieces(part, cut, stored, names)
    _add_outputs(part, cut)
    _add_called(part, library)
    make_plain(part, unfuse=model.format == "tfjs")
    if cut.scrambler:
        from tracer.frameworks.editing.graphdef_scrambling import scramble

        ids = {piece.name: f"{piece.node.name}:0" for piece in cut.pieces}
        ids |= {names[end.address]: end.value.id for end, _ in cut.constants}
        scramble(part, cut.scrambler, ids)
    return bytes(part.SerializeToString(deterministic=True))


def _add_pieces(part: Any, cut: Cut, stored: dict[Graph, Any], names: dict[str, str]) -> None:
    taken = {piece.name for piece in cut.pieces}
    handles = {f"{piece.name}:0" for piece in cut.pieces if piece.node.op == "VarHandleOp"}
    others = [piece for piece in cut.pieces if piece.node.op != "ReadVariableOp"]
    passed = handles & {address for piece in others for address in piece.operands.values()}
    for piece in cut.pieces:
        node_def, original = part.node.add(), stored[piece.graph][piece.node.name]
        node_def.CopyFrom(original)
        node_def.name = piece.name
        node_def.attr.pop("_output_shapes", None)  # they may be those of other input sizes
        read = [piece.operands[value] for value in piece.node.inputs if value]
        awaited = [name for one in piece.node.after if (name := piece.prefix + one.name) in taken]
        node_def.input[:] = [names.get(one, one.removesuffix(":0")) for one in read]
        node_def.input.extend(f"^{name}" for name in awaited)
        if piece.node.op in _VARIABLES:
            _freeze(node_def, piece, cut.scrambler)
            if f"{piece.name}:0" in passed:
                _as_self_filling(part, node_def, original)
        elif piece.node.op == "ReadVariableOp" and read[0] in handles and read[0] not in passed:
            node_def.op, node_def.attr["T"].type = "Identity", node_def.attr["dtype"].type
            del node_def.attr["dtype"]


@contextmanager
def _silence() -> Iterator[None]:
    """Hides standard error, to which TensorFlow's libraries write as they load."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _unused_name(end: CutPort, taken: set[str], suffix: str = "") -> str:
    name = end.address.removesuffix(":0").replace(":", "_") + suffix
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _add_ends(tf: Any, part: Any, cut: Cut) -> dict[str, str]:
    """Adds the placeholders and the new constants, and gives their names by address."""
    taken, names = {piece.name for piece in cut.pieces}, {}
    for end in cut.inputs:
        names[end.address] = _unused_name(end, taken)
        node_def = part.node.add(name=names[end.address], op="Placeholder")
        node_def.attr["dtype"].type = tensorflow_type(end.type.dtype, end.address).as_datatype_enum
        shape = end.type.shape and [n if isinstance(n, int) else None for n in end.type.shape]
        node_def.attr["shape"].shape.CopyFrom(tf.TensorShape(shape).as_proto())
    for end, constant in cut.constants:
        names[end.address] = _unused_name(end, taken)
        set_value(part.node.add(name=names[end.address]), constant.read(), constant.dtype)
    return names


def _add_outputs(part: Any, cut: Cut) -> None:
    """A GraphDef's outputs are the nodes that nothing reads, so any other needs an Identity."""
    taken = {node_def.name for node_def in part.node}
    read = {one.lstrip("^").partition(":")[0] for node_def in part.node for one in node_def.input}
    for end in cut.outputs:
        if end.address.partition(":")[0] in read and end.type.dtype:
            name = _unused_name(end, taken, "/output")
            node_def = part.node.add(name=name, op="Identity", input=[end.address])
            node_def.attr["T"].type = tensorflow_type(end.type.dtype, end.address).as_datatype_enum


def _freeze(node_def: Any, piece: CutNode, scrambler: Scrambler | None) -> None:
    value, dtype = stored_value(piece.node), DTYPES.get(node_def.attr["dtype"].type, "unknown")
    shape = value.shape if value else tuple([dim.size for dim in node_def.attr["shape"].shape.dim])
    if (array := value.read() if value else None) is None:
        if scrambler is None:
            raise InputError(
                f"the variable {piece.name} has no value; --random-weights gives it one"
            )
        array = scrambler.tensor("", dtype, shape, None)
    set_value(node_def, array, dtype)


def _as_self_filling(part: Any, frozen: Any, original: Any) -> None:
    """Makes a frozen variable real again, assigned on each run, for ops that need its handle."""
    name, dtype = frozen.name, frozen.attr["dtype"].type
    value, handle = part.node.add(), part.node.add(name=f"{name}/handle", op="VarHandleOp")
    value.CopyFrom(frozen)
    value.name = f"{name}/value"
    handle.attr["dtype"].type, handle.attr["shared_name"].s = dtype, name.encode()
    handle.attr["shape"].CopyFrom(original.attr["shape"])
    fill = part.node.add(
        name=f"{name}/fill", op="AssignVariableOp", input=[handle.name, value.name]
    )
    fill.attr["dtype"].type = dtype
    frozen.ClearField("attr")
    frozen.op, frozen.attr["T"].type = "Identity", _RESOURCE
    frozen.input[:] = [handle.name, f"^{fill.name}"]


def _add_called(part: Any, library: dict[str, Any]) -> None:
    """Adds the functions that the part calls, directly or through others."""
    pending = list(part.node)
    for node_def in pending:
        named = [f.name for one in node_def.attr.values() for f in (one.func, *one.list.func)]
        for name in sorted({node_def.op, *named} & library.keys()):
            function = part.library.function.add()
            function.CopyFrom(library.pop(name))
            pending += function.node_def
