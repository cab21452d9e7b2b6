"""Tells the protobuf formats apart. They have no magic number, only their fields' layout.

A truncated file keeps its kind, so that its reader can say where it ends.
"""

from __future__ import annotations

from typing import NamedTuple

from tracer.formats.detect import kinds
from tracer.formats.detect.kinds import FileKind
from tracer.formats.source import Bytes
from tracer.wire.protobuf_skim import TruncatedError, WireError, varint

ENOUGH_FIELDS = 24  # ONNX has seven fields ahead of its graph, and writers may reorder a few
COREML_MODEL_FIELDS = range(200, 3001)
_PADDLE_BLOCK = b"\x08\0\x10" + b"\xff" * 9 + b"\x01"  # block 0, whose parent is -1


class WireField(NamedTuple):
    number: int
    payload: range | None  # None for a number; may reach past the end of a truncated file


def message_kind(data: Bytes) -> FileKind | None:
    """The kind of a protobuf file, from the numbers and wire types of its first fields."""
    fields = _fields(data, range(len(data)))
    if not fields:
        return None
    numbers = {field.number for field in fields if field.payload is None}
    payloads = {field.number: field.payload for field in fields[::-1] if field.payload is not None}
    if 7 in payloads and numbers <= {1, 5} and 1 not in payloads:
        versioned = 1 in numbers or 8 in payloads
        return kinds.ONNX if versioned and _is_onnx_graph(data, payloads[7]) else None
    if numbers in ({1}, {1, 10}) and 2 in payloads and max(payloads) in COREML_MODEL_FIELDS:
        return kinds.COREML
    if numbers <= {1} and set(payloads) == {2} and _is_meta_graph(data, payloads[2]):
        return kinds.TENSORFLOW
    if _is_hlo_module(data, payloads) or _is_hlo_module(data, _payloads(data, payloads.get(1))):
        return kinds.HLO_PROTO  # a module, or the HloProto round one that XLA dumps
    if _is_caffe_net(data, payloads):
        return kinds.CAFFE_MODEL
    if 1 in payloads and data[payloads[1].start : payloads[1].start + 13] == _PADDLE_BLOCK:
        return kinds.PADDLE
    if numbers <= {3} and _is_graph(data, payloads):
        return kinds.TENSORFLOW
    if not numbers and _is_meta_graph(data, range(len(data))):
        return kinds.TENSORFLOW
    if numbers >= {1, 2, 3, 4} or b'\x1a\x04root"' in data[:16]:
        return kinds.SAVED_MODEL_PART  # fingerprint.pb, keras_metadata.pb
    if data[:3] == b"\x08\x03":  # all of a tfhub_module.pb
        return kinds.SAVED_MODEL_PART
    if fields[0] == (1, None) and numbers <= {1, 5} and set(payloads) <= {2, 3, 4, 6}:
        return kinds.TRUNCATED
    return None


def _is_onnx_graph(data: Bytes, span: range) -> bool:
    fields = _fields(data, span)
    return fields is not None and all(field.number <= 16 for field in fields[:1])


def _is_graph(data: Bytes, payloads: dict[int, range]) -> bool:
    """A GraphDef's first node has a name and an op."""
    node = _payloads(data, payloads.get(1))
    return max(payloads, default=0) <= 5 and _is_word(data, node.get(2)) and 1 in node


def _is_meta_graph(data: Bytes, span: range) -> bool:
    parts = _payloads(data, span)
    if 2 in parts:
        graph = _payloads(data, parts[2])
        if _is_graph(data, graph) or (1 in parts and 4 in graph):
            return True
    # Cut inside the list of op definitions that comes ahead of the graph.
    operations = _payloads(data, _payloads(data, parts.get(1)).get(2))
    return _is_word(data, _payloads(data, operations.get(1)).get(1))


def _is_hlo_module(data: Bytes, module: dict[int, range]) -> bool:
    """It names itself and its entry, and a computation's first instruction has an opcode."""
    instruction = _payloads(data, _payloads(data, module.get(3)).get(2))
    words = (module.get(1), module.get(2), instruction.get(1), instruction.get(2))
    return all(_is_word(data, word) for word in words) and 3 in instruction


def _is_caffe_net(data: Bytes, net: dict[int, range]) -> bool:
    """A layer has a name and a type. In the older list, it has a name and a result."""
    layer, older = _payloads(data, net.get(100)), _payloads(data, net.get(2))
    return (1 in layer and _is_word(data, layer.get(2))) or (
        _is_word(data, older.get(3)) and _is_word(data, older.get(4))
    )


def _is_word(data: Bytes, span: range | None) -> bool:
    """Whether the payload is a short name in printable ASCII."""
    if not span or len(span) > 256:
        return False
    text = data[span.start : span.stop]
    return bool(text) and all(32 < byte < 127 for byte in text)


def _payloads(data: Bytes, span: range | None) -> dict[int, range]:
    """The first payload of each field number."""
    fields = (_fields(data, span) if span else None) or []
    return {field.number: field.payload for field in fields[::-1] if field.payload is not None}


def _fields(data: Bytes, span: range) -> list[WireField] | None:
    """The first fields of the message in `span`, or None if it is no message."""
    fields: list[WireField] = []
    position = span.start
    while position < min(span.stop, len(data)) and len(fields) < ENOUGH_FIELDS:
        try:
            tag, position = varint(data, position)
            value, position = varint(data, position)
        except TruncatedError:
            break
        except WireError:  # a number that does not end
            tag = 0
        # None of the messages looked at here has a fixed-width field.
        if tag < 8 or tag & 7 not in (0, 2):
            # Damage further on is for the reader to report.
            return fields if position - span.start > 64 else None
        payload = range(position, position + min(value, 1 << 48)) if tag & 7 else None
        fields.append(WireField(tag >> 3, payload))
        position += len(payload or ())
    return fields
