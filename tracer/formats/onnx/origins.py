"""Modules and source lines, as PyTorch's two exporters leave them in nodes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from types import MethodType

from tracer.formats.origins import (
    REMEMBERED,
    authors_line,
    line_in_traceback,
    modules_in_name,
    torch_modules,
)
from tracer.ir.graph import Node
from tracer.ir.origin import Module, Origin
from tracer.wire.protobuf import Document

# How two entries begin on the wire: the key with its tag and length, and the value's tag. To parse
# the entries would make the log of a large model a third slower.
_NAMESPACE, _STACK = b"\n\x09namespace\x12", b"\n\x1apkg.torch.onnx.stack_trace\x12"
_MORE_LENGTH = bytes(range(128, 256))  # all bytes of a varint but its last
_SAMPLED = 128
_TRACED_FRAME = r"(?m)^(.+)\((\d+)\): \S+$"  # in a doc string, innermost first


def add_origins(document: Document, nodes: Sequence[Node], raws: Sequence[bytes]) -> None:
    """An exporter describes nearly every node, so a sample tells whether any need be asked."""
    sample = (document.decode("Node", raw) for raw in raws[:: len(raws) // _SAMPLED + 1])
    if any(one.name.startswith("/") or one.metadata_props or one.doc_string for one in sample):
        origin_at = partial(_origin, document, raws)
        for index, node in enumerate(nodes):
            node.stated_origin = MethodType(origin_at, index)  # a `partial` is four times the size


def _origin(document: Document, raws: Sequence[bytes], index: int) -> Origin:
    proto, modules, stack = document.decode("Node", raws[index]), None, b""
    for raw in proto.metadata_props[:]:
        if raw.startswith(_NAMESPACE):
            text = raw[len(_NAMESPACE) :].lstrip(_MORE_LENGTH)
            modules = _in_namespace(text[1:].rpartition(b"/")[0])  # the op itself comes last
        elif raw.startswith(_STACK):
            stack = raw
    if modules is None:
        modules = modules_in_name(proto.name)
    return Origin(modules, _line_in(stack or proto.doc_string))


@lru_cache(REMEMBERED)
def _in_namespace(raw: bytes) -> tuple[Module, ...]:
    """From ": net.Net/body: net.Body/body.0: torch.nn.Linear"."""
    scopes = raw.decode(errors="replace").split("/")
    return torch_modules(scope.partition(": ")[::2] for scope in scopes)


@lru_cache(REMEMBERED)
def _line_in(raw: bytes) -> str:
    text = raw.decode(errors="replace")
    return line_in_traceback(text) or authors_line(re.findall(_TRACED_FRAME, text))
