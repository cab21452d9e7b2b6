"""Tells a GraphDef, a MetaGraph and a SavedModel apart, as binary or as text."""

from __future__ import annotations

import re
from itertools import islice

from tracer.formats.source import Bytes
from tracer.formats.tensorflow.schema import SCHEMA
from tracer.wire.protobuf import Document
from tracer.wire.protobuf_skim import DELIMITED, readable_fields

_TEXT_KEYS = {
    "GraphDef": "node|library|versions?|debug_info",
    "MetaGraphDef": "meta_info_def|graph_def|saver_def|collection_def|signature_def",
    "SavedModel": "saved_model_schema_version|meta_graphs",
}
_TEXT_START = re.compile(
    r"(?:\s++|#[^\n]*+)*+(?:{})\s*[:{{<]".format(
        "|".join(f"(?P<{message}>{keys})" for message, keys in _TEXT_KEYS.items())
    ).encode()
)
_OP_NAME = re.compile(rb"\w[\w>.:/-]*")


def open_document(data: Bytes) -> tuple[Document, str]:
    """The document, and the name of its outermost message."""
    if start := _TEXT_START.match(data):
        from tracer.wire.textproto import TextDocument

        return TextDocument(SCHEMA, data), str(start.lastgroup)
    return Document(SCHEMA, data), _binary_message(data)


def _binary_message(data: Bytes) -> str:
    """The name of the outermost message, found by how deep the first node lies.

    A SavedModel holds a MetaGraphDef in its field 2, which holds a GraphDef in its field 2, which
    has nodes in its field 1.
    """
    span: tuple[int, int] | None = (0, len(data))
    for message in _TEXT_KEYS:
        if span is None:
            break
        node = _field(data, 1, span)
        op = node and _field(data, 2, node)
        if op and _OP_NAME.fullmatch(data, *op):
            return message
        span = _field(data, 2, span)
    return "SavedModel" if data[:1] == b"\x08" else "GraphDef"


def _field(data: Bytes, wanted: int, span: tuple[int, int]) -> tuple[int, int] | None:
    for number, wire, start, end in islice(readable_fields(data, *span), 64):
        if number == wanted and wire == DELIMITED:
            return start, min(end, len(data))
    return None
