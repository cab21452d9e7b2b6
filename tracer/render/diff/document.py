"""A diff as JSON."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracer.compare.record import Comparison, PortPair, Reason, Region
from tracer.engine.naming import value_name
from tracer.engine.record import Trace
from tracer.render.attributes import origin_json
from tracer.render.diff.conditions import condition_texts
from tracer.render.diff.reasons import explained
from tracer.render.words import dim_json
from tracer.steps.record import Visit

if TYPE_CHECKING:
    from tracer.render.document import Json

_SMALL_CALL = 24  # ops; a call of no more is named as one op, and a larger one by its ops


class Owners:
    """Finds the op to name for a visit: a small call or loop stands for the ops inside it."""

    def __init__(self, *traces: Trace) -> None:
        self._sizes = Counter(
            [v.top for trace in traces for v in trace.visits() if v.parent and not v.is_constant]
        )
        self._wrappers = {self._wrapper(trace) for trace in traces}

    def _wrapper(self, trace: Trace) -> Visit | None:
        """The one call that holds most of a model, as in a SavedModel."""
        ops = [visit for visit in trace.main.visits if any(visit.inputs)]
        calls = [visit for visit in ops if visit.bodies]
        return calls[0] if len(calls) == 1 and self._sizes[calls[0]] > len(ops) else None

    def of(self, visits: Sequence[Visit]) -> list[Visit]:
        return list(dict.fromkeys(map(self._owner, visits)))

    def _owner(self, visit: Visit) -> Visit:
        top = visit.top
        if _is_delegated(visit):
            return visit
        return top if self._sizes[top] <= _SMALL_CALL and top not in self._wrappers else visit


def _is_delegated(visit: Visit) -> bool:
    """Whether it is inside a delegate. Users do not know where a partitioner cut, so its ops are
    named.
    """
    return visit.node.dialect == "xnnpack"


def diff_document(comparison: Comparison) -> Json:
    owners = Owners(comparison.before, comparison.after)

    def names(visits: Sequence[Visit], with_delegates: bool) -> list[str]:
        calls = [visit.top for visit in visits if with_delegates and _is_delegated(visit)]
        return [visit.node.name for visit in owners.of([*visits, *calls])]

    def sides(region: Region, with_delegates: bool = False) -> Json:
        ours, theirs = (names(side, with_delegates) for side in (region.before, region.after))
        return {"before": ours, "after": theirs}

    def problems(regions: Sequence[Region]) -> list[Json]:
        return [
            {"kind": reason.kind, **sides(region, with_delegates=True), **_reason(reason, region)}
            | {"origins": _origins(reason, region)}
            for region in regions
            for reason in region.reasons
        ]

    # Ops correspond too where nothing but their values is in doubt.
    matched = [r for r in comparison.regions if r.status != "different" and r.before and r.after]
    matched = [r for r in matched if all(one.kind in ("absent", "follows") for one in r.reasons)]
    ports = comparison.listed_ports()
    return {
        "schema": 1,
        "verdict": comparison.verdict,
        "inputs": [*map(_port, ports["input"])],
        "outputs": [*map(_port, ports["output"])],
        "state": [*map(_port, ports["state"])],
        "sizes": [dict(sizes) for sizes in comparison.sizes],
        "shrunk": [{"size": n, "tested": small} for n, small in comparison.shrunk.items()],
        "conditions": condition_texts(comparison),
        "matches": [
            {**sides(one), "rewrites": list(one.rewrites), "basis": basis(one)} for one in matched
        ],
        "differences": problems(comparison.having("different")),
        "undecided": problems(comparison.having("undecided")),
    }


def basis(region: Region) -> str:
    return "proved" if region.is_proved else "tested"


def culprits(region: Region, reason: Reason | None) -> list[Visit | None]:
    """On each side, the op whose module and source line stand for a region."""
    blamed = (reason.before, reason.after) if reason else (None, None)
    sides = zip(blamed, (region.before, region.after))
    known = ([one for one in (op, *ops) if one and one.node.origin] for op, ops in sides)
    return [next(iter(ops), None) for ops in known]


def _origins(reason: Reason, region: Region) -> Json:
    sides = zip(("before", "after"), culprits(region, reason))
    return {side: origin_json(visit.node.origin) if visit else {} for side, visit in sides}


def _reason(reason: Reason, region: Region) -> Json:
    (message, fix), witness = explained(reason, region), reason.witness
    numbers = witness and {
        side: value if math.isfinite(value) else None
        for side, value in (("before", witness.before), ("after", witness.after))
    }
    return {"message": message, "fix": fix, "witness": numbers}


def permutation(port: PortPair) -> list[int] | None:
    """The order of BEFORE's axes in AFTER, if they moved."""
    way = port.arrangement
    if way is None or (way.keeps_order and list(way.order) == sorted(way.order)):
        return None
    return None if way.keeps_order and len(way.split) != len(way.shape) else list(way.order)


def _port(port: PortPair) -> Json:
    return {
        "before": _end(port, 0),
        "after": _end(port, 1),
        "paired_by": port.basis or None,
        "permutation": permutation(port),
        "frozen_axes": list(port.frozen),
    }


def _end(port: PortPair, side: int) -> Json | None:
    ref, shape, is_state = (port.before, port.after)[side], port.shapes[side], port.is_state[side]
    if ref is None:
        return None
    held = ref.native.quantization
    return {
        "name": value_name(ref.native),
        "position": None if is_state else port.positions[side],
        "state": is_state,
        "dtype": ref.fact.dtype,
        "shape": None if shape is None else [dim_json(size) for size in shape],
        "quantization": held and {"scale": list(held.scale), "zero_point": list(held.zero_point)},
    }
