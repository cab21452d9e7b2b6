"""Checks the sizes that the user gave against the ranges and guards that a model states.

The graph itself can run outside them. So a broken guard is a warning, and proves nothing.
"""

from __future__ import annotations

import operator
import re
from math import inf

from tracer.dims import Dim, greatest, least
from tracer.dims.parsing import parse
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.ir.graph import Guard
from tracer.ir.types import DeclaredDim, Interval
from tracer.steps.finding import Finding, InputRange
from tracer.steps.record import Ref

_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_AXIS = re.compile(r"(\w+)_axis(\d+)\b")


def refused_sizes(trace: Trace) -> list[Finding]:
    """A warning for sizes that the model does not accept. An export's guards include its ranges."""
    found = [_broken_guard(trace)] if trace.model.guards else map(_out_of_range, trace.main.inputs)
    return list(filter(None, found))


def _out_of_range(ref: Ref) -> Finding | None:
    declared, shape = ref.native.declared, ref.fact.shape
    if declared is None or shape is None:
        return None
    # A dim that is fixed, in an input with no list of shapes, is the user's to override.
    bounds = tuple([dim if isinstance(dim, Interval) else None for dim in declared.shape or ()])
    accepted = declared.accepted or [bounds] * any(bounds)
    if not accepted or any(_may_fit(shape, one) for one in accepted):
        return None
    details = InputRange(value=ref.native, shape=shape, accepted=accepted)
    return Finding("input-range", "warning", None, details)


def _may_fit(shape: Shape, accepted: tuple[DeclaredDim, ...]) -> bool:
    return len(shape) == len(accepted) and all(map(_may_be, shape, accepted))


def _may_be(size: Dim, stated: DeclaredDim) -> bool:
    if isinstance(stated, Interval):
        return greatest(size) >= stated.low and least(size) <= (stated.high or inf)
    return not isinstance(stated, int) or least(size) <= stated <= greatest(size)


def guarded_sizes(trace: Trace) -> dict[str, Dim]:
    """The inputs' sizes, by the names that guards have for them."""
    return {
        f"{ref.native.id}_axis{axis}": size
        for ref in trace.main.inputs
        for axis, size in enumerate(ref.fact.shape or ())
    }


def _broken_guard(trace: Trace) -> Finding | None:
    """The first guard that is false. One with a size that is still free is passed over."""
    sizes = {name: size for name, size in guarded_sizes(trace).items() if isinstance(size, int)}
    guard = next((one for one in trace.model.guards if _is_false(one, sizes)), None)
    if guard is None:
        return None
    text = " ".join(guard)
    given = dict.fromkeys(f"{axis[0]} is {sizes[axis[0]]}" for axis in _AXIS.finditer(text))
    message = (
        f"the export holds only where {text}, and {' and '.join(given)}; "
        "PyTorch refuses these sizes unless the module is made with check_guards=False"
    )
    return Finding("export-guard", "warning", None, _AXIS.sub(r"\1.shape[\2]", message))


def _is_false(guard: Guard, sizes: dict[str, int]) -> bool:
    left, relation, right = guard
    try:
        first, second = (parse(side, sizes.__getitem__) for side in (left, right))
    except (KeyError, ValueError):
        return False
    gap = first - second
    return isinstance(gap, int) and not _RELATIONS[relation](gap, 0)
