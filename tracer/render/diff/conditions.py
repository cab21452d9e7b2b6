"""The sentences for what a "same" depends on. Each can follow "same, if"."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tracer.compare.record import Comparison, Reason
from tracer.render.diff import narrow
from tracer.render.diff.attention import form_conditions, table_conditions
from tracer.render.diff.control import flag_text, suppression_conditions
from tracer.render.diff.inputs import finite_told
from tracer.render.diff.sizes import link_conditions, refusal_conditions, size_conditions
from tracer.render.diff.state import STATE_CONDITIONS
from tracer.render.diff.storage import code_conditions, storage_conditions
from tracer.render.diff.usage import colour_conditions
from tracer.render.diff.weights import slight_conditions

# For each kind, the sentences for all the conditions of that kind, with like ones folded.
_CONDITIONS: dict[str, Callable[[Sequence[Reason]], list[str]]] = {
    "codes": code_conditions,
    "slight": slight_conditions,
    **STATE_CONDITIONS,
    "storage": storage_conditions,
    "flag": lambda some: [f"after's {flag_text(one.details)}" for one in some],
    "suppression": suppression_conditions,
    "input-form": form_conditions,
    "mask-values": lambda _: ["masks hold only 0 and 1"],
    "rotary-table": table_conditions,
    "signatures": lambda _: ["no other signature is called (--signature compares each)"],
    "colours": colour_conditions,
    "size-link": link_conditions,
    "ranges": narrow.range_conditions,
    "float-range": narrow.overflow_conditions,
    "underflow": narrow.underflow_conditions,
    "whole-numbers": narrow.cast_conditions,
    "sizes": size_conditions,
    "finite": finite_told,
    "masked-query": lambda _: ["no query has all its keys masked"],
    "refused-sizes": refusal_conditions,
}


def condition_texts(comparison: Comparison) -> list[str]:
    kinds: dict[str, list[Reason]] = {}
    for condition in comparison.conditions:
        kinds.setdefault(condition.kind, []).append(condition)
    texts = [text for kind, some in kinds.items() for text in _CONDITIONS[kind](some)]
    return list(dict.fromkeys(texts))
