"""Reads the errors with which runtimes refuse an input, before any op runs."""

from __future__ import annotations

import re

from tracer.analyses.explain.log_text import Complaint, LoggedShape, sizes_from
from tracer.engine.naming import spellings
from tracer.engine.record import Trace
from tracer.steps.record import Ref

_SIZES = r"[(\[](?P<sizes>[^)\]]*)[)\]]"
# Each has the input's `name` or its `place`, and, where the runtime quotes them, the given `sizes`.
_REFUSALS = [
    re.compile(pattern, re.S)
    for pattern in (
        r"(?:invalid dimensions|Invalid rank) for input: (?P<name>\S+)",  # onnxruntime
        r"Cannot set tensor: Dimension mismatch.{,80} input (?P<name>\d+)",  # LiteRT
        rf"Cannot feed value of shape {_SIZES} for Tensor '?(?P<name>[^\s',]+)",  # TensorFlow
        rf"The shape of dict\['(?P<name>[^']+)'\].{{,200}}but was {_SIZES}",  # TFJS
        rf"input tensor with index: (?P<place>\d+).{{,200}}tensor \(shape={_SIZES}",  # OpenVINO
    )
]
_GOT = re.compile(r"index: (?P<axis>\d{1,3}) Got: (?P<size>\d{1,19})")
_GOT_IN_LITERT = re.compile(r"Got (?P<size>\d{1,19}) .{,40} for dimension (?P<axis>\d{1,3})")


def refused_input(trace: Trace, complaint: Complaint) -> tuple[Ref, LoggedShape | None] | None:
    """The input that a complaint refuses, and the shape that it was given."""
    for pattern in _REFUSALS:
        match = pattern.search(complaint.text)
        if match and (ref := _input(trace, match.groupdict())):
            sizes = match.groupdict().get("sizes")
            given = sizes_from(re.findall(r"[\w?-]+", sizes)) if sizes else None
            return ref, given or _by_axis(ref, complaint.text)
    return None


def _input(trace: Trace, said: dict[str, str]) -> Ref | None:
    name = said.get("name", "").removesuffix(":0")
    for place, ref in enumerate(trace.main.inputs):
        if said.get("place") == str(place) or name in spellings(ref.native):
            return ref
    return None


def _by_axis(ref: Ref, text: str) -> LoggedShape | None:
    """The given shape, where a runtime quotes only the axes that differ."""
    matches = [*_GOT.finditer(text), *_GOT_IN_LITERT.finditer(text)]
    got = {int(match["axis"]): int(match["size"]) for match in matches}
    own = [size if isinstance(size, int) else None for size in ref.fact.shape or ()]
    return tuple([got.get(axis, size) for axis, size in enumerate(own)]) if got else None
