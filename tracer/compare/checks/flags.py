"""Handles a boolean input that picks a branch, such as `use_cache_branch`, in one model only.

The models are compared with the flag set each way. If AFTER has it, one setting must give BEFORE's
function. If BEFORE has it, both settings are valid inputs, and AFTER must match each.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from tracer.compare.conditions import FlagSetting
from tracer.compare.pairing.plans import Interfaces, PairingPlan
from tracer.compare.record import Comparison
from tracer.engine.naming import value_name
from tracer.engine.record import Options
from tracer.meanings.control import Choose
from tracer.meanings.elementwise import Cast, Copy
from tracer.steps.record import Ref


class Flag(NamedTuple):
    ref: Ref
    is_afters: bool


def lone_flag(interfaces: Interfaces, plan: PairingPlan) -> Flag | None:
    """The first input that only one model has, and that is the condition of a branch."""
    for side, (trace, places) in enumerate(zip(interfaces.traces, plan.lone)):
        for ref in (trace.main.inputs[place] for place in sorted(places)):
            copies = [ref] if ref.fact.dtype == "bool" and ref.fact.size == 1 and ref.origin else []
            for one in copies:
                for step in trace.graph.users(one):
                    if type(step.meaning) is Choose and step.operands[0] is one:
                        return Flag(ref, bool(side))
                    is_copy = step.is_move or type(step.meaning) in (Copy, Cast)
                    copies += step.results if is_copy else ()
    return None


def at_each_setting(
    flag: Flag, options: Options, compare: Callable[[Options], Comparison]
) -> Comparison:
    name, shape = flag.ref.native.id, flag.ref.fact.shape or ()
    found = {}
    for value in (False, True):
        nested: object = value
        for _ in shape:
            nested = [nested]
        found[value] = compare(replace(options, constants={**options.constants, name: nested}))

    def badness(value: bool) -> tuple[int, ...]:
        one = found[value]
        return len(one.having("different")), len(one.having("undecided"))

    best, worst = sorted(found, key=badness)
    value = best if flag.is_afters or found[best].verdict == "different" else worst
    setting = FlagSetting(value_name(flag.ref.native), value, found[best].verdict == "same")
    if flag.is_afters and found[worst].verdict != "same":
        found[value].conditions = [*found[value].conditions, setting]
    for region in found[value].having("different")[:1]:
        region.reasons[0].flag = setting
    return found[value]
