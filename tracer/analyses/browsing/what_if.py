"""The browser's "what if": the dims, inputs and constants that a user may change."""

from __future__ import annotations

import json
import re

from msgspec import Struct
from msgspec.structs import replace

from tracer.analyses.unknowns import shown_symbols
from tracer.dims import symbols
from tracer.dims.parsing import shape_words
from tracer.engine.input_shapes import with_inputs
from tracer.engine.naming import all_names, value_name
from tracer.engine.record import Options, Trace
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.steps.record import Ref, Visit


class WhatIfSetting(Struct, frozen=True):
    kind: str  # "dim", "input", "missing" or "constant"
    name: str
    ref: Ref | None = None  # the tensor; for a free dim, an input that has it
    size: int | None = None  # of a dim that is set


def settings(trace: Trace, current: Visit | None) -> list[WhatIfSetting]:
    """The dims, the inputs, the op's small constants, and the missing ones that may set sizes."""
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
    inputs = [ref for ref in trace.main.inputs if not ref.constant]
    free: dict[str, Ref] = {}
    for ref in inputs:
        for size in ref.fact.shape or ():
            free |= {str(one): ref for one in sorted(symbols(size)) if one not in free}
    found = [WhatIfSetting("dim", name, ref) for name, ref in free.items()]
    given = as_given(trace).dims
    found += [WhatIfSetting("dim", name, size=size) for name, size in given.items()]
    found += [WhatIfSetting("dim", str(one)) for one in shown_symbols(trace) if one not in given]
    found += [WhatIfSetting("input", value_name(ref.native), ref) for ref in inputs]
    for ref in {ref.value: ref for ref in constants}.values():
        found.append(
            WhatIfSetting(
                "missing" if _is_missing(ref) else "constant", value_name(ref.native), ref
            )
        )
    return found


def _is_missing(ref: Ref) -> bool:
    stored = ref.value.constant if ref.value else None
    return stored is not None and isinstance(stored.payload, Absent)


def as_given(trace: Trace) -> Options:
    """The trace's options without the values that it assumed, which a new trace finds anew."""
    options = trace.options
    return replace(options, guessed={}, dims={**options.dims, **options.data_sizes}, data_sizes={})


def edited(trace: Trace, setting: WhatIfSetting, text: str) -> Options:
    """The trace's options, with one setting as the user typed it."""
    options = as_given(trace)
    if setting.kind == "dim" or setting.ref is None:
        others = {name: size for name, size in options.dims.items() if name != setting.name}
        if "=" in text:
            return replace(options, dims={**options.dims, **_sizes(text)})
        sizes = _sizes(f"{setting.name}={text}") if text.strip() else {}
        return replace(options, dims=others | sizes)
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
    names = all_names(setting.ref.native)
    kept = {name: old for name, old in options.constants.items() if name not in names}
    return replace(options, constants=kept | {setting.name: value})


def _sizes(text: str) -> dict[str, int]:
    """The sizes in a text such as "N=1, H=224"."""
    pairs = [word.rpartition("=") for word in re.sub(r" *= *", "=", text).replace(",", " ").split()]
    if not all(name and size.isdecimal() and len(size) < 19 for name, _, size in pairs):
        raise InputError("a dim's size is a whole number, as in 224 or N=1 H=224")
    return {name: int(size) for name, _, size in pairs}


def counterparts(old: Trace, new: Trace) -> dict[Visit, Visit]:
    """For each op of a new trace of one model, the same op at the same call site in the old."""
    found: dict[Visit, Visit] = {}
    earlier = {(visit.parent, visit.node): visit for visit in old.visits()}
    for visit in new.visits():
        if visit.parent is None or visit.parent in found:
            parent = found[visit.parent] if visit.parent else None
            if same := earlier.get((parent, visit.node)):
                found[visit] = same
    return found
