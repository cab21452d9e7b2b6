"""Finds the inputs that a runtime refused before any op ran, and the shape that they were given."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracer.analyses.explain.failure import LoggedFailure
from tracer.analyses.explain.log_text import LoggedShape, sizes_from
from tracer.analyses.explain.messages import MessageKind
from tracer.engine.naming import all_names
from tracer.engine.record import Trace
from tracer.steps.record import Ref

_GOT = re.compile(r"index: (\d{1,3}) Got: (\d{1,19})")  # onnxruntime lists each axis that differs


def refused_inputs(trace: Trace, failure: LoggedFailure) -> list[Ref]:
    """The input that the log names, or else all that it may mean."""
    inputs, fields = list(trace.main.inputs), failure.fields
    if failure.kind is MessageKind.INPUT_NAME:
        return [ref for name in listed(failure, "missing") for ref in called(inputs, name)]
    if "input" in fields:
        return called(inputs, fields["input"])
    wanted = failure.dtype("wanted")
    fitting = [ref for ref in inputs if wanted in (None, ref.fact.dtype)]
    # A SavedModel's signature sorts its inputs, so a place counts only if the type bears it out.
    placed = [ref for at, ref in enumerate(inputs) if fields.get("place") == str(at)]
    return [ref for ref in placed if ref in fitting] or fitting


def called(refs: Sequence[Ref], name: str) -> list[Ref]:
    """The tensor that has this name, as a list of one; empty if none has."""
    return [ref for ref in refs if {name, name.removesuffix(":0")} & set(all_names(ref.native))][:1]


def listed(failure: LoggedFailure, field: str) -> list[str]:
    """The names in a field that holds a list of them."""
    return [name for one in failure.fields.get(field, "").split(",") if (name := one.strip(" '\""))]


def given_shape(ref: Ref, failure: LoggedFailure) -> LoggedShape | None:
    """The shape that the log says an input was given, with None for the sizes that it omits."""
    fields = failure.fields
    if "sizes" in fields:
        return sizes_from(re.findall(r"[\w?-]+", fields["sizes"]))
    own = [size if isinstance(size, int) else None for size in ref.fact.shape or ()]
    if "axis" in fields and "size" in fields:  # the first axis that differs; the log omits the rest
        axis = int(fields["axis"])
        return (*own[:axis], int(fields["size"]), *[None] * (len(own) - axis - 1))
    text = failure.log_error.text if failure.log_error else ""
    got = {int(axis): int(size) for axis, size in _GOT.findall(text)}
    return tuple([got.get(axis, size) for axis, size in enumerate(own)]) if got else None
