"""Modules and source lines, as PyTorch's two exporters leave them in nodes."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError

from tracer.formats.onnx.schema import SCHEMA
from tracer.formats.origins import (
    REMEMBERED,
    authors_line,
    line_in_traceback,
    modules_in_name,
    torch_modules,
)
from tracer.ir.origin import Module, Origin

_NAMESPACE, _STACK = b"namespace", b"pkg.torch.onnx.stack_trace"
_TRACED_FRAME = r"(?m)^(.+)\((\d+)\): \S+$"  # in a doc string, innermost first


def origin_of(proto: Any) -> Origin:
    """Of a NodeProto that has metadata or a doc string, or whose name has scopes."""
    stated = {}
    for raw in proto.metadata_props[:]:
        if raw.startswith((_NAMESPACE, _STACK), 2):  # after the key's tag and length
            try:
                entry = SCHEMA["Text"].FromString(raw)
            except DecodeError:
                continue
            stated[entry.key] = entry.value.decode(errors="replace")
    if _NAMESPACE in stated:
        modules = _in_namespace(stated[_NAMESPACE].rpartition("/")[0])  # the op itself is last
    else:
        modules = modules_in_name(proto.name)
    doc = proto.doc_string.decode(errors="replace")
    source = line_in_traceback(stated.get(_STACK, doc))
    return Origin(modules, source or (doc and authors_line(re.findall(_TRACED_FRAME, doc))))


@lru_cache(REMEMBERED)
def _in_namespace(text: str) -> tuple[Module, ...]:
    """From ": net.Net/body: net.Body/body.0: torch.nn.Linear"."""
    return torch_modules(scope.partition(": ")[::2] for scope in text.split("/"))
