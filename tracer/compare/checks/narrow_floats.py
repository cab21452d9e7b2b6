"""Checks what after computes in a float of narrow range, such as float16. Probes never overflow.

Bounds clear some tensors and single out others, and a run shows whether those do harm.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from math import isinf

import numpy as np

from tracer.compare.probing.overflows import OverflowRun
from tracer.compare.probing.probes import Probes
from tracer.compare.record import Match, Reason
from tracer.compare.regions.ledger import Ledger
from tracer.compare.steps.bounds import Bounds, Usual, only_picks
from tracer.compare.steps.flow import Flow
from tracer.compare.steps.op_kinds import function_of, held_dtype
from tracer.compare.thresholds import OVERFLOW_HEADROOM
from tracer.ir.arrays import as_dtype, finite_range
from tracer.ir.dtypes import FLOATS
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import Norm
from tracer.steps.record import Ref, Step, Visit

_HALF = "float16"
_POLES = frozenset({"div", "rsqrt", "reciprocal", "log", "pow"})  # infinite where an operand is 0


def check_narrow_floats(ledger: Ledger, matches: Sequence[Match]) -> None:
    before, after = ledger.flows
    if not (halves := _halves(after)):
        return
    bounds, partners = Bounds(after), {match.after: match.before for match in matches}
    _check_infinite_factors(ledger, bounds, partners)
    _check_epsilons(ledger, partners)
    if reason := _overflow(bounds, halves):
        if not (olds := _halves(before)) or not _overflow(Bounds(before), olds):
            ledger.blame(reason, reason.details["ref"])
    elif len(_halves(before)) < len(halves) / 2 and any(
        bounds[ref].size > _largest() for ref in halves
    ):
        ledger.conditions.append(Reason("float-range", {"dtype": _HALF, "most": _largest()}))


@cache
def _largest() -> float:
    return finite_range(_HALF)[1]


def _halves(flow: Flow) -> dict[Ref, Visit]:
    """The tensors that are held as float16, each with the op that makes it so.

    Those inside an op are left out, since a runtime may work them out in float32.
    """
    found = {}
    for ref in (*flow.inputs, *flow.maker):
        op, casts = flow.maker.get(ref), flow.graph.roundings.get(ref, ())
        if op and ref.value and ref.fact.dtype == _HALF:
            found[ref] = op.site
        elif site := next((one.site for one in casts if one.dtype == _HALF), None):
            found[ref] = site
    return found


def _overflow(bounds: Bounds, halves: Mapping[Ref, Visit]) -> Reason | None:
    flow, most = bounds.flow, _largest()
    usual = Usual(flow)
    certain = [ref for ref in halves if bounds[ref].low > most]
    suspects = [ref for ref in halves if usual[ref].size * OVERFLOW_HEADROOM > most]
    if not certain and not suspects:
        return None
    run = OverflowRun(flow, dict.fromkeys([*certain, *suspects], most), partial(_ordinary, flow))
    found = run.first_harmful()
    ref = found.ref if found else next((one for one in certain if one not in run.reached), None)
    if ref is None or (found and not np.isfinite(found.value)):  # then float32 fares no better
        return None
    value = bounds[ref].low if ref in certain or not found else found.value
    details = {"ref": ref, "dtype": _HALF, "most": most, "value": value, "always": ref in certain}
    return Reason("overflow", details, after=halves[ref])


def _ordinary(flow: Flow, ref: Ref, factor: float = 1) -> Array | None:
    array = _probes().of_tensor(flow, ref, dtype := held_dtype(ref), flow.inputs.index(ref))
    return array * np.float32(factor) if array is not None and dtype in FLOATS else array


_probes = cache(Probes)


def _scalars(flow: Flow, op: Step) -> Iterator[float]:
    """An op's constants that are one float, as their own types hold them."""
    for ref in op.operands:
        if ref not in flow.data and ref.fact.size == 1 and ref.fact.dtype in FLOATS:
            array = flow.constants[ref].array
            yield from [] if array is None else [as_dtype(array, ref.fact.dtype).item()]


def _infinite_factors(flow: Flow) -> list[Step]:
    products = (op for op in flow.ops if function_of(op) == "mul")
    return [op for op in products if any(map(isinf, _scalars(flow, op)))]


def _check_infinite_factors(ledger: Ledger, bounds: Bounds, partners: Mapping[Ref, Ref]) -> None:
    """A mask's (1 - keep) * lowest is NaN for all that is kept, once the lowest is -inf."""
    before, after = ledger.flows
    ops = [op for op in _infinite_factors(after) if op.results[0].fact.dtype == _HALF]
    for op in ops if ops and not _infinite_factors(before) else ():
        others = [bounds[ref] for ref in op.operands if ref in after.data]
        if any(low <= 0 <= high for low, high in others):
            piece = ledger.owner.get(op)
            twins = [*(piece.before if piece else ()), *_twin(before, partners, op)]
            olds = [number for twin in twins for number in _scalars(before, twin)]
            details = {
                "dtype": _HALF,
                "most": _largest(),
                "before": next((one for one in olds if abs(one) > _largest()), None),
                "after": next(filter(isinf, _scalars(after, op))),
            }
            ledger.blame(Reason("overflow", details, after=op.site), op.results[0], explains=True)


def _twin(before: Flow, partners: Mapping[Ref, Ref], op: Step) -> list[Step]:
    ref = partners.get(op.results[0])
    return [before.maker[ref]] if ref and ref in before.maker else []


def _epsilon(flow: Flow, op: Step) -> float | None:
    """What an op adds or clamps to, if that may be there to keep a divisor from 0."""
    if isinstance(op.meaning, Norm):
        return op.meaning.epsilon
    if function_of(op) not in ("add", "max", "clip"):
        return None
    return next(iter([*_scalars(flow, op), *getattr(op.meaning, "params", ())]), None)


def _pole(flow: Flow, op: Step) -> Step | None:
    """The step that divides by an op's result, or by its root."""
    if isinstance(op.meaning, Norm):
        return op
    refs = [op.results[0]]
    for ref in refs:
        for user in flow.users(ref):
            function = function_of(user)
            if function in _POLES and (function != "div" or user.operands[1] is ref):
                return user
            refs += user.results if function == "sqrt" or only_picks(user) else ()
    return None


def _check_epsilons(ledger: Ledger, partners: Mapping[Ref, Ref]) -> None:
    before, after = ledger.flows
    ops = [op for op in after.ops if op.results and op.results[0].fact.dtype == _HALF]
    zeros = [op for op in ops if _epsilon(after, op) == 0]
    poles = {pole.results[0]: op for op in zeros if (pole := _pole(after, op))}
    olds = {op: _epsilon(before, op) for op in (before.ops if poles else ())}
    lost = {op: old for op, old in olds.items() if old and not np.float16(old)}
    if not lost:
        return
    found = None
    if any(held_dtype(ref) in FLOATS for ref in after.inputs):
        limits = dict.fromkeys(poles, float(np.finfo(np.float32).max))
        found = OverflowRun(after, limits, partial(_ordinary, after, factor=0)).first_harmful()
    op = poles[found.ref] if found else next(iter(poles.values()))
    twin = next(one for one in (*_twin(before, partners, op), *lost) if one in lost)
    reason = Reason("underflow", {"dtype": _HALF, "before": lost[twin]}, None, twin.site, op.site)
    if found:
        ledger.blame(reason, op.results[0], explains=True)
    else:
        ledger.conditions.append(reason)
