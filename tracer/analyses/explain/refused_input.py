"""Finds the inputs that a runtime refused before any op ran, and the shape that they were given."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracer.analyses.explain.failure import LoggedFailure
from tracer.analyses.explain.log_text import LoggedShape, sizes_from
from tracer.analyses.explain.messages import MessageKind
from tracer.engine.naming import spellings
from tracer.engine.record import Trace
from tracer.steps.record import Ref

_GOT = re.compile(r"index: (\d{1,3}) Got: (\d{1,19})")  # onnxruntime lists each axis that differs


def refused_inputs(trace: Trace, failure: LoggedFailure) -> list[Ref]:
    """The input that the log names, or else all that it may mean."""
    inputs, said = list(trace.main.inputs), failure.said
    if failure.kind is MessageKind.INPUT_NAME:
        return [ref for name in listed(failure, "missing") for ref in called(inputs, name)]
    if "input" in said:
        return called(inputs, said["input"])
    wanted = failure.dtype("wanted")
    fitting = [ref for ref in inputs if wanted in (None, ref.fact.dtype)]
    # A SavedModel's signature sorts its inputs, so a place counts only if the type bears it out.
    placed = [ref for at, ref in enumerate(inputs) if said.get("place") == str(at)]
    return [ref for ref in placed if ref in fitting] or fitting


def called(refs: Sequence[Ref], name: str) -> list[Ref]:
    return [ref for ref in refs if {name, name.removesuffix(":0")} & set(spellings(ref.native))][:1]


def listed(failure: LoggedFailure, field: str) -> list[str]:
    return [name for one in failure.said.get(field, "").split(",") if (name := one.strip(" '\""))]


def given_shape(ref: Ref, failure: LoggedFailure) -> LoggedShape | None:
    said = failure.said
    if "sizes" in said:
        return sizes_from(re.findall(r"[\w?-]+", said["sizes"]))
    own = [size if isinstance(size, int) else None for size in ref.fact.shape or ()]
    if "axis" in said and "size" in said:  # the first axis that differs; the rest are not told
        axis = int(said["axis"])
        return (*own[:axis], int(said["size"]), *[None] * (len(own) - axis - 1))
    text = failure.complaint.text if failure.complaint else ""
    got = {int(axis): int(size) for axis, size in _GOT.findall(text)}
    return tuple([got.get(axis, size) for axis, size in enumerate(own)]) if got else None
