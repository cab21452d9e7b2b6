"""Where an element type is set, in words."""

from __future__ import annotations

from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.render.names import DisplayNames
from tracer.render.style import safe
from tracer.steps.record import Ref


def setter_text(trace: Trace, ref: Ref, names: DisplayNames) -> str:
    """Names the constant, input or op that sets a tensor's element type."""
    if ref.constant:
        return f"the constant {names.tensor(ref)}"
    if ref in trace.main.inputs:
        return f"the input {safe(value_name(ref.native))}"
    visit = ref.visit or (ref.step and ref.step.site)
    return f"the {safe(visit.node.op)} {names.placed(visit)}" if visit else names.tensor(ref)
