"""Holds the sizes that the user gave against the guards that a model has for its inputs.

The graph itself runs without them, so a broken guard is a warning, and nothing is learned from one.
"""

from __future__ import annotations

import operator
import re

from tracer.dims.parsing import parse
from tracer.engine.record import Trace
from tracer.ir.graph import Guard
from tracer.steps.finding import Finding

_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_AXIS = re.compile(r"(\w+)_axis(\d+)\b")


def broken_guard(trace: Trace) -> Finding | None:
    """The first guard that is false. One with a size that is still free is passed over."""
    sizes = {
        f"{ref.native.id}_axis{axis}": size
        for ref in trace.main.inputs
        for axis, size in enumerate(ref.fact.shape or ())
        if isinstance(size, int)
    }
    guard = next((one for one in trace.model.guards if _is_false(one, sizes)), None)
    if guard is None:
        return None
    text = " ".join(guard)
    given = dict.fromkeys(f"{axis[0]} is {sizes[axis[0]]}" for axis in _AXIS.finditer(text))
    message = (
        f"the export holds only where {text}, and {' and '.join(given)}; "
        "PyTorch refuses these sizes unless the module is made with check_guards=False"
    )
    return Finding(
        "export-guard", "warning", None, {"message": _AXIS.sub(r"\1.shape[\2]", message)}
    )


def _is_false(guard: Guard, sizes: dict[str, int]) -> bool:
    left, relation, right = guard
    try:
        first, second = (parse(side, sizes.__getitem__) for side in (left, right))
    except (KeyError, ValueError):
        return False
    gap = first - second
    return isinstance(gap, int) and not _RELATIONS[relation](gap, 0)
