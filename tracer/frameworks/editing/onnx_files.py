"""Writes ONNX files: a part of a model, or a model with its traced shapes as value_info."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import Any, cast

from tracer.formats.source import Bytes, Source, spooled
from tracer.formats.weight_files import WeightFiles
from tracer.frameworks.editing.cut import Cut, PortType
from tracer.frameworks.editing.protos import messages
from tracer.frameworks.requirements import require
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Model, Value
from tracer.wire.protobuf_skim import WireError
from tracer.wire.protobuf_splice import ByteRange, Spliced, Splicer

_CODES = {name: code for code, name in ONNX_DTYPES.items()}
_FIRST_IR_WITH_PLAIN_INITIALIZERS = 4
_LARGEST_FILE = 2**31 - 1
_STORED_AS = ("raw", "float", "double", "int32", "int64", "uint64")
_WEIGHTS = {f"onnx.TensorProto.{kind}_data" for kind in _STORED_AS}


def write_part(source: Source, model: Model, cut: Cut) -> Bytes:
    require("onnx", "extracting from ONNX")
    import onnx

    splicer = Splicer(_WEIGHTS)
    whole = _parsed(source, splicer)
    version = max(whole.ir_version, _FIRST_IR_WITH_PLAIN_INITIALIZERS)
    part = onnx.ModelProto(ir_version=version, producer_name="trace extract")
    part.opset_import.extend(whole.opset_import)
    _copy_cut(part.graph, whole.graph, cut)
    for end, constant in cut.constants:
        array = _stored(onnx, constant.read(), constant.dtype)
        part.graph.initializer.append(onnx.numpy_helper.from_array(array, end.address))
    _keep_called(part, whole)
    for info, end in zip((*part.graph.input, *part.graph.output), (*cut.inputs, *cut.outputs)):
        _describe(info, end.type)
    files = WeightFiles(source, "external data file")
    for message in messages(part):
        if isinstance(node := message, onnx.NodeProto):
            _names([node.op_type, node.domain, *node.output, *[one.name for one in node.attribute]])
        elif isinstance(message, onnx.TensorProto) and message.data_location == message.EXTERNAL:
            _move_in(message, files, splicer, may_be_absent=cut.scrambler is not None)
    if cut.scrambler:
        from tracer.frameworks.editing.onnx_scrambling import scramble

        part = onnx.load_from_string(b"".join(_serialized(part, splicer)))
        scramble(part, cut.scrambler)
    return spooled(_serialized(part, splicer), "the part", _LARGEST_FILE)


def _parsed(source: Source, splicer: Splicer) -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return splicer.parse(onnx.ModelProto, source.data)
    except (DecodeError, WireError):  # in a part that a trace does not read
        raise InputError("the ONNX file is damaged, or nested too deeply for onnx") from None


def _move_in(tensor: Any, files: WeightFiles, splicer: Splicer, *, may_be_absent: bool) -> None:
    """Moves external data into a tensor. onnx's own loader refuses links, which the Hugging Face
    cache uses, so this reads the file as a trace does.
    """
    place = {entry.key: entry.value for entry in tensor.external_data}
    start, length = int(place.get("offset") or 0), int(place.get("length") or 0)
    data = files.reaching(place.get("location", ""), start + length)
    if not isinstance(data, memoryview):
        if may_be_absent:
            return
        raise InputError(f"{files.notices()[0].message}; add --random-weights")
    end = start + length if length else len(data)
    tensor.raw_data = splicer.token(ByteRange(cast(Bytes, data.obj), start, end))
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _serialized(proto: Any, splicer: Splicer, most: float = _LARGEST_FILE) -> Spliced:
    from google.protobuf.message import EncodeError

    with suppress(EncodeError, ValueError):
        if (spliced := splicer.serialized(proto)).size <= most:
            return spliced
    raise InputError("the result would pass the 2 GB that one ONNX file can hold")


def _stored(onnx: Any, array: Any, dtype: str) -> Any:
    return array.astype(onnx.helper.tensor_dtype_to_np_dtype(_CODES[dtype]))


def _nodes(root: Any) -> Iterator[Any]:
    return (one for one in messages(root) if one.DESCRIPTOR.name == "NodeProto")


def _copy_cut(part: Any, whole: Any, cut: Cut) -> None:
    """Copies the ops as they are stored, with their ends and the weights that they read."""
    kept = [value.id for piece in cut.pieces for value in piece.node.outputs if value]
    places = {name: at for at, node in enumerate(whole.node) for name in _names(node.output)}
    part.name = "extracted"
    part.node.extend(whole.node[at] for at in dict.fromkeys(places[name] for name in kept))
    read = set()
    for message in messages(part):
        if message.DESCRIPTOR.name == "NodeProto":
            message.ClearField("doc_string")  # exporters put the author's paths in these two
            message.ClearField("metadata_props")
            read.update(_names(message.input))
        elif message.DESCRIPTOR.name == "GraphProto":
            read.update(_names([info.name for info in message.output]))
    read -= {end.address for end in (*cut.inputs, *[end for end, _ in cut.constants])}
    part.initializer.extend(one for one in whole.initializer if one.name in read)
    part.sparse_initializer.extend(
        one for one in whole.sparse_initializer if one.values.name in read
    )
    infos = {info.name: info for info in (*whole.value_info, *whole.output, *whole.input)}
    for end in cut.inputs:
        stored = infos.get(end.address)
        part.input.add(name=end.address, type=stored and stored.type)
    for end in cut.outputs:  # the stored types may be those of other input sizes
        part.output.add(name=end.address)


def _names(stored: Sequence[str | bytes]) -> list[str]:
    """Refuses names that are not UTF-8. Protobuf gives those as bytes, and cannot store them."""
    if wrong := [name for name in stored if isinstance(name, bytes)]:
        raise InputError(f"the ONNX file is damaged: the name {repr(wrong[0])[1:]} is not UTF-8")
    return [str(name) for name in stored]


def _keep_called(part: Any, whole: Any) -> None:
    unused = {(one.domain, one.name): one for one in whole.functions}
    pending = [part.graph]
    for root in pending:
        for node in _nodes(root) if unused else ():
            if function := unused.pop((node.domain, node.op_type), None):
                part.functions.append(function)
                pending.append(function)


def _describe(info: Any, stated: PortType) -> None:
    if stated.dtype not in _CODES:
        return
    tensor = info.type.tensor_type
    tensor.elem_type = _CODES[stated.dtype]
    notes = [dim.denotation for dim in tensor.shape.dim]
    tensor.ClearField("shape")
    if stated.shape is not None:
        tensor.shape.SetInParent()
    for axis, size in enumerate(stated.shape or ()):
        dim = tensor.shape.dim.add()
        if size is not None:
            setattr(dim, "dim_value" if isinstance(size, int) else "dim_param", size)
        if len(notes) == len(stated.shape or ()) and notes[axis]:
            dim.denotation = notes[axis]


def annotated(source: Source, model: Model, types: Mapping[Value, PortType]) -> Spliced:
    """The model with these types. Its weights stay as they are, and where they are."""
    require("onnx", "annotating a model")
    splicer = Splicer(_WEIGHTS)
    proto = _parsed(source, splicer)
    pending: list[tuple[Any, Graph]] = [(proto.graph, model.graph)]
    for stored, graph in pending:
        stated = {value.id: types[value] for value in _values(graph) if value in types}
        infos = [*stored.input, *stored.output, *stored.value_info]
        described = {info.name for info in infos}
        infos += [stored.value_info.add(name=name) for name in stated if name not in described]
        for info in infos:
            if info.name in stated:
                _describe(info, stated[info.name])
        makers = {value.id: node for node in graph.nodes for value in node.outputs if value}
        for node in stored.node:
            ours = next((makers[name] for name in node.output if name in makers), None)
            for attribute in node.attribute:
                if ours and isinstance(body := ours.attributes.get(attribute.name), Graph):
                    pending.append((attribute.g, body))
    # A file that onnx could read must stay so. One that was too large already loses nothing.
    return _serialized(proto, splicer, _LARGEST_FILE if len(source.data) <= _LARGEST_FILE else inf)


def _values(graph: Graph) -> Sequence[Value]:
    return [*graph.inputs, *[value for node in graph.nodes for value in node.outputs if value]]
