"""The things that a user may set to another value, and what doing so changes."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from tracer.dims.parsing import shape_words
from tracer.engine.input_shapes import with_inputs
from tracer.engine.naming import spellings, title
from tracer.engine.record import Options, Trace
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.steps.record import Ref, Visit


@dataclass(frozen=True, slots=True)
class Setting:
    kind: str  # "input", "missing" or "constant"
    ref: Ref

    @property
    def name(self) -> str:
        return title(self.ref.native)


def settings(trace: Trace, current: Visit | None) -> list[Setting]:
    """The inputs, the current op's small constants, and the missing ones that may set sizes."""
    near = [ref for ref in current.inputs if ref] if current else []
    constants = [ref for ref in near if ref.constant and ref.value and ref.fact.is_small]
    assumed = {assumption.constant for assumption in trace.assumptions}
    constants += [
        ref
        for visit in trace.visits()
        for ref in visit.inputs
        if ref and ref.constant and _is_missing(ref) and ref.fact.is_small
        if ref.value in assumed or "int" in ref.constant.dtype
    ]
    found = [Setting("input", ref) for ref in trace.main.inputs if not ref.constant]
    unique = {ref.value: ref for ref in constants}.values()
    return found + [Setting("missing" if _is_missing(r) else "constant", r) for r in unique]


def _is_missing(ref: Ref) -> bool:
    stored = ref.value.constant if ref.value else None
    return stored is not None and isinstance(stored.payload, Absent)


def as_given(trace: Trace) -> Options:
    """The trace's options without the values that it assumed, which a new trace finds anew."""
    return replace(trace.options, supposed={})


def edited(trace: Trace, setting: Setting, text: str) -> Options:
    """The trace's options, with one setting as the user typed it."""
    options = as_given(trace)
    if setting.kind == "input":
        options = with_inputs(options, trace.model.graph, {setting.name: shape_words(text)})
        # The sizes by symbol were for the shape that this one replaces.
        dims = options.dims if len(trace.main.inputs) > 1 else {}
        return replace(options, dims=dims)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(
            f"a value is a JSON number or list, such as [0, 1], not {text!r}"
        ) from None
    names = spellings(setting.ref.native)
    others = {name: old for name, old in options.constants.items() if name not in names}
    return replace(options, constants=others | {setting.name: value})


def counterparts(old: Trace, new: Trace) -> dict[Visit, Visit]:
    """For each op of a new trace of one model, the same op at the same call site in the old."""
    found: dict[Visit, Visit] = {}
    earlier = {(visit.parent, visit.node): visit for visit in old.visits()}
    for visit in new.visits():
        if visit.parent is None or visit.parent in found:
            parent = found[visit.parent] if visit.parent else None
            if twin := earlier.get((parent, visit.node)):
                found[visit] = twin
    return found
